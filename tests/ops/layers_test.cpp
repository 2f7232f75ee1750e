// The fused float32 kernels against the float64 decompositions, which share no code with them.

#include "backends/support.h"
#include "core/thread_pool.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/functional.h"
#include "treadle/losses.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle {
namespace {

using testing::gaussian;
using Layer = std::function<Tensor(const Tensors&)>;

TREADLE_ON_EACH_ISA(Layers);

// The output, the inputs' gradients, and with `second` the gradients of their squares' sum.
Tensors results_of(const Layer& layer, const std::vector<Shape>& shapes, DType dtype, bool second) {
  Tensors inputs;
  for (const Shape& shape : shapes) {
    inputs.push_back(parameter(astype(gaussian(shape, inputs.size()), dtype)));
  }
  const Tensor output = layer(inputs);
  const Tensor loss = sum(square(output + gaussian(output.shape(), 9)));
  Tensors results = gradients({loss}, inputs, {.create_graph = second});
  if (second) {
    Tensors totals;
    for (const Tensor& gradient : results) totals.push_back(sum(square(gradient)));
    results = gradients(totals, inputs);
  }
  results.push_back(output);
  return results;
}

void check(const Layer& layer, const std::vector<Shape>& shapes) {
  SCOPED_TRACE(to_string(shapes[0]));
  for (const bool second : {false, true}) {
    const ThreadLimit three(3);
    const Tensors fused = results_of(layer, shapes, DType::float32, second);
    const Tensors plain = results_of(layer, shapes, DType::float64, second);
    const ThreadLimit one(1);
    const Tensors alone = results_of(layer, shapes, DType::float32, second);
    for (size_t i = 0; i < fused.size(); ++i) {
      EXPECT_LT(testing::relative_error(contiguous(fused[i]), to_vector<double>(plain[i])), 3e-5)
          << "result " << i << (second ? " of the second order" : "");
      EXPECT_TRUE(to_vector<float>(fused[i]) == to_vector<float>(alone[i])) << "result " << i;
    }
  }
}

TEST_P(Layers, ConvolutionsMatchTheirDecompositions) {
  const auto both = [](const Shape& x, const Shape& weight, const nn::ConvOptions& options) {
    check([&](const Tensors& in) { return nn::conv(in[0], in[1], in[2], options); },
          {x, weight, {weight[0]}});
    Shape other = x;
    other[1] = weight[0];
    const nn::ConvTransposeOptions transposed{options.stride, options.padding, 0, options.dilation,
                                              options.groups};
    check([&](const Tensors& in) { return nn::conv_transpose(in[0], in[1], in[2], transposed); },
          {other, weight, {x[1]}});
  };
  both({6, 1, 14, 14}, {16, 1, 3, 3}, {.padding = 1});
  both({2, 5, 7, 6}, {70, 5, 3, 2}, {.stride = {2, 3}, .padding = {2, 0}, .dilation = {2, 1}});
  both({3, 32, 5, 5}, {8, 32, 1, 1}, {});
  both({2, 35, 6, 5}, {35, 1, 3, 3}, {.stride = 2, .groups = 35});
  both({2, 6, 40}, {9, 2, 4}, {.stride = 6, .padding = 3, .dilation = 4, .groups = 3});
  both({1, 2, 4, 3, 5}, {4, 1, 2, 2, 3}, {.padding = 1, .groups = 2});
}

TEST_P(Layers, PoolingMatchesItsDecomposition) {
  const auto both = [](const Shape& x, const nn::PerAxis& kernel, const nn::PoolOptions& options) {
    check([&](const Tensors& in) { return nn::max_pool(in[0], kernel, options); }, {x});
    check([&](const Tensors& in) { return nn::avg_pool(in[0], kernel, options); }, {x});
  };
  both({7, 16, 14, 14}, 2, {});
  both({2, 19, 7, 6}, 3, {.stride = 2, .padding = 1, .ceil_mode = true});
  both({2, 3, 4, 5, 3}, {2, 3, 2}, {.stride = 1, .padding = 1, .count_include_pad = false});
  check([](const Tensors& in) { return nn::max_pool(in[0], 3, {2, 1, 4}); }, {{2, 9, 20}});
}

TEST_P(Layers, NormsMatchTheirDecompositions) {
  for (const Shape& x : {Shape{3, 5}, Shape{150, 3, 37}}) {
    const Shape width{x[x.rank() - 1]};
    check([&](const Tensors& in) { return nn::layer_norm(in[0], width, in[1], in[2]); },
          {x, width, width});
    check([&](const Tensors& in) { return nn::rms_norm(in[0], width, in[1], 1e-5); }, {x, width});
    check([](const Tensors& in) { return nn::softmax(in[0]); }, {x});
    check([](const Tensors& in) { return nn::log_softmax(in[0], 0); }, {x});
  }
  for (const bool training : {true, false}) {
    check(
        [&](const Tensors& in) {
          return nn::batch_norm(in[0], ones({19}), ones({19}), {in[1], in[2], training});
        },
        {{30, 19, 5, 7}, {19}, {19}});
  }
}

TEST_P(Layers, CrossEntropyMatchesItsDecomposition) {
  const Tensor labels = from_values<int64_t>({0, 5000, -100, 77}, {4});
  for (const nn::Reduction reduction : {nn::Reduction::none, nn::Reduction::mean}) {
    check([&](const Tensors& in) { return nn::cross_entropy(in[0], labels, {reduction}); },
          {{4, 5001}});
  }
}

}  // namespace
}  // namespace treadle
