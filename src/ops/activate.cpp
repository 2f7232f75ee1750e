#include "ops/activate.h"

#include "treadle/elementwise.h"
#include "treadle/functional.h"

namespace treadle {

Tensor activate(const Tensor& x, Activation activation) {
  switch (activation) {
    case Activation::relu:
      return relu(x);
    case Activation::gelu:
      return nn::gelu(x);
    case Activation::gelu_tanh:
      return nn::gelu(x, nn::Approximation::tanh);
    case Activation::silu:
      return nn::silu(x);
    case Activation::tanh:
      return tanh(x);
    case Activation::none:
      break;
  }
  return x;
}

}  // namespace treadle
