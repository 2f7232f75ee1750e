#include "ops/products.h"

#include <algorithm>

#include "backends/matmul_kernels.h"
#include "ops/door.h"
#include "treadle/elementwise.h"
#include "treadle/reductions.h"
#include "treadle/views.h"

namespace treadle {
namespace {

constexpr double max_multiplications = 0x1p52;

bool is_transposed(const Tensor& x) {
  return x.stride(-2) == 1 && x.stride(-1) != 1 && x.size(-2) > 1 && x.size(-1) > 1;
}

// All the rows of a batch as one matrix.
Tensor joined_rows(const Tensor& x) {
  return x.rank() == 2 ? x : reshape(x, {count_of(batch_of(x)) * x.size(-2), x.size(-1)});
}

// The product, laid out by columns if `transposed`.
Tensor laid_out_product(const Tensor& left, const Tensor& right, bool transposed) {
  if (!transposed) return matmul(left, right);
  return matrix_transpose(matmul(matrix_transpose(right), matrix_transpose(left)));
}

// A gradient gets its operand's layout, so that an optimizer reads both in order.
struct Layouts {
  bool left_transposed;
  bool right_transposed;
  bool operator==(const Layouts&) const = default;
};

// Inputs: left, right and bias, as MatmulKernels takes them.
struct Matmul final : ValueOp<Matmul, Layouts> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "matmul"; }

  // Broadcast operands can ask for more work than would ever end, or than 64 bits can count.
  OutputTypes check(Inputs inputs) const override {
    const TensorType type = type_of(inputs[0], inputs[1]);
    auto multiplications = static_cast<double>(inputs[0].size(-1));
    for (const int64_t size : type.shape) multiplications *= static_cast<double>(size);
    if (multiplications > max_multiplications) {
      refuse<UnsupportedError>("{} by {} is beyond the limit of 2^52 multiplications",
                               inputs[0].shape(), inputs[1].shape());
    }
    return type;
  }

  TensorType type_of(const Tensor& left, const Tensor& right) const {
    Shape shape = batch_of(left);
    if (right.rank() > 2) shape = broadcast_shapes(shape, batch_of(right), name());
    shape.push_back(left.size(-2));
    shape.push_back(right.size(-1));
    return {shape, left.dtype()};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    kernels_of<MatmulKernels>(backend).matmul(inputs[0], inputs[1], inputs[2], outputs[0]);
  }

  profile::Work work(Inputs inputs) const override {
    const Tensor& right = inputs[1];
    return {.weight = right.shape(),
            .operations = 2 * count_of(type_of(inputs[0], right).shape) * right.size(-2),
            .bytes = right.element_count() * size_of(right.dtype())};
  }

  Kept keeps(Positions wanted) const override {
    return {.inputs = {(wanted.has(0) ? Positions::bit(1) : 0) |
                       (wanted.has(1) ? Positions::bit(0) : 0)}};
  }

  Tensors gradients(const Backward& backward) const override {
    const Tensor& gradient = backward.gradient();
    Tensors results(3);
    if (backward.wants(0)) {
      results[0] =
          laid_out_product(gradient, matrix_transpose(backward.inputs[1]), left_transposed);
    }
    if (backward.wants(1)) {
      const Tensor& left = backward.inputs[0];
      // For a lone right side, the product itself sums over the batch.
      const bool lone = backward.input_types[1].shape.rank() == 2;
      results[1] = laid_out_product(matrix_transpose(lone ? joined_rows(left) : left),
                                    lone ? joined_rows(gradient) : gradient, right_transposed);
    }
    if (backward.wants(2)) results[2] = gradient;
    return results;
  }
};

// The operands have two axes or more.
Tensor multiply_matrices(const Tensor& left, const Tensor& right, const Tensor& bias, DType dtype) {
  const Matmul op({is_transposed(left), is_transposed(right)});
  if (!is_floating(dtype)) {
    const Tensor product =
        dispatch(op, {astype(left, DType::int64), astype(right, DType::int64), Tensor()});
    return bias.defined() ? astype(product, dtype) + bias : astype(product, dtype);
  }
  const DType wide = summing_type(dtype);
  const Tensor row = bias.defined() ? contiguous(astype(bias, wide)) : Tensor();
  return astype(dispatch(op, {astype(left, wide), astype(right, wide), row}), dtype);
}

}  // namespace

Shape batch_of(const Tensor& x) {
  return Shape(std::span(x.shape().begin(), std::max(x.rank() - 2, 0)));
}

DType product_type(const Tensor& left, const Tensor& right, std::string_view op) {
  require_defined(left, op);
  require_defined(right, op);
  const DType dtype = result_type(left.dtype(), right.dtype());
  if (dtype == DType::boolean) fail<DTypeError>("{}: takes numbers, not bool", op);
  return dtype;
}

DType summing_type(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16 ? DType::float32 : dtype;
}

Tensor matmul_add(const Tensor& left, const Tensor& right, const Tensor& bias) {
  DType dtype = product_type(left, right, "matmul");
  if (left.rank() == 0 || right.rank() == 0) {
    fail<ArgumentError>("matmul: each operand needs an axis, but the shapes are {} and {}",
                        left.shape(), right.shape());
  }
  const int64_t depth = right.size(right.rank() == 1 ? 0 : -2);
  if (left.size(-1) != depth) {
    fail<ArgumentError>("matmul: cannot multiply {} by {}: {} columns meet {} rows", left.shape(),
                        right.shape(), left.size(-1), depth);
  }
  if (bias.defined()) {
    if (right.rank() < 2 || bias.rank() != 1 || bias.size(0) != right.size(-1)) {
      fail<ArgumentError>("matmul: a bias of {} doesn't fit the columns of {}", bias.shape(),
                          right.shape());
    }
    dtype = result_type(dtype, bias.dtype());
  }
  if (left.rank() == 1 && right.rank() == 1) {
    const DType wide = summing_type(dtype);
    return astype(sum(astype(left, wide) * astype(right, wide), {}, wide), dtype);
  }
  if (left.rank() == 1) {
    return squeeze(multiply_matrices(expand_dims(left, 0), right, bias, dtype), -2);
  }
  if (right.rank() == 1) {
    return squeeze(multiply_matrices(left, expand_dims(right, 1), bias, dtype), -1);
  }
  return multiply_matrices(left, right, bias, dtype);
}

Tensor matmul(const Tensor& left, const Tensor& right) {
  return matmul_add(left, right, {});
}

Tensor outer(const Tensor& left, const Tensor& right) {
  product_type(left, right, "outer");
  if (left.rank() != 1 || right.rank() != 1) {
    fail<ArgumentError>("outer: takes two vectors, not {} and {}", left.shape(), right.shape());
  }
  return expand_dims(left, 1) * right;
}

}  // namespace treadle
