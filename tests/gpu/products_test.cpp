#include <algorithm>
#include <array>
#include <numeric>

#include "backends/gpu/products/linear.h"
#include "backends/gpu/products/matmul.h"
#include "backends/matmul_kernels.h"
#include "backends/packed_kernels.h"
#include "gpu/support.h"
#include "ops/checks.h"
#include "ops/linear.h"
#include "support/activations.h"
#include "support/floats.h"
#include "treadle/error.h"
#include "treadle/products.h"
#include "treadle/views.h"

namespace treadle {
namespace {

using gpu::products::LinearPlan;
using gpu::products::Method;
using testing::activate;
using testing::gaussian;
using testing::gpu_backend;
using testing::is_close;
using testing::on_cpu;
using testing::on_gpu;
using testing::values_of;
using enum WeightType;

constexpr std::array weight_types{float32, float16, bfloat16, int16, int8, int4};
constexpr double float32_error = 2e-5;
constexpr double tile_error = 2e-4;  // tensor cores truncate their sums
constexpr double float16_error = 6e-3;

const gpu::DeviceFacts& facts() {
  return gpu::facts_of(testing::gpu_device());
}

Tensor every_id(int64_t count) {
  std::vector<int32_t> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return Tensor::of(ids, {count});
}

// A weight on the GPU, and its stacked values as the CPU unpacks them.
struct Weight {
  // Its products with Gaussians are about 1. Inputs differ in their means and spreads.
  Weight(WeightType type, int64_t outputs, int64_t inputs, bool gated = false, float size = 1) {
    Tensors parts;
    for (unsigned part = 0; part < (gated ? 2 : 1); ++part) {
      const Tensor matrix = gaussian({outputs, inputs}, 7 + part);
      int64_t index = 0;
      for (float& value : values_of(matrix)) {
        const auto kind = static_cast<float>(index++ % inputs % 3);
        value = (value * (kind + 1) + kind - 1) * size / 2 / std::sqrt(static_cast<float>(inputs));
      }
      parts.push_back(matrix);
    }
    const PackedWeight packed = pack_weight(parts, type, gated);
    adopted = gpu_backend().adopt(packed);
    if (!gated) {
      values = embedding(packed, every_id(outputs));
      return;
    }
    // The CPU's panels of 16 outputs alternate between the halves.
    const Tensor ids = every_id(2 * outputs);
    for (int32_t& id : std::span(ids.data<int32_t>(), 2 * outputs))
      id = static_cast<int32_t>((id % outputs / 16 * 2 + id / outputs) * 16 + id % outputs % 16);
    values = embedding({packed.data, type, 2 * round_up(outputs, 16), inputs}, ids);
  }

  double product(const float* input, int64_t output) const {
    const float* row = input_rows(values)[output];
    return std::inner_product(row, row + adopted.inputs, input, 0.0, std::plus(),
                              std::multiplies<double>());
  }

