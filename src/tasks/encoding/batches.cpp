#include "tasks/encoding/batches.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "core/thread_pool.h"
#include "tasks/results.h"
#include "treadle/values.h"

namespace treadle {
namespace {

// For a batch that one thread runs by itself.
constexpr int64_t own_batch_tokens = 160;
// For each thread, so that little time is lost while the last batches finish.
constexpr int64_t min_own_batches = 8;
constexpr auto report_interval = std::chrono::milliseconds(500);

// Where each batch starts, and then where the last one ends.
std::vector<int64_t> batch_bounds(std::span<const TypedTokens> sequences, int64_t tokens) {
  std::vector<int64_t> bounds{0};
  for (int64_t end = 1, rows = 0; end <= std::ssize(sequences); ++end) {
    rows += std::ssize(sequences[end - 1].ids);
    if (rows < tokens && end < std::ssize(sequences)) continue;
    bounds.push_back(end);
    rows = 0;
  }
  return bounds;
}

void encode_batch(const Model& model, std::span<const TypedTokens> sequences, EncoderHead head,
                  float* rows) {
  std::vector<std::span<const int32_t>> batch;
  std::vector<int64_t> lengths;
  std::vector<int32_t> types;
  for (const TypedTokens& sequence : sequences) {
    batch.emplace_back(sequence.ids);
    lengths.push_back(std::ssize(sequence.ids));
    types.insert(types.end(), sequence.types.begin(), sequence.types.end());
  }
  const auto scope = model.use_stream();
  const Tensor output = to_device(head(model.encode(batch, types), lengths), {});
  check_finite(output);
  std::copy_n(output.data<float>(), output.element_count(), rows);
}

}  // namespace

// With enough batches each thread takes whole ones, whose activations then stay in its own cache.
void encode_in_batches(const Model& model, std::span<const TypedTokens> sequences, EncoderHead head,
                       int64_t width, float* rows, FunctionRef<void(int64_t)> report) {
  const bool on_cpu = model.device.is_cpu();
  const int available = on_cpu ? thread_count() : 1;
  const int64_t shared_batch_tokens = encoder_batch_tokens(model.device);
  std::vector<int64_t> bounds =
      batch_bounds(sequences, on_cpu ? own_batch_tokens : shared_batch_tokens);
  const int workers = std::ssize(bounds) > min_own_batches * available ? available : 1;
  if (workers < available) bounds = batch_bounds(sequences, shared_batch_tokens);
  const int64_t batches = std::ssize(bounds) - 1;
  for (std::atomic<int64_t> next = 0; next < batches;) {
    report(bounds[next]);
    const auto pause = std::chrono::steady_clock::now() + report_interval;
    parallel_for(workers, [&](int64_t /*worker*/) {
      for (int64_t index = next++; index < batches; index = next++) {
        encode_batch(model, sequences.subspan(bounds[index], bounds[index + 1] - bounds[index]),
                     head, rows + bounds[index] * width);
        if (workers == 1 || std::chrono::steady_clock::now() > pause) return;
      }
    });
  }
}

}  // namespace treadle
