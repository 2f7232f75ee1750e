// Layers over plain weights. Those over packed ones are in ops/linear.cpp.

#include "ops/layer_checks.h"
#include "ops/layers/labels.h"
#include "ops/products.h"
#include "ops/selection.h"
#include "treadle/autograd.h"
#include "treadle/functional.h"
#include "treadle/indexing.h"

namespace treadle::nn {

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Precision precision("linear", {&x, &weight}, {&bias});
  if (weight.rank() != 2 || x.rank() == 0 || x.size(-1) != weight.size(1)) {
    fail<ArgumentError>(
        "linear: needs an input [..., inputs] and a weight [outputs, inputs], not {} and {}",
        x.shape(), weight.shape());
  }
  require_shape("linear", "the bias", bias, {weight.size(0)});
  return matmul_add(precision.narrow(x), matrix_transpose(precision.narrow(weight)),
                    precision.narrow(bias));
}

Tensor embedding(const Tensor& ids, const Tensor& weight, std::optional<int64_t> padding_idx) {
  require_floating(weight, "embedding");
  if (weight.rank() != 2) {
    fail<ArgumentError>("embedding: the weight must be [count, width], not {}", weight.shape());
  }
  const int64_t count = weight.size(0);
  if (padding_idx && (*padding_idx < -count || *padding_idx >= count)) {
    fail<IndexError>("embedding: padding_idx {} is not among the {} rows", *padding_idx, count);
  }
  const Tensor positions = LabelRange{"embedding", count}.positions(ids, weight.device());
  Tensor rows = take(weight, positions, 0, unchecked_indices);
  if (!padding_idx || !requires_grad(rows)) return rows;
  const Tensor is_padding = equal(positions, (*padding_idx + count) % count);
  return where(expand_dims(is_padding, -1), stop_gradient(rows), rows);
}

}  // namespace treadle::nn