  PackedWeight adopted;
  Tensor values;
};

// Every 16-bit type holds these exactly, so rounding can't hide a fault.
Tensor coarse_gaussian(const Shape& shape, unsigned seed) {
  Tensor tensor = gaussian(shape, seed);
  for (float& value : values_of(tensor)) value = std::round(value * 16) / 16;
  return tensor;
}

enum class Residual : uint8_t { none, apart, in_place };

struct Case {
  int64_t rows = 1;
  int64_t inputs = 1;
  int64_t outputs = 1;
  bool gated = false;
  bool biased = false;
  Activation activation = Activation::none;
  Residual residual = Residual::none;
  int64_t margin = 0;  // floats before each row of the input and the output
  int64_t overlap = 0;
};

double error_of(WeightType type, const LinearPlan& plan) {
  if (plan.operands == DType::float32 || plan.method == Method::one_row ||
      plan.method == Method::four_rows)
    return float32_error;
  return type == int8 || type == int4 ? float16_error : tile_error;
}

// The input's margins are NaN, and the output's must stay as they were.
void expect_linear(WeightType type, const Case& of, const LinearPlan& plan) {
  const Weight weight(type, of.outputs, of.inputs, of.gated);
  const int64_t stride = of.inputs + of.margin - of.overlap;
  const Tensor input = coarse_gaussian({of.rows * stride + of.overlap}, 1);
  const Tensor bias = of.biased ? gaussian({weight.values.size(0)}, 2) : Tensor();
  const Tensor before = gaussian({of.rows, of.margin + of.outputs}, 3);
  std::vector<double> expected = to_vector<double>(before);
  for (int64_t row = 0; row < of.rows; ++row) {
    std::fill_n(input.data<float>() + row * stride, of.margin, NAN);
    const auto sum = [&](int64_t output) {
      return weight.product(input.data<float>() + row * stride + of.margin, output) +
             (of.biased ? values_of(bias)[output] : 0);
    };
    for (int64_t output = 0; output < of.outputs; ++output) {
      double& value = expected[row * before.size(1) + of.margin + output];
      value = activate(of.activation, sum(output)) * (of.gated ? sum(of.outputs + output) : 1) +
              (of.residual == Residual::none ? 0 : value);
    }
  }
  const Tensors held{on_gpu(input), on_gpu(bias), on_gpu(before), on_gpu(before)};
  const auto inner = [&](const Tensor& whole) {
    return whole.as_strided({of.rows, of.outputs}, whole.strides(), of.margin);
  };
  LinearArgs args{.input = {held[0].data<float>() + of.margin, of.rows, of.inputs, stride},
                  .weight = weight.adopted.view(),
                  .bias = held[1].data<float>(),
                  .activation = of.activation,
                  .output = output_rows(inner(held[2]))};
  if (of.residual != Residual::none)
    args.residual = input_rows(inner(held[of.residual == Residual::in_place ? 2 : 3]));
  gpu::Queue queue(testing::gpu_device());
  gpu::products::run_linear(queue, args, plan);
  EXPECT_TRUE(is_close(held[2], expected, error_of(type, plan)))
      << name_of(type) << ", method " << (plan.method ? static_cast<int>(*plan.method) : -1) << ", "
      << of.rows << " by " << of.inputs << " by " << of.outputs;
}

LinearPlan usual_plan(WeightType type, const Case& of) {
  return gpu::products::plan_for({nullptr, type, of.outputs, of.inputs, of.gated}, of.rows,
                                 facts());
}

// Every way in which this device can multiply that type.
std::vector<LinearPlan> plans_for(WeightType type) {
  const DType operands = usual_plan(type, {}).operands;
  std::vector<LinearPlan> plans{{Method::one_row, operands}, {{}, operands, 24}};
  if (type < int16) plans.push_back({Method::four_rows, operands});
  if (operands == DType::bfloat16) plans.push_back({{}, DType::float16, 24});
  if (operands == DType::float32 || (type == bfloat16 && !facts().bfloat16_tiles)) return plans;
  plans.push_back({type < int16 ? Method::converting_tile : Method::one_tile, operands});
  plans.push_back({Method::four_tiles, operands});
  return plans;
}

void expect_by_every_plan(const Case& of) {
  for (const WeightType type : weight_types) {
    for (const LinearPlan& plan : plans_for(type)) {
      Case affordable = of;
      if (plan.method == Method::one_row) affordable.rows = std::min<int64_t>(of.rows, 2);
      expect_linear(type, affordable, plan);
    }
  }
}

TEST(GpuLinear, MatchesFloat64AtOddSizes) {
  expect_by_every_plan({});
  expect_by_every_plan({.rows = 3, .inputs = 7, .outputs = 17});
  expect_by_every_plan({.rows = 35, .inputs = 203, .outputs = 37, .margin = 1});
  expect_by_every_plan({.rows = 18, .inputs = 120, .outputs = 40, .margin = 4});
  expect_by_every_plan({.rows = 9, .inputs = 320, .outputs = 19, .margin = 4});
}

TEST(GpuLinear, SharesALongDepthAmongWarpsAndPasses) {
  expect_by_every_plan({.rows = 5, .inputs = 4424, .outputs = 9});
}

TEST(GpuLinear, FusesBiasActivationGateAndResidual) {
  expect_by_every_plan({19, 72, 21, true, true, Activation::silu, Residual::apart});
  expect_by_every_plan({5, 64, 32, true, false, Activation::gelu_tanh, Residual::in_place});
  expect_by_every_plan({5, 40, 32, false, true, Activation::gelu, Residual::apart, 4});
  expect_by_every_plan({5, 40, 32, false, true, Activation::relu, Residual::in_place});
  expect_by_every_plan({5, 40, 56, false, true, Activation::none, Residual::in_place, 4});
  expect_by_every_plan({5, 40, 13, false, true, Activation::none, Residual::apart, 3});
}

TEST(GpuLinear, TakesInputRowsThatOverlap) {
  expect_by_every_plan({.rows = 6, .inputs = 48, .outputs = 8, .overlap = 16});
  expect_by_every_plan({.rows = 6, .inputs = 15, .outputs = 8, .overlap = 10});
}

TEST(GpuLinear, ChoosesAPlanThatExistsForAnySize) {
  for (const WeightType type : weight_types) {
    const std::vector<LinearPlan> plans = plans_for(type);
    for (const int64_t width : {64, 768, 8192}) {
      for (int64_t rows = 1; rows < 600; ++rows) {
        const LinearPlan plan = usual_plan(type, {rows, width, width});
        EXPECT_NE(std::ranges::find(plans, plan.method, &LinearPlan::method), plans.end());
      }
    }
  }
}

TEST(GpuLinear, SpansSeveralBlocksOfAGeneralProduct) {
  for (const WeightType type : {float32, float16})
    expect_linear(type, {133, 70, 1030}, {{}, usual_plan(type, {}).operands});
}

TEST(GpuLinear, HasMorePatchesThanAGridIsHigh) {
  expect_linear(float16, {.inputs = 8, .outputs = 4 * 65537, .residual = Residual::in_place},
                {Method::one_row});
}

// A row's error is measured against that row's own size.
void expect_rows_of_any_size(const Weight& weight, double weight_size, const LinearPlan& plan) {
  const std::array<float, 6> sizes{3e5F, 1e-20F, 1e25F, 0, 1, 1};
  const Tensor input = gaussian({6, 136}, 1);
  for (size_t i = 0; i < values_of(input).size(); ++i) values_of(input)[i] *= sizes[i / 136];
  output_rows(input)[4][77] = NAN;
  output_rows(input)[5][3] = INFINITY;
  const Tensors held{on_gpu(input), Tensor::empty({6, 8}, DType::float32, testing::gpu_device())};
  gpu::Queue queue(testing::gpu_device());
  gpu::products::run_linear(queue,
                            {.input = input_rows(held[0]),
                             .weight = weight.adopted.view(),
                             .output = output_rows(held[1])},
                            plan);
  const std::vector<double> actual = to_vector<double>(on_cpu(held[1]));
  const double error = plan.operands == DType::bfloat16 ? 8 * float16_error : float16_error;
  for (int64_t column = 0; column < 8; ++column) {
    for (int64_t row = 0; row < 4; ++row) {
      EXPECT_NEAR(actual[row * 8 + column], weight.product(input_rows(input)[row], column),
                  error * sizes[row] * weight_size);
    }
    EXPECT_TRUE(std::isnan(actual[32 + column]));
    EXPECT_FALSE(std::isfinite(actual[40 + column]));
  }
}

TEST(GpuLinear, HoldsRowsAndWeightsBeyondFloat16AndShowsNanAndInfinity) {
  for (const WeightType type : weight_types) {
    SCOPED_TRACE(name_of(type));
    const float size = type == float16 ? 1 : 1e7F;
    const Weight weight(type, 8, 136, false, size);
    for (const LinearPlan& plan : plans_for(type)) expect_rows_of_any_size(weight, size, plan);
  }
}

TEST(GpuLinear, ActivatesAsTheCpuDoesFromTinyToHuge) {
  std::vector<float> points{0, 1e-20F, 89, -89, 1e4F, -1e4F, 1e30F, -1e30F, NAN};
  for (int step = -60; step <= 60; ++step) points.push_back(static_cast<float>(step) / 7);
  const Tensor input = Tensor::of(points, {std::ssize(points), 1});
  const Tensor matrix = Tensor::of(std::vector{1.0F}, {1, 1});
  const PackedWeight one = pack_weight({&matrix, 1}, float32);
  for (const Activation activation : {Activation::relu, Activation::gelu, Activation::gelu_tanh,
                                      Activation::silu, Activation::tanh}) {
    EXPECT_TRUE(
        is_close(linear(on_gpu(input), gpu_backend().adopt(one), {.activation = activation}),
                 linear(input, one, {.activation = activation}), 2e-6));
  }
}

TEST(GpuLinear, MatchesFloat64AtTheSizesOfModels) {
  if (!testing::on_hardware()) GTEST_SKIP() << "too slow for the emulator";
  for (const WeightType type : weight_types) {
    for (const Case& of : {Case{1, 8192, 1024, false, false, Activation::none, Residual::in_place},
                           Case{4, 1024, 4096, true, false, Activation::silu}, Case{5, 192, 51865},
                           Case{30, 3072, 768, false, true},
                           Case{130, 256, 9000, false, true, Activation::none, Residual::apart}})
      expect_linear(type, of, usual_plan(type, of));
  }
}

TEST(GpuEmbedding, GivesTheCpusValues) {
  const std::vector<int32_t> ids{36, 0, 16, 36, 15};
  for (const WeightType type : weight_types) {
    for (const int64_t inputs : {1, 63, 64, 203, 4500}) {
      const Weight table(type, 37, inputs);
      std::vector<double> expected;
      for (const int32_t id : ids) {
        for (const float value : std::span(input_rows(table.values)[id], inputs))
          expected.push_back(value * 64);
      }
      EXPECT_TRUE(is_close(embedding(table.adopted, Tensor::of(ids, {5}), 64), expected,
                           type < int16 ? 0 : float32_error))
          << name_of(type);
    }
  }
}

TEST(GpuEmbedding, ReadsAWeightThatWasUploadedInParts) {
  const Weight table(float32, 1040, 2048);
  const Tensor last = Tensor::of(std::vector<int32_t>{1022, 1023, 1024, 1025}, {4});
  EXPECT_TRUE(is_close(embedding(table.adopted, last), slice(table.values, 0, 1022, 1026), 0));
}

TEST(GpuEmbedding, RefusesAWeightOfTooManyInputs) {
  const PackedWeight wide{Tensor::empty({1}), float32, 1, (1 << 24) + 1};
  EXPECT_THROW(gpu_backend().adopt(wide), UnsupportedError);
}

void expect_packed_products(const Weight& weight) {
  const PackedView view = weight.adopted.view();
  const auto multiplied = [&](auto multiply, const Tensor& input, int64_t columns) {
    Tensor output = Tensor::empty({3, columns}, DType::float32, testing::gpu_device());
    (kernels_of<PackedKernels>(gpu_backend()).*multiply)(input_rows(on_gpu(input)), view,
                                                         output_rows(output));
    return output;
  };
  const Tensor values = readable(weight.values, DType::float64);
  const Tensor input = coarse_gaussian({3, view.inputs}, 1);
  const Tensor gradient = gaussian({3, view.stacked_outputs()}, 2, 0.1F);
  EXPECT_TRUE(is_close(multiplied(&PackedKernels::multiply, input, view.stacked_outputs()),
                       matmul(readable(input, DType::float64), matrix_transpose(values)),
                       tile_error));
  EXPECT_TRUE(is_close(multiplied(&PackedKernels::multiply_transposed, gradient, view.inputs),
                       matmul(readable(gradient, DType::float64), values), float32_error));
}

TEST(GpuPackedProducts, KeepAGatedWeightsHalvesApartInBothDirections) {
  for (const WeightType type : weight_types) expect_packed_products({type, 21, 70, true});
}

TEST(GpuPackedProducts, AddUpTheSlicesOfATallWeight) {
  expect_packed_products({float16, 8200, 8});
}

// The same view of each device's copy of some small whole numbers, whose sums are exact.
struct View {
  Shape shape;
  Shape strides;
  int64_t shift = 0;

