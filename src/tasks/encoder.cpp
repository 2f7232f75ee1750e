#include "treadle/encoder.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "core/thread_pool.h"
#include "models/sentence_head.h"
#include "tasks/results.h"
#include "tasks/runtime.h"
#include "text/unicode.h"
#include "treadle/values.h"

namespace treadle {
namespace {

// Enough rows for the products' full speed, and few enough that the activations stay in cache.
constexpr int64_t shared_batch_tokens = 720;
constexpr int64_t own_batch_tokens = 160;
constexpr int64_t gpu_batch_tokens = 8192;
// For each thread, so that little time is lost while the last batches finish.
constexpr int64_t min_own_batches = 8;
constexpr auto report_interval = std::chrono::milliseconds(500);
constexpr size_t texts_per_round = 1024;

// Where each batch starts, and then where the last one ends.
std::vector<int64_t> batch_bounds(std::span<const std::vector<int32_t>> sequences, int64_t tokens) {
  std::vector<int64_t> bounds{0};
  for (int64_t end = 1, rows = 0; end <= std::ssize(sequences); ++end) {
    rows += std::ssize(sequences[end - 1]);
    if (rows < tokens && end < std::ssize(sequences)) continue;
    bounds.push_back(end);
    rows = 0;
  }
  return bounds;
}

void check_finite(const Tensor& values) {
  if (!std::ranges::all_of(std::span(values.data<float>(), values.element_count()),
                           [](float value) { return std::isfinite(value); })) {
    throw NumericError("the model's output is not finite; its weights may be damaged");
  }
}

}  // namespace

struct Encoder::Impl : Runtime {
  Impl(const std::string& name, const ModelOptions& options)
      : Runtime(name, options, Task::embed), head(folder, model.spec.width, model.device) {
    const Json settings = Json::read_if_present(folder / "tokenizer_config.json");
    const double stated = settings["model_max_length"].value_or(1e9);
    max_tokens = head.max_tokens().value_or(static_cast<int64_t>(std::clamp(stated, 1.0, 1e9)));
    max_tokens = std::min(max_tokens, model.spec.max_positions);
  }

  // `first` is the index of the first text among the caller's.
  std::vector<std::vector<int32_t>> tokenize(std::span<const std::string> texts,
                                             size_t first) const {
    std::vector<std::vector<int32_t>> tokens(texts.size());
    std::vector<int64_t> lengths(texts.size());
    parallel_for(std::ssize(texts), [&](int64_t index) {
      std::string text = head.prompt() + texts[index];
      if (head.lowercase()) text = to_lower(text);
      tokens[index] = tokenizer.encode(text);
      lengths[index] = std::ssize(tokens[index]);
      if (lengths[index] > max_tokens) {
        tokens[index] = tokenizer.encode(text, {.max_tokens = max_tokens});
      }
    });
    for (size_t index = 0; index < texts.size(); ++index) {
      if (lengths[index] == 0) fail<ArgumentError>("input {} has no tokens", first + index + 1);
      if (lengths[index] <= max_tokens) continue;
      warn("input {} has {} tokens, and only the first {} are embedded", first + index + 1,
           lengths[index], max_tokens);
    }
    return tokens;
  }

  void embed_batch(std::span<const std::vector<int32_t>> sequences, float* embeddings) const {
    const std::vector<std::span<const int32_t>> batch(sequences.begin(), sequences.end());
    std::vector<int64_t> lengths;
    for (const auto& tokens : sequences) lengths.push_back(std::ssize(tokens));
    const auto scope = model.use_stream();
    const Tensor pooled = to_device(head(model.encode(batch), lengths), {});
    check_finite(pooled);
    std::copy_n(pooled.data<float>(), pooled.element_count(), embeddings);
  }

  // With enough batches each thread takes whole ones, whose activations then stay in its own cache.
  // `report` gets the number of sequences that are done, while no thread is at work.
  void embed_all(std::span<const std::vector<int32_t>> sequences, float* embeddings,
                 FunctionRef<void(int64_t)> report) const {
    const bool on_cpu = model.device.is_cpu();
    const int available = on_cpu ? thread_count() : 1;
    std::vector<int64_t> bounds =
        batch_bounds(sequences, on_cpu ? own_batch_tokens : gpu_batch_tokens);
    const int workers = std::ssize(bounds) > min_own_batches * available ? available : 1;
    if (workers < available) bounds = batch_bounds(sequences, shared_batch_tokens);
    const int64_t batches = std::ssize(bounds) - 1;
    for (std::atomic<int64_t> next = 0; next < batches;) {
      report(bounds[next]);
      const auto pause = std::chrono::steady_clock::now() + report_interval;
      parallel_for(workers, [&](int64_t /*worker*/) {
        for (int64_t index = next++; index < batches; index = next++) {
          embed_batch(sequences.subspan(bounds[index], bounds[index + 1] - bounds[index]),
                      embeddings + bounds[index] * head.width());
          if (workers == 1 || std::chrono::steady_clock::now() > pause) return;
        }
      });
    }
  }

  SentenceHead head;
  int64_t max_tokens;
};

Encoder::Encoder(const std::string& model, const ModelOptions& options)
    : impl_(std::make_shared<Impl>(model, options)) {}

Tensor Encoder::embed(const std::vector<std::string>& texts, const Monitor& monitor) const {
  refuse_recording();
  check_texts(texts);
  const ThreadLimit limit(impl_->threads);
  Tensor embeddings = Tensor::empty({std::ssize(texts), impl_->head.width()});
  const auto report = [&](size_t done) {
    if (!monitor.progress || done == 0) return;
    monitor.progress(static_cast<double>(done), static_cast<double>(texts.size()));
  };
  for (size_t done = 0; done < texts.size();) {
    const size_t count = std::min(texts_per_round, texts.size() - done);
    const auto tokens = impl_->tokenize(std::span(texts).subspan(done, count), done);
    impl_->embed_all(tokens, embeddings.data<float>() + done * embeddings.size(1),
                     [&](int64_t more) {
                       check_cancelled(monitor);
                       report(done + more);
                     });
    done += count;
  }
  report(texts.size());
  return embeddings;
}

Tensor Encoder::hidden_states(std::span<const int32_t> token_ids) const {
  refuse_recording();
  const ModelSpec& spec = impl_->model.spec;
  if (token_ids.empty()) return Tensor::empty({0, spec.width});
  if (std::ssize(token_ids) > spec.max_positions) {
    fail<ArgumentError>("there are {} tokens, but the model takes at most {}", token_ids.size(),
                        spec.max_positions);
  }
  const ThreadLimit limit(impl_->threads);
  const auto scope = impl_->model.use_stream();
  Tensor states = to_device(impl_->model.encode({&token_ids, 1}), {});
  check_finite(states);
  return states;
}

}  // namespace treadle
