#pragma once

#include <cstdint>

#include "core/op.h"

namespace treadle {

// The random bits of a draw are the words of Philox 4x32-10, block after block. The key is the
// seed, and the counter is the block's number and then the draw's, each with its low half first.
// Element i of a result is made from the ith group of one, two or four words.
//
// A `state` is contiguous uint64 {seed, draw}, and results are contiguous.
class RandomKernels {
 public:
  static const RandomKernels& on_cpu();
  static const RandomKernels& on_gpu(Device device);
  virtual ~RandomKernels() = default;

  // In [0, 1): float32 from the top 24 bits of a word, or float64 from the top 53 of two.
  virtual void fractions(const Tensor& state, const Tensor& result) const = 0;
  // Bools: whether a word is below `threshold`, which is at most 2³².
  virtual void coins(const Tensor& state, uint64_t threshold, const Tensor& result) const = 0;
  // int64: `low`, plus `range` times the fraction that four words spell, rounded down.
  virtual void integers(const Tensor& state, int64_t low, uint64_t range,
                        const Tensor& result) const = 0;
};

}  // namespace treadle
