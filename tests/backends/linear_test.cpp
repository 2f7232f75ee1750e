#include "ops/linear.h"

#include <cstring>

#include "backends/product_check.h"
#include "backends/support.h"
#include "core/storage.h"
#include "core/thread_pool.h"
#include "support/errors.h"

namespace treadle {
namespace {

using testing::at;
using testing::copy_of;
using testing::gaussian;
using testing::relative_error;
using testing::values_of;

TREADLE_ON_EACH_ISA(Linear);

PackedWeight pack(const Tensor& matrix, WeightType type) {
  return pack_weight({&matrix, 1}, type);
}

std::vector<double> product(const Tensor& input, const Tensor& weight) {
  std::vector<double> sums;
  for (int64_t row = 0; row < input.size(0); ++row) {
    for (int64_t output = 0; output < weight.size(0); ++output) {
      double& sum = sums.emplace_back();
      for (int64_t k = 0, depth = input.size(1); k < depth; ++k) {
        sum += double{at(input, row, k)} * at(weight, output, k);
      }
    }
  }
  return sums;
}

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::relu:
      return std::max(x, 0.0);
    case Activation::gelu:
      return x / 2 * std::erfc(-x / std::sqrt(2.0));
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case Activation::silu:
      return x / (1 + std::exp(-x));
    case Activation::tanh:
      return std::tanh(x);
    default:
      return x;
  }
}

TEST_P(Linear, MicroKernelsMatchScalarSums) {
  EXPECT_EQ(testing::check_products(*GetParam()->products), "");
}

TEST_P(Linear, MatchesFloat64AtOddSizes) {
  for (const auto& [rows, inputs, outputs] :
       {std::array{1, 1, 1}, {3, 7, 17}, {7, 131, 65}, {191, 30, 33}, {2, 517, 131}}) {
    const Tensor input = gaussian({rows, inputs + 3}, 1).slice(1, 1, inputs + 1);
    const Tensor weight = gaussian({outputs, inputs}, 2);
    const std::vector<double> expected = product(input, weight);
    EXPECT_LT(relative_error(linear(input, pack(weight, WeightType::float32)), expected), 1e-6);
    EXPECT_LT(relative_error(linear(input, pack(weight, WeightType::int8)), expected), 0.016);
  }
}

TEST_P(Linear, FusesBiasActivationGateAndResidual) {
  const Tensor input = gaussian({5, 19}, 1);
  const std::vector parts{gaussian({77, 19}, 2), gaussian({77, 19}, 3)};
  const Tensor bias = gaussian({154}, 4);
  const Tensor residual = gaussian({5, 77}, 5);
  const std::vector<double> gate = product(input, parts[0]);
  const std::vector<double> other = product(input, parts[1]);
  for (const bool gated : {false, true}) {
    const PackedWeight weight =
        pack_weight(std::span(parts).first(gated ? 2 : 1), WeightType::float32, gated);
    for (const Activation activation : {Activation::none, Activation::relu, Activation::silu}) {
      std::vector<double> expected;
      for (size_t i = 0; i < gate.size(); ++i) {
        const double factor = gated ? other[i] + values_of(bias)[77 + i % 77] : 1;
        expected.push_back(activate(activation, gate[i] + values_of(bias)[i % 77]) * factor +
                           values_of(residual)[i]);
      }
      const LinearOptions options{bias.slice(0, 0, gated ? 154 : 77), activation, residual};
      EXPECT_LT(relative_error(linear(input, weight, options), expected), 1e-6);
    }
  }
}

TEST_P(Linear, ActivationsHoldFromTinyToHuge) {
  std::vector<float> points{0, 1e-20F, -1e-20F, 89, -89, 1e4F, -1e4F, 1e30F, -1e30F};
  for (int step = -400; step <= 400; ++step) points.push_back(static_cast<float>(step) / 37);
  points.push_back(NAN);
  const Tensor input = Tensor::of(points, {std::ssize(points), 1});
  const PackedWeight one = pack(Tensor::of(std::vector{1.0F}, {1, 1}), WeightType::float32);
  for (const Activation activation : {Activation::relu, Activation::gelu, Activation::gelu_tanh,
                                      Activation::silu, Activation::tanh}) {
    const std::vector<float> actual = copy_of(linear(input, one, {.activation = activation}));
    for (size_t i = 0; i + 1 < points.size(); ++i) {
      const double expected = activate(activation, points[i]);
      ASSERT_NEAR(actual[i], expected, 1e-6 * (1 + std::abs(expected))) << points[i];
    }
    EXPECT_TRUE(std::isnan(actual.back()));
  }
}

// Rows of opposite signs have a mean of zero, so the quantizer sees these weights as they are.
TEST_P(Linear, Int8NeverSaturatesOnOperandsAtTheirExtremes) {
  const Tensor weight = Tensor::empty({32, 384});
  const Tensor input = Tensor::empty({2, 384});
  for (int64_t k = 0; k < 384; ++k) {
    for (int64_t row = 0; row < 32; ++row) at(weight, row, k) = row % 2 == 0 ? 3e4F : -3e4F;
    at(input, 0, k) = 1e6F;
    at(input, 1, k) = k % 64 == 0 ? -1e6F : 1e6F;
  }
  EXPECT_LT(relative_error(linear(input, pack(weight, WeightType::int8)), product(input, weight)),
            0.01);
}

