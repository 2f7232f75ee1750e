#pragma once

// The arguments of TransducerKernels, which GPU kernels take as they are.

#include <cstdint>

#include "backends/lattice.h"
#include "backends/mixed_bits.h"
#include "treadle/dtype.h"

namespace treadle::transducer {

// Floating-point and contiguous, with a row for each cell of the patch. Padding is never read.
struct LogitRows {
  const void* data = nullptr;
  DType dtype = DType::float32;
  Patch patch;
};

struct ScoreArgs {
  Lattices lattices;
  LogitRows logits;
  double* normalizers = nullptr;  // [cells, softmaxes]
  double* scores = nullptr;       // [cells, arcs]
};

struct SweepArgs {
  Lattices lattices;
  const double* scores = nullptr;
  double* alphas = nullptr;  // [cells] of scratch, as is `betas`; null if there are no weights
  double* betas = nullptr;
  double* losses = nullptr;
  // [cells, arcs], or null: the share of the paths that take each arc, and zero in the padding.
  double* weights = nullptr;
  double label_factor = 1;  // multiplies the weights of the arcs that emit labels

  constexpr Paths paths_of(int64_t utterance) const {
    return {lattices, lattices.utterances[utterance], scores};
  }
};

struct GradientArgs {
  Lattices lattices;
  LogitRows logits;
  const double* normalizers = nullptr;
  const double* weights = nullptr;
  const double* loss_gradients = nullptr;  // multiply the gradients after the clamp
  double clamp = 0;                        // if positive
  void* output = nullptr;                  // like the logits, which it may be

  // The sum of a cell's weights, or zero if its row of the output is to be zero. Below the limit, a
  // float32 row would hold subnormal numbers, and be slow wherever it went.
  constexpr double occupancy_of(const Cell& cell) const {
    if (cell.index == none || loss_gradients[cell.utterance] == 0) return 0;
    double sum = 0;
    for (int64_t way = 0; way < lattices.arc_count; ++way)
      sum += weights[cell.index * lattices.arc_count + way];
    return sum < 0x1p-70 && logits.dtype != DType::float64 ? 0 : sum;
  }
};

// Whether an element is dropped is a hash of the seed and its place, so that a backward pass can
// cut the lattice into other patches than the forward pass did.
struct CellDropout {
  uint64_t seed = 0;
  uint32_t threshold = 0;  // the probability, in units of 2⁻³¹
  double factor = 1;       // for the elements that stay

  constexpr uint64_t key_of(int64_t utterance, int64_t frame, int64_t label) const {
    return mixed_bits(mixed_bits(mixed_bits(seed + utterance) + frame) + label);
  }

  constexpr bool keeps(uint64_t key, uint32_t element) const {
    uint32_t bits = static_cast<uint32_t>(key) + element * 0x9E3779B9U;
    bits = (bits ^ bits >> 16) * 0x85EBCA6BU + static_cast<uint32_t>(key >> 32);
    bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
    return (bits ^ bits >> 16) >> 1 >= threshold;
  }
};

// hidden = dropout(activation(encoder[frame] + predictor[label])), for each cell of a patch.
struct JoinArgs {
  Patch patch;
  int64_t width = 0;
  DType dtype = DType::float32;     // 16-bit only on a GPU
  const void* encoder = nullptr;    // [patch.frames, width]
  const void* predictor = nullptr;  // [patch.labels, width]
  bool relu = false;                // or else tanh
  CellDropout dropout;
  void* hidden = nullptr;

  constexpr uint64_t key_of(int64_t row) const {
    return dropout.key_of(patch.utterance, patch.first_frame + row / patch.labels,
                          patch.first_label + row % patch.labels);
  }

  // The activation's slope, from an element of `hidden` that was kept, times dropout's factor.
  template <class T>
  constexpr T slope_at(T value) const {
    const auto factor = static_cast<T>(dropout.factor);
    if (relu) return value > 0 ? factor : 0;
    return factor - value * value * static_cast<T>(1 / dropout.factor);
  }
};

}  // namespace treadle::transducer
