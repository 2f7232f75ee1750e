#include <algorithm>

#include "ops/door.h"
#include "ops/selection.h"
#include "optim/ranges.h"
#include "treadle/creation.h"
#include "treadle/data.h"
#include "treadle/elementwise.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/random.h"
#include "treadle/values.h"

namespace treadle::data {

Tensors token_windows(const Tensor& tokens, int64_t length, const TokenWindowOptions& options) {
  const optim::OptionChecks check{"token_windows"};
  const WindowOptions window{.size = length, .step = options.stride.value_or(length)};
  check.at_least("length", window.size, 1);
  check.at_least("stride", window.step, 1);
  require_defined(tokens, check.owner);
  if (tokens.rank() != 1 || !is_integer(tokens.dtype()) || tokens.size(0) <= length) {
    fail<ArgumentError>("token_windows: needs a vector of more than {} integers, not {}", length,
                        describe(tokens));
  }
  const auto windows_from = [&](const Tensor& x, int64_t first) {
    return sliding_windows(slice(x, 0, first, first + x.size(0) - 1), 0, window);
  };
  Tensors windows = {windows_from(tokens, 0), windows_from(tokens, 1)};
  if (!options.weights.defined()) return windows;
  if (options.weights.shape() != tokens.shape()) {
    fail<ArgumentError>("token_windows: needs a weight for each of {} tokens, not {}",
                        tokens.size(0), describe(options.weights));
  }
  windows.push_back(windows_from(options.weights, 1));
  return windows;
}

Batches::Batches(Tensors arrays, int64_t batch_size, const BatchOptions& options)
    : arrays_(std::move(arrays)),
      batch_size_(batch_size),
      options_(options),
      seed_(full({}, options.seed, DType::uint64)),
      epoch_(zeros({}, DType::int64)),
      offset_(zeros({}, DType::int64)) {
  optim::OptionChecks{"Batches"}.at_least("batch_size", batch_size, 1);
  if (arrays_.empty()) fail<ArgumentError>("Batches: needs at least one array");
  for (const Tensor& array : arrays_) {
    require_defined(array, "Batches");
    if (array.rank() == 0) fail<ArgumentError>("Batches: {} has no axes", describe(array));
    if (array.size(0) != arrays_[0].size(0)) {
      fail<ArgumentError>("Batches: {} and {} differ along their first axis", describe(arrays_[0]),
                          describe(array));
    }
  }
  if (size() == 0) {
    fail<ArgumentError>("Batches: {} examples fill no batch of {}", arrays_[0].size(0), batch_size);
  }
}

int64_t Batches::size() const {
  const int64_t examples = arrays_[0].size(0);
  const bool has_short_batch = !options_.drop_last && examples % batch_size_ != 0;
  return examples / batch_size_ + (has_short_batch ? 1 : 0);
}

int64_t Batches::epoch() const {
  return item(epoch_).as<int64_t>();
}

NamedTensors Batches::state_dict() const {
  return {{"seed", seed_}, {"epoch", epoch_}, {"offset", offset_}};
}

// Epoch n is shuffled by draw n of the seed's own stream.
Tensor Batches::rows(int64_t begin, int64_t end) {
  if (!options_.shuffle) return arange(begin, end);
  const std::vector<uint64_t> stream = {item(seed_).as<uint64_t>(), item(epoch_).as<uint64_t>()};
  if (stream != order_stream_) {
    const random::State state(0);
    state.restore(from_values(stream, {2}));
    order_ = random::permutation(arrays_[0].size(0), state);
    order_stream_ = stream;
  }
  return slice(order_, 0, begin, end);
}

Tensors Batches::next() {
  if (is_recording()) {
    fail<RecordingError>("Batches: a batch can't be drawn while recording; draw it before");
  }
  const int64_t examples = arrays_[0].size(0);
  const auto begin = item(offset_).as<int64_t>();
  if (begin < 0 || begin >= examples) {
    fail<ArgumentError>("Batches: the restored offset {} is not among these {} examples", begin,
                        examples);
  }
  const int64_t end = begin + std::min(batch_size_, examples - begin);
  const Tensor chosen = rows(begin, end);
  Tensors batch;
  for (const Tensor& array : arrays_) {
    const Tensor taken = take(array, chosen, 0, unchecked_indices);
    batch.push_back(to_device(taken, options_.device.value_or(array.device())));
  }

  const bool is_last = examples - end < (options_.drop_last ? batch_size_ : 1);
  assign(offset_, is_last ? 0 : end);
  if (is_last) epoch_ += 1;
  return batch;
}

}  // namespace treadle::data
