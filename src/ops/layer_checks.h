#pragma once

// What the functions of treadle::nn do with their arguments first.

#include <initializer_list>
#include <string_view>

#include "ops/checks.h"
#include "treadle/elementwise.h"

namespace treadle {

// The dtypes of a layer's operands: the one that they promote to, which must be floating-point,
// and the one to compute in, which is at least float32.
class Precision {
 public:
  // Only the optional operands may be undefined.
  Precision(std::string_view op, std::initializer_list<const Tensor*> required,
            std::initializer_list<const Tensor*> optional = {})
      : result_((*required.begin())->dtype()) {
    for (const Tensor* operand : required) {
      require_defined(*operand, op);
      result_ = result_type(result_, operand->dtype());
    }
    for (const Tensor* operand : optional) {
      if (operand->defined()) result_ = result_type(result_, operand->dtype());
    }
    if (!is_floating(result_)) require_floating(**required.begin(), op);
  }

  bool is_float32() const { return result_ != DType::float64; }
  DType computed() const { return is_float32() ? DType::float32 : DType::float64; }
  // Both pass an undefined tensor on.
  Tensor widen(const Tensor& x) const { return x.defined() ? astype(x, computed()) : x; }
  Tensor narrow(const Tensor& x) const { return x.defined() ? astype(x, result_) : x; }

 private:
  DType result_;
};

// Unless `tensor` is undefined.
inline void require_shape(std::string_view op, std::string_view role, const Tensor& tensor,
                          const Shape& shape) {
  if (tensor.defined() && tensor.shape() != shape) {
    fail<ArgumentError>("{}: {} must have shape {}, not {}", op, role, shape, tensor.shape());
  }
}

// The same for one that must broadcast to `shape`.
inline void require_broadcast(std::string_view op, std::string_view role, const Tensor& tensor,
                              const Shape& shape) {
  if (tensor.defined() && broadcast_shapes(tensor.shape(), shape, op) != shape) {
    fail<ArgumentError>("{}: {} must broadcast to {}, but has shape {}", op, role, shape,
                        tensor.shape());
  }
}

inline void require_between(std::string_view op, std::string_view option, double value,
                            double lowest, double highest) {
  if (value >= lowest && value <= highest) return;
  fail<ArgumentError>("{}: {} must be from {} to {}, not {}", op, option, lowest, highest, value);
}

inline void require_positive(std::string_view op, std::string_view option, double value) {
  if (value > 0) return;
  fail<ArgumentError>("{}: {} must be positive, not {}", op, option, value);
}

}  // namespace treadle
