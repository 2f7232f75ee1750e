#include "backends/product_check.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "core/float16.h"

namespace treadle::testing {
namespace {

using namespace cpu;

struct Sizes {
  int64_t rows;
  int64_t depth;
  int64_t panels;
  int64_t prefetch_step;  // small and large ones take different loops

  int64_t columns() const { return panels * panel_width; }
};

struct alignas(64) Line {
  std::byte bytes[64];
};

std::string compare(const Sizes& sizes, const std::vector<float>& actual,
                    const std::vector<double>& expected, double tolerance) {
  for (size_t index = 0; index < expected.size(); ++index) {
    if (std::abs(actual[index] - expected[index]) <= tolerance) continue;
    return std::to_string(sizes.rows) + " rows, depth " + std::to_string(sizes.depth) + ": sum " +
           std::to_string(index) + " is " + std::to_string(actual[index]) + ", not " +
           std::to_string(expected[index]);
  }
  return "";
}

// The weights are multiples of 1/128, which every format holds exactly.
std::string check_floats(const ProductKernel& kernel, uint16_t (*narrow)(float), const Sizes& sizes,
                         std::mt19937& random) {
  const auto [rows, depth, panels, prefetch_step] = sizes;
  const int64_t bytes = narrow != nullptr ? 2 : 4;
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> inputs(rows * depth);
  for (float& value : inputs) value = uniform(random);
  std::vector<Line> lines(panels * depth);
  auto* packed = reinterpret_cast<std::byte*>(lines.data());
  std::vector<double> expected(rows * sizes.columns());
  for (int64_t column = 0; column < sizes.columns(); ++column) {
    for (int64_t k = 0; k < depth; ++k) {
      const float weight = std::round(uniform(random) * 128) / 128;
      const uint32_t bits = narrow != nullptr ? narrow(weight) : std::bit_cast<uint32_t>(weight);
      std::memcpy(packed + ((column / 16 * depth + k) * 16 + column % 16) * bytes, &bits, bytes);
      for (int64_t row = 0; row < rows; ++row) {
        expected[row * sizes.columns() + column] += double{weight} * inputs[row * depth + k];
      }
    }
  }
  std::vector<float> sums(expected.size(), NAN);
  kernel.multiply({rows, depth, reinterpret_cast<const std::byte*>(inputs.data()), depth * 4,
                   packed, panels, depth * 16 * bytes, sums.data(), sizes.columns(), nullptr, 0,
                   nullptr, 0, prefetch_step});
  return compare(sizes, sums, expected, 2e-5);
}

// Operands of one integer format, packed here from its description alone.
class IntegerCheck {
 public:
  IntegerCheck(int bits, bool signed_bytes, const Sizes& sizes, bool extreme, std::mt19937& random)
      : bits_(bits),
        shift_(bits != 16 && signed_bytes ? 128 : 0),
        block_(bits == 4 ? int4_format.block_inputs : 128),
        block_count_((sizes.depth + block_ - 1) / block_),
        panel_lines_(block_count_ + sizes.depth * bits / 32),
        sizes_(sizes),
        extreme_(extreme),
        random_(random) {}

