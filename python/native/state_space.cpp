#include "treadle/state_space.h"

#include "arrays.h"
#include "bindings.h"

namespace treadle::python {

void bind_state_space(nb::module_ module) {
  using Lengths = std::vector<int64_t>;
  using Optional = const OptionalTensor&;
  define(module, "causal_conv1d(x, weight, bias, silu, state, lengths, /)", "",
         [](const Tensor& x, const Tensor& weight, Optional bias, bool silu, Optional state,
            const Lengths& lengths) {
           const auto result = nn::causal_conv1d(x, weight, {bias, silu, state, lengths});
           return Tensors{result.output, result.state};
         });
  define(module,
         "selective_scan(x, delta, a, b, c, d, z, delta_bias, delta_softplus, state, lengths, /)",
         "",
         [](const Tensor& x, const Tensor& delta, const Tensor& a, const Tensor& b, const Tensor& c,
            Optional d, Optional z, Optional delta_bias, bool softplus, Optional state,
            const Lengths& lengths) {
           const auto result =
               nn::selective_scan(x, delta, a, b, c, {d, z, delta_bias, softplus, state, lengths});
           return Tensors{result.output, result.state};
         });
}

}  // namespace treadle::python