  Tensor in(const Tensor& numbers) const { return numbers.as_strided(shape, strides, shift); }
};

void expect_matmul(const View& left, const View& right) {
  const Tensor numbers = readable(gaussian({12000}, 1, 5), DType::int64);
  const Tensor exact = readable(numbers, DType::float64);
  const Tensor expected = matmul(left.in(exact), right.in(exact));
  for (const DType dtype : {DType::float32, DType::float64, DType::int64}) {
    const Tensor there = on_gpu(readable(numbers, dtype));
    const Tensor output = Tensor::empty(expected.shape(), dtype, testing::gpu_device());
    kernels_of<MatmulKernels>(gpu_backend()).matmul(left.in(there), right.in(there), {}, output);
    EXPECT_TRUE(is_close(output, expected, 0))
        << to_string(left.shape) << " by " << to_string(right.shape);
  }
}

TEST(GpuMatmul, TakesAnyStrides) {
  expect_matmul({{67, 37}, {37, 1}}, {{37, 70}, {70, 1}, 5});
  expect_matmul({{20, 33}, {1, 21}, 1}, {{33, 19}, {1, 35}});
  expect_matmul({{20, 16}, {-40, 2}, 3000}, {{16, 19}, {-1, 0}, 100});
  expect_matmul({{20, 9}, {3, 1}}, {{9, 19}, {1, 1}});
}

TEST(GpuMatmul, TakesVectorsAndSmallMatrices) {
  expect_matmul({{1, 3001}, {0, 1}}, {{3001, 1}, {2, 7}});
  expect_matmul({{300, 21}, {21, 1}}, {{21, 1}, {1, 1}});
  expect_matmul({{1, 9}, {9, 1}}, {{9, 1100}, {1100, 1}});
  expect_matmul({{30, 1}, {1, 1}}, {{1, 30}, {30, 1}});
  expect_matmul({{150, 3, 2}, {6, 2, 1}}, {{150, 2, 3}, {6, 3, 1}, 9});
}

TEST(GpuMatmul, BroadcastsBatches) {
  expect_matmul({{2, 3, 17, 5}, {255, 85, 5, 1}}, {{2, 3, 5, 18}, {270, 90, 18, 1}});
  expect_matmul({{2, 3, 17, 5}, {255, 5, 15, 1}}, {{3, 5, 18}, {90, 18, 1}});
  expect_matmul({{2, 3, 17, 5}, {255, 85, 5, 1}}, {{2, 1, 5, 18}, {90, 0, 18, 1}});
  expect_matmul({{4, 1, 5}, {7, 99, 1}}, {{5, 18}, {18, 1}});
  expect_matmul({{17, 5}, {5, 1}}, {{3, 5, 18}, {-90, 18, 1}, 500});
  expect_matmul({{2, 1, 2, 1, 2, 1, 2, 1, 2, 3}, {1, 0, 9, 0, 30, 0, 70, 0, 3, 1}},
                {{2, 1, 2, 1, 2, 1, 2, 3, 2}, {11, 0, 5, 0, 200, 0, 6, 2, 1}});
}

TEST(GpuMatmul, CallsTheLibraryForEachPartOfALargeBatch) {
  if (testing::gpu_device().kind != Device::Kind::cuda) GTEST_SKIP() << "there is no library";
  const Tensor left = gaussian({2, 1, 128, 256}, 1, 0.1F);
  const Tensor right = gaussian({2, 256, 256}, 2);
  const int64_t before = gpu::counts_of(testing::gpu_device()).submitted;
  const Tensor product = matmul(on_gpu(left), on_gpu(right));
  EXPECT_EQ(gpu::counts_of(testing::gpu_device()).submitted - before, 2);
  EXPECT_TRUE(is_close(product,
                       matmul(readable(left, DType::float64), readable(right, DType::float64)),
                       float32_error));
}

TEST(GpuMatmul, AddsTheBiasEvenAtNoDepth) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const auto& [rows, depth] : {std::array{2, 0}, {20, 0}, {2, 5}, {20, 5}}) {
      const Tensor left = readable(gaussian({2, rows, depth}, 1), dtype);
      const Tensor right = readable(gaussian({2, depth, 19}, 2), dtype);
      const Tensor bias = readable(gaussian({19}, 3), dtype);
      const Tensor expected = Tensor::empty({2, rows, 19}, dtype);
      const Tensor output = Tensor::empty({2, rows, 19}, dtype, testing::gpu_device());
      MatmulKernels::on_cpu().matmul(left, right, bias, expected);
      kernels_of<MatmulKernels>(gpu_backend())
          .matmul(on_gpu(left), on_gpu(right), on_gpu(bias), output);
      EXPECT_TRUE(is_close(output, expected, dtype == DType::float32 ? float32_error : 1e-14));
    }
  }
}