  std::string run(const ProductKernel& kernel) {
    const auto [rows, depth, panels, prefetch_step] = sizes_;
    std::vector<float> offsets;
    for (int64_t row = 0; row < rows; ++row) {
      offsets.push_back(static_cast<float>(row));
      draw_row(row);
    }
    std::vector<Line> packed(panels * panel_lines_);
    std::vector<double> expected(rows * sizes_.columns());
    for (int64_t column = 0; column < sizes_.columns(); ++column) {
      const std::vector<int> weights = draw_weights();
      pack(weights, column % 16, &packed[column / 16 * panel_lines_]);
      for (int64_t row = 0; row < rows; ++row) {
        expected[row * sizes_.columns() + column] = total(row, weights, column % 2 == 1 ? -1 : 1);
      }
    }
    std::vector<float> sums(expected.size(), NAN);
    const auto multiply = [&](int64_t first, int64_t count) {
      const int64_t stride = std::ssize(bytes_) / sizes_.rows;
      kernel.multiply({count, sizes_.depth, &bytes_[first * stride], stride, packed.front().bytes,
                       sizes_.panels, panel_lines_ * 64, &sums[first * sizes_.columns()],
                       sizes_.columns(), &blocks_[first * block_count_], block_count_,
                       &offsets[first], 0, sizes_.prefetch_step});
    };
    multiply(0, rows);
    std::string fault = compare(sizes_, sums, expected, 0);
    if (!fault.empty() || extreme_) return fault;

    draw_inexact_scales(packed);
    for (int64_t row = 0; row < rows; ++row) multiply(row, 1);
    expected.assign(sums.begin(), sums.end());
    multiply(0, rows);
    fault = compare(sizes_, sums, expected, 0);
    return fault.empty() ? fault : fault + " as for the row alone";
  }

 private:
  // With these, any change to the order of the floating-point operations changes the result.
  void draw_inexact_scales(std::vector<Line>& packed) {
    for (ActivationBlock& block : blocks_) block.scale /= static_cast<float>(between(3, 999));
    for (int64_t line = 0; line < std::ssize(packed); ++line) {
      if (line % panel_lines_ % (1 + block_ * bits_ / 32) != 0) continue;
      for (int lane = 0; lane < 16; ++lane) {
        packed[line].bytes[lane * 4 + 2] = static_cast<std::byte>(between(0, 255));
      }
    }
  }

  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  void draw_row(int64_t row) {
    const int low = bits_ == 16 ? -int16_max_level : 0;
    const int high = bits_ == 16 ? int16_max_level : 255;
    for (int64_t first = 0; first < sizes_.depth; first += block_) {
      const auto draw = [&](bool top) {
        return extreme_ ? (top ? high : low) : between(low, high);
      };
      const int zero_point = bits_ == 16 ? 0 : draw(row % 2 == 1);
      blocks_.push_back({static_cast<float>(between(1, 2)), (shift_ - zero_point) & 0xFFFF});
      for (int64_t k = first; k < std::min(first + block_, sizes_.depth); ++k) {
        const int level = draw(row % 2 == 0);
        bytes_.push_back(static_cast<std::byte>(level - shift_));
        if (bits_ == 16) bytes_.push_back(static_cast<std::byte>(level >> 8));
        activations_.push_back(level - zero_point);
      }
    }
  }

  std::array<int, 4> draw_quad(int sign, int pattern) {
    constexpr std::array<std::array<int, 4>, 4> extremes{
        {{127, 1, 0, 0}, {32, 32, 32, 32}, {0, 0, 64, 64}, {127, -127, 1, -1}}};
    std::array<int, 4> quad = extremes[pattern];
    for (int& weight : quad) {
      if (bits_ == 4) weight = int4_levels[extreme_ ? (sign + 1) / 2 * 15 : between(0, 15)];
      if (bits_ == 8) weight = extreme_ ? sign * weight : between(-127, 127);
      if (bits_ == 16) weight = extreme_ ? sign * 4095 : between(-4095, 4095);
    }
    int sum = 0;
    int magnitudes = 0;
    for (const int weight : quad) {
      sum += weight;
      magnitudes += std::abs(weight);
    }
    const bool allowed = bits_ == 16 || magnitudes + std::abs(sum) <= 2 * int8_max_quad_sum;
    return allowed ? quad : draw_quad(sign, pattern);
  }

  // One output's weights.
  std::vector<int> draw_weights() {
    const int sign = between(0, 1) * 2 - 1;
    const int pattern = between(0, 3);
    std::vector<int> weights;
    while (std::ssize(weights) < sizes_.depth) {
      const std::array<int, 4> a = draw_quad(sign, pattern);
      const std::array<int, 4> b = draw_quad(sign, pattern);
      weights.insert(weights.end(), {a[0], a[1], b[0], b[1], a[2], a[3], b[2], b[3]});
    }
    return weights;
  }

