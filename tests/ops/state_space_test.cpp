// The kernels against the float64 decompositions, at sizes that leave tails and span blocks.

#include "treadle/state_space.h"

#include "backends/support.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle {
namespace {

using testing::gaussian;

constexpr int64_t rows = 13;
constexpr int64_t channels = 139;
constexpr int64_t size = 5;

std::vector<int64_t> lengths() {
  return {1, 9, 0, 3};
}

Tensors scan(const Tensors& in) {
  const auto [output, state] = nn::selective_scan(
      in[0], in[1], in[2], in[3], in[4],
      {.d = in[5], .z = in[6], .delta_softplus = true, .state = in[7], .lengths = lengths()});
  return {output, state};
}

Tensors scan_inputs() {
  return {gaussian({rows, channels}, 1),       gaussian({rows, channels}, 2, 4),
          -exp(gaussian({channels, size}, 3)), gaussian({rows, size}, 4),
          gaussian({rows, size}, 5),           gaussian({channels}, 6),
          gaussian({rows, channels}, 7),       gaussian({4, channels, size}, 8)};
}

void expect_as_in_float64(const Function& function, const Tensors& inputs) {
  Tensors wide;
  for (const Tensor& input : inputs) wide.push_back(astype(input, DType::float64));
  const Tensors actual = function(inputs);
  const Tensors expected = function(wide);
  for (size_t index = 0; index < expected.size(); ++index) {
    EXPECT_LT(
        testing::relative_error(contiguous(actual[index]), to_vector<double>(expected[index])),
        2e-6)
        << "result " << index;
  }
}

TREADLE_ON_EACH_ISA(StateSpace);

TEST_P(StateSpace, TheConvolutionIsItsDecomposition) {
  const auto convolve = [](const Tensors& in) {
    const auto [output, state] = nn::causal_conv1d(in[0], in[1], {in[2], true, in[3], lengths()});
    return Tensors{output, state};
  };
  expect_as_in_float64(convolve, {gaussian({rows, channels}, 1), gaussian({channels, 4}, 2),
                                  gaussian({channels}, 3), gaussian({4, 3, channels}, 4)});
}

TEST_P(StateSpace, TheScanIsItsDecomposition) {
  expect_as_in_float64(scan, scan_inputs());
}

TEST_P(StateSpace, TheScansFirstAndSecondGradientsAreItsDecompositions) {
  for (const bool second : {false, true}) {
    const auto differentiate = [&](Tensors leaves) {
      for (Tensor& leaf : leaves) leaf = parameter(leaf);
      const Tensors outputs = scan(leaves);
      const Tensors first = gradients(outputs, leaves, {outputs, /*create_graph=*/second});
      return second ? gradients(first, leaves, {first}) : first;
    };
    expect_as_in_float64(differentiate, scan_inputs());
  }
}

}  // namespace
}  // namespace treadle