TEST_P(Linear, Int8KeepsItsPrecisionBesideAHugeInput) {
  const Tensor weight = gaussian({64, 512}, 1);
  const Tensor input = gaussian({4, 512}, 2);
  for (int64_t row = 0; row < 64; ++row) at(weight, row, 7) *= 0.01F;
  for (int64_t row = 0; row < 4; ++row) at(input, row, 7) = 100;
  EXPECT_LT(relative_error(linear(input, pack(weight, WeightType::int8)), product(input, weight)),
            0.03);
}

TEST_P(Linear, ZerosStayZeroAndNaNsStayInTheirRow) {
  const Tensor input = Tensor::zeros({3, 150});
  at(input, 1, 140) = NAN;
  at(input, 2, 3) = INFINITY;
  for (const WeightType type : {WeightType::float32, WeightType::int8}) {
    const Tensor output = linear(input, pack(gaussian({20, 150}, 1), type));
    EXPECT_EQ(copy_of(output.slice(0, 0, 1)), std::vector<float>(20));
    for (const float value : values_of(output.slice(0, 1, 3))) EXPECT_FALSE(std::isfinite(value));
    const Tensor damaged = gaussian({2000, 150}, 1);
    at(damaged, 1999, 5) = NAN;
    EXPECT_TRUE(std::isnan(at(linear(gaussian({1, 150}, 2), pack(damaged, type)), 0, 1999)));
  }
}

TEST_P(Linear, ARowIsBitIdenticalInAnyBatchOnAnyThreads) {
  const Tensor input = gaussian({200, 133}, 1);
  for (const WeightType type : {WeightType::float32, WeightType::int8}) {
    const PackedWeight weight = pack(gaussian({150, 133}, 2), type);
    const LinearOptions options{.bias = gaussian({150}, 3), .activation = Activation::gelu};
    const Tensor whole = linear(input, weight, options);
    for (int count = 1; count <= 13; ++count) {
      const ThreadLimit limit(1 + count % 3);
      EXPECT_EQ(copy_of(linear(input.slice(0, 180, 180 + count), weight, options)),
                copy_of(whole.slice(0, 180, 180 + count)));
    }
  }
}

TEST_P(Linear, StacksTransposedPartsAndLooksUpTheirRows) {
  const std::vector parts{gaussian({21, 131}, 1), gaussian({131, 30}, 2).transpose(0, 1)};
  std::vector<double> expected;
  for (const auto& [part, row] : {std::pair{1, 29}, {0, 20}, {1, 0}}) {
    for (int64_t k = 0; k < 131; ++k) expected.push_back(2.0 * at(parts[part], row, k));
  }
  const Tensor ids = Tensor::of(std::vector{50, 20, 21}, {3});
  EXPECT_EQ(relative_error(embedding(pack_weight(parts, WeightType::float32), ids, 2), expected),
            0);
  EXPECT_LT(relative_error(embedding(pack_weight(parts, WeightType::int8), ids, 2), expected),
            0.013);
}

TEST_P(Linear, ReadsUnalignedHalfPrecisionWeights) {
  const auto unpacked = [](DType dtype, const std::vector<uint16_t>& bits) {
    const Tensor weight = Tensor::over(Storage::allocate(9), 1, {1, 4}, dtype);
    std::memcpy(weight.data(), bits.data(), 8);
    return copy_of(embedding(pack(weight, WeightType::float32), Tensor::zeros({1}, DType::int32)));
  };
  EXPECT_EQ(unpacked(DType::float16, {0x3C00, 0xFBFF, 0x0001, 0x7C00}),
            (std::vector<float>{1, -65504, 0x1p-24F, INFINITY}));
  EXPECT_EQ(unpacked(DType::bfloat16, {0x3F80, 0xC049, 0, 0x7F00}),
            (std::vector<float>{1, -3.140625F, 0, 0x1p127F}));
}

TEST_P(Linear, ConvolutionMatchesItsDefinition) {
  const Tensor input = gaussian({11, 5}, 1);
  const Tensor filters = gaussian({18, 15}, 2);
  for (const int64_t stride : {1, 2}) {
    std::vector<double> expected;
    for (int64_t centre = 0; centre < 11; centre += stride) {
      for (int64_t output = 0; output < 18; ++output) {
        double& sum = expected.emplace_back();
        for (int64_t k = 0; k < 15; ++k) {
          const int64_t time = centre - 1 + k / 5;
          if (time >= 0 && time < 11)
            sum += double{at(filters, output, k)} * at(input, time, k % 5);
        }
      }
    }
    const Tensor output = conv1d(input, pack(filters, WeightType::float32), {stride, 1});
    EXPECT_LT(relative_error(output, expected), 1e-6);
  }
}

TEST(LinearChecks, ErrorsNameTheOpAndTheValues) {
  const PackedWeight weight = pack(gaussian({4, 3}, 1), WeightType::int8);
  EXPECT_ERROR(
      linear(gaussian({2, 5}, 1), weight), ArgumentError,
      "linear: the input must be float32 [any, 3] with contiguous rows, not float32 [2, 5]");
  EXPECT_ERROR(linear(gaussian({2, 3}, 1), weight, {.bias = gaussian({3}, 1)}), ArgumentError,
               "the bias");
  EXPECT_ERROR(embedding(weight, Tensor::of(std::vector{4}, {1})), ArgumentError, "holds 4");
  EXPECT_EQ(linear(Tensor::empty({0, 3}), weight).shape(), (Shape{0, 4}));
}

}  // namespace
}  // namespace treadle
