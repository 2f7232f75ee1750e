#include "ops/linear.h"

#include <cstring>

#include "backends/product_check.h"
#include "backends/support.h"
#include "core/float16.h"
#include "core/storage.h"
#include "core/thread_pool.h"
#include "support/activations.h"
#include "support/errors.h"
#include "treadle/views.h"

namespace treadle {
namespace {

using testing::activate;
using testing::at;
using testing::copy_of;
using testing::gaussian;
using testing::relative_error;
using testing::values_of;

TREADLE_ON_EACH_ISA(Linear);

// With the relative error that each may add to a product of Gaussians.
constexpr std::array<std::pair<WeightType, double>, 6> weight_types{{{WeightType::float32, 1e-6},
                                                                     {WeightType::float16, 5e-4},
                                                                     {WeightType::bfloat16, 4e-3},
                                                                     {WeightType::int16, 5e-4},
                                                                     {WeightType::int8, 0.016},
                                                                     {WeightType::int4, 0.1}}};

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

TEST_P(Linear, MicroKernelsMatchScalarSums) {
  EXPECT_EQ(testing::check_products(*GetParam()->products), "");
}

TEST_P(Linear, MatchesFloat64AtOddSizes) {
  for (const auto& [rows, inputs, outputs] :
       {std::array{1, 1, 1}, {3, 7, 17}, {7, 131, 65}, {191, 30, 33}, {2, 517, 131}}) {
    const Tensor input = slice(gaussian({rows, inputs + 3}, 1), 1, 1, inputs + 1);
    const Tensor weight = gaussian({outputs, inputs}, 2);
    const std::vector<double> expected = product(input, weight);
    for (const auto& [type, error] : weight_types) {
      EXPECT_LT(relative_error(linear(input, pack(weight, type)), expected), error)
          << name_of(type);
    }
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
      const LinearOptions options{slice(bias, 0, 0, gated ? 154 : 77), activation, residual};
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

// Rows of opposite signs have a mean of zero, and a short run isn't mixed, so the quantizer sees
// these weights as they are.
TEST_P(Linear, IntegersNeverOverflowOnOperandsAtTheirExtremes) {
  const Tensor weight = Tensor::empty({32, 56});
  const Tensor input = Tensor::empty({2, 56});
  for (int64_t k = 0; k < 56; ++k) {
    for (int64_t row = 0; row < 32; ++row) at(weight, row, k) = row % 2 == 0 ? 3e4F : -3e4F;
    at(input, 0, k) = 1e6F;
    at(input, 1, k) = k % 32 == 0 ? -1e6F : 1e6F;
  }
  for (const WeightType type : {WeightType::int16, WeightType::int8, WeightType::int4}) {
    EXPECT_LT(relative_error(linear(input, pack(weight, type)), product(input, weight)), 0.016)
        << name_of(type);
  }
}

TEST_P(Linear, Int8QuadsReachTheirLimitAndNeverPassIt) {
  const PackedWeight weight = pack(gaussian({4096, 128}, 1), WeightType::int8);
  int most = 0;
  for (int64_t step = 0; step < 4096; ++step) {
    const int8_t* lines = reinterpret_cast<const int8_t*>(weight.data.data()) +
                          (step / 16 * 33 + 1 + step % 16 * 2) * 64;
    for (int pair = 0; pair < 64; pair += 2) {
      std::array<int, 2> sums{};
      for (const int place : {pair, pair + 1, pair + 64, pair + 65}) {
        sums[lines[place] < 0 ? 1 : 0] += std::abs(lines[place]);
      }
      most = std::max({most, sums[0], sums[1]});
    }
  }
  EXPECT_EQ(most, cpu::int8_max_quad_sum);
}

// The lowest value's level is nearly halfway between two integers when the range is cut there.
TEST_P(Linear, TheExtremeActivationsNeverWrapAround) {
  std::vector<float> pairs;
  for (int level = 0; level < 255; ++level) {
    float below = static_cast<float>(level) + 0.4998F;
    for (int step = 0; step < 40; ++step, below += 1e-5F) {
      pairs.insert(pairs.end(), {-0.3F * below, 0.3F * (254.99F - below)});
    }
  }
  const Tensor input = Tensor::of(pairs, {std::ssize(pairs) / 2, 2});
  const Tensor weight = Tensor::of(std::vector<float>{1, 0, 0, 1, -1, 0, 0, -1}, {4, 2});
  const Tensor output = linear(input, pack(weight, WeightType::int8));
  for (int64_t i = 0; i < std::ssize(pairs); ++i)
    ASSERT_NEAR(at(output, i / 2, i % 2), pairs[i], 1);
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
  for (const auto& [type, error] : weight_types) {
    const Tensor output = linear(input, pack(gaussian({20, 150}, 1), type));
    EXPECT_EQ(copy_of(slice(output, 0, 0, 1)), std::vector<float>(20));
    for (const float value : values_of(slice(output, 0, 1, 3))) EXPECT_FALSE(std::isfinite(value));
    const Tensor damaged = gaussian({2000, 150}, 1);
    at(damaged, 1999, 5) = NAN;
    EXPECT_TRUE(std::isnan(at(linear(gaussian({1, 150}, 2), pack(damaged, type)), 0, 1999)));
  }
}

TEST_P(Linear, ARowIsBitIdenticalInAnyBatchOnAnyThreads) {
  const Tensor input = gaussian({200, 133}, 1);
  for (const auto& [type, error] : weight_types) {
    const PackedWeight weight = pack(gaussian({150, 133}, 2), type);
    const LinearOptions options{.bias = gaussian({150}, 3), .activation = Activation::gelu};
    const Tensor whole = linear(input, weight, options);
    for (int count = 1; count <= 13; ++count) {
      const ThreadLimit limit(1 + count % 3);
      EXPECT_EQ(copy_of(linear(slice(input, 0, 180, 180 + count), weight, options)),
                copy_of(slice(whole, 0, 180, 180 + count)));
    }
  }
}

// Long rows give tasks fewer panels, and one or two rows split the outputs by thread.
TEST_P(Linear, GatedRowsAreBitIdenticalHoweverTheOutputsAreSplit) {
  for (const auto& [inputs, outputs] : {std::pair{24, 601}, {2400, 70}}) {
    const std::vector parts{gaussian({outputs, inputs}, 1), gaussian({outputs, inputs}, 2)};
    const Tensor input = gaussian({8, inputs}, 3);
    const Tensor bias = gaussian({int64_t{2} * outputs}, 4);
    const Tensor residual = gaussian({8, outputs}, 5);
    for (const WeightType type : {WeightType::float32, WeightType::int8}) {
      const PackedWeight weight = pack_weight(parts, type, /*gated=*/true);
      const Tensor whole = linear(input, weight, {bias, Activation::silu, residual});
      for (int threads = 1; threads <= 7; ++threads) {
        const ThreadLimit limit(threads);
        const int64_t end = 2 + threads % 2;
        EXPECT_EQ(copy_of(linear(slice(input, 0, 1, end), weight,
                                 {bias, Activation::silu, slice(residual, 0, 1, end)})),
                  copy_of(slice(whole, 0, 1, end)));
      }
    }
  }
}

TEST_P(Linear, StacksTransposedPartsAndLooksUpTheirRows) {
  const std::vector parts{gaussian({21, 131}, 1), swapaxes(gaussian({131, 30}, 2), 0, 1)};
  std::vector<double> expected;
  for (const auto& [part, row] : {std::pair{1, 29}, {0, 20}, {1, 0}}) {
    for (int64_t k = 0; k < 131; ++k) expected.push_back(2.0 * at(parts[part], row, k));
  }
  const Tensor ids = Tensor::of(std::vector{50, 20, 21}, {3});
  for (const auto& [type, error] : weight_types) {
    EXPECT_LT(relative_error(embedding(pack_weight(parts, type), ids, 2), expected), error)
        << name_of(type);
  }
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

// Halfway between each two neighbouring values, a weight goes to the one whose last bit is 0.
TEST_P(Linear, SixteenBitWeightsRoundToTheNearestEven) {
  for (const auto& [type, widen, infinity] :
       {std::tuple{WeightType::float16, &float16_to_float, 0x7C00},
        {WeightType::bfloat16, &bfloat16_to_float, 0x7F80}}) {
    std::vector<float> weights{-INFINITY};
    std::vector<float> expected{-INFINITY};
    for (int bits = 0; bits + 1 < infinity; ++bits) {
      const float low = widen(bits);
      const float high = widen(bits + 1);
      const float middle = low + (high - low) / 2;
      weights.insert(weights.end(),
                     {std::nextafter(middle, low), -middle, std::nextafter(middle, high)});
      expected.insert(expected.end(), {low, bits % 2 == 0 ? -low : -high, high});
    }
    const PackedWeight packed = pack(Tensor::of(weights, {std::ssize(weights), 1}), type);
    EXPECT_TRUE(copy_of(linear(Tensor::of(std::vector{1.0F}, {1, 1}), packed)) == expected)
        << name_of(type);
  }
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