  // Odd outputs have the scale -1 and the rest 1.
  void pack(const std::vector<int>& weights, int64_t lane, Line* panel) const {
    for (int64_t first = 0; first < sizes_.depth; first += block_) {
      Line* block = panel + first / block_ * (1 + block_ * bits_ / 32);
      int sum = 0;
      for (int64_t k = 0; k < std::min(block_, sizes_.depth - first); ++k) {
        const int weight = weights[first + k];
        std::byte* word = block[1 + k * bits_ / 32].bytes + lane * 4;
        if (bits_ == 4) {
          const auto code = std::ranges::find(int4_levels, weight) - int4_levels;
          word[k % 4] |= static_cast<std::byte>(code << (k & 4));
        } else {
          std::memcpy(word + k * bits_ / 8 % 4, &weight, bits_ / 8);
        }
        sum += weight;
      }
      const uint32_t header = (lane % 2 == 1 ? 0xBF800000U : 0x3F800000U) | (sum & 0xFFFF);
      std::memcpy(block->bytes + lane * 4, &header, 4);
    }
  }

  // Each block's exact sum, times a power of two, added up in float32.
  float total(int64_t row, const std::vector<int>& weights, float sign) const {
    auto result = static_cast<float>(row);
    for (int64_t block = 0; block < block_count_; ++block) {
      int64_t sum = 0;
      for (int64_t k = block * block_; k < std::min((block + 1) * block_, sizes_.depth); ++k) {
        sum += weights[k] * activations_[row * sizes_.depth + k];
      }
      result += static_cast<float>(sum) * sign * blocks_[row * block_count_ + block].scale;
    }
    return result;
  }

  int bits_;
  int shift_;
  int64_t block_;
  int64_t block_count_;
  int64_t panel_lines_;
  Sizes sizes_;
  bool extreme_;
  std::mt19937& random_;
  std::vector<std::byte> bytes_;
  std::vector<ActivationBlock> blocks_;
  std::vector<int64_t> activations_;
};

std::string check_every_type(const ProductKernels& kernels, const Sizes& sizes,
                             std::mt19937& random) {
  const Sizes odd{sizes.rows, sizes.depth - 1, sizes.panels, sizes.prefetch_step};
  std::vector<std::pair<std::string, std::string>> faults{
      {"float32", check_floats(kernels.float32, nullptr, odd, random)},
      {"float16", check_floats(kernels.float16, float_to_float16, odd, random)},
      {"bfloat16", check_floats(kernels.bfloat16, float_to_bfloat16, odd, random)}};
  for (const auto& [bits, kernel] :
       {std::pair{16, kernels.int16}, {8, kernels.int8}, {4, kernels.int4}}) {
    for (const bool extreme : {false, true}) {
      faults.emplace_back(
          "int" + std::to_string(bits),
          IntegerCheck(bits, kernels.signed_activations, sizes, extreme, random).run(kernel));
    }
  }
  for (auto& [type, fault] : faults) {
    if (!fault.empty()) return type.append(", ").append(fault);
  }
  return "";
}

}  // namespace

std::string check_products(const ProductKernels& kernels) {
  // For AMX: no whole block, a single one, rows left over, and an odd number of pieces.
  std::vector<Sizes> cases{{17, 24, 1}, {16, 32, 1}, {16, 128, 1}, {35, 376, 3}, {48, 136, 1}};
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 13}) {
    cases.insert(cases.end(), {{rows, 8, 1}, {rows, 128, 2}, {rows, 264, 5}});
  }
  std::mt19937 random(1);
  for (Sizes sizes : cases) {
    sizes.prefetch_step = sizes.panels == 2 ? 64 : 1;
    std::string fault = check_every_type(kernels, sizes, random);
    if (!fault.empty()) return fault;
  }
  return "";
}

}  // namespace treadle::testing