TEST(GpuMatmul, WrapsIntegersAround) {
  const Tensor row = from_values(std::vector<int64_t>{INT64_MAX, 3}, {1, 2}, testing::gpu_device());
  EXPECT_EQ(to_vector<int64_t>(on_cpu(matmul(row, row.as_strided({2, 1}, {1, 1})))),
            std::vector<int64_t>{10});
}

// Where there is a library, nothing else reaches this kernel.
TEST(GpuMatmul, MultipliesSixteenBitOperandsWithoutTheLibrary) {
  const Tensor left = coarse_gaussian({131, 64}, 1);
  const Tensor right = coarse_gaussian({133, 64}, 2);
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    if (dtype == DType::bfloat16 && !facts().bfloat16_tiles) continue;
    const Tensors held{on_gpu(readable(left, dtype)), on_gpu(readable(right, dtype)),
                       Tensor::empty({131, 133}, DType::float32, testing::gpu_device())};
    gpu::Queue queue(testing::gpu_device());
    gpu::products::multiply_without_library(queue, dtype,
                                            {.rows = 131,
                                             .columns = 133,
                                             .depth = 64,
                                             .left = {held[0].data(), 64},
                                             .right = {held[1].data(), 64},
                                             .output = held[2].data(),
                                             .output_stride = 133});
    EXPECT_TRUE(is_close(held[2], matmul(left, matrix_transpose(right)), float32_error));
  }
}

}  // namespace
}  // namespace treadle
