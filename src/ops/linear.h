#pragma once

#include "core/backend.h"
#include "core/inputs.h"
#include "treadle/tensor.h"

namespace treadle {

// Stacks floating-point [outputs, inputs] matrices, which may be strided views of a mapped file. A
// gated weight is two of one shape: the gate, and what it multiplies.
PackedWeight pack_weight(Inputs parts, WeightType type, bool gated = false);

// It only refers to its tensors.
struct LinearOptions {
  const Tensor& bias = absent;  // of a gated weight: the gate's, then the other's
  Activation activation = Activation::none;
  const Tensor& residual = absent;
  // Of the product, such as LoRA's: a row for each input row, laid out as the bias.
  const Tensor& update = absent;
};

// activation(input × weightᵀ + update + bias) + residual, for [rows, inputs]. It has gradients by
// all but the weight, which treat a quantized input as exact.
Tensor linear(const Tensor& input, const PackedWeight& weight, const LinearOptions& options = {});

// The rows of `table` that the int32 `ids` name, times `scale`. The ids are on the CPU.
Tensor embedding(const PackedWeight& table, const Tensor& ids, float scale = 1);

struct Window {
  int64_t stride = 1;
  int64_t padding = 0;  // zeros at both ends
};

// Convolves [time, channels] with a weight packed from [outputs, taps × channels].
Tensor conv1d(const Tensor& input, const PackedWeight& weight, Window window,
              const LinearOptions& options = {});

}  // namespace treadle
