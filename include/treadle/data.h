#pragma once

// Data sets: their files, and minibatches.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "treadle/files.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle::data {

// MNIST's format, plain or gzipped. Gzip can expand a thousandfold, so such a file is refused if it
// declares more than `max_bytes` of elements.
inline constexpr int64_t default_max_idx_bytes = int64_t{4} << 30;
Tensor read_idx(const std::filesystem::path& path, int64_t max_bytes = default_max_idx_bytes);
// NumPy's format, with bools, integers or floats. Nothing is ever unpickled.
Tensor read_npy(const std::filesystem::path& path);
// A file of nothing but little-endian uint32 ids. It is mapped, not read, so the result is
// read-only and may be larger than memory.
Tensor read_tokens(const std::filesystem::path& path);

struct TokenWindowOptions {
  std::optional<int64_t> stride;  // between the windows' starts; by default their length
  Tensor weights;                 // of the loss on each token, if any
};

// Examples for a language model, as views of shape [windows, length]: the inputs, the targets,
// which lie one token later, and the targets' weights if there are any. Tokens that fill no
// window are left out.
Tensors token_windows(const Tensor& tokens, int64_t length, const TokenWindowOptions& options = {});

struct BatchOptions {
  bool shuffle = true;
  uint64_t seed = 0;
  bool drop_last = false;  // leaves out an epoch's last batch if it is short
  // Where each batch is moved to. By default it stays on its array's device.
  std::optional<Device> device;
};

// Minibatches along the first axis of some tensors, epoch after epoch. An epoch's order depends
// only on the seed and the epoch's number. Call it outside `compile`, from one thread at a time.
class Batches {
 public:
  Batches(Tensors arrays, int64_t batch_size, const BatchOptions& options = {});
  Batches(Batches&&) = default;
  Batches& operator=(Batches&&) = default;

  // A copy of the batch's rows from each tensor.
  Tensors next();
  // Batches in an epoch.
  int64_t size() const;
  // The epoch of the next batch, from 0.
  int64_t epoch() const;
  // The seed and the position, not copies: writing to them restores it.
  NamedTensors state_dict() const;

 private:
  Tensor rows(int64_t begin, int64_t end);

  Tensors arrays_;
  int64_t batch_size_;
  BatchOptions options_;
  Tensor seed_;
  Tensor epoch_;
  Tensor offset_;  // examples of this epoch that have been given out
  Tensor order_;
  std::vector<uint64_t> order_stream_;  // the seed and the epoch that gave `order_`
};

}  // namespace treadle::data
#pragma GCC visibility pop
