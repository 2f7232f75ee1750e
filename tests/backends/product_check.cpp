#include "backends/product_check.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

namespace treadle::testing {
namespace {

using namespace cpu;

struct Sizes {
  int64_t rows;
  int64_t depth;
  int64_t panels;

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

std::string check_float32(const ProductKernels& kernels, const Sizes& sizes, std::mt19937& random) {
  const auto [rows, depth, panels] = sizes;
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> inputs(rows * depth);
  for (float& value : inputs) value = uniform(random);
  std::vector<Line> packed(panels * depth);
  std::vector<double> expected(rows * sizes.columns());
  for (int64_t column = 0; column < sizes.columns(); ++column) {
    for (int64_t k = 0; k < depth; ++k) {
      const float weight = uniform(random);
      std::memcpy(packed[column / 16 * depth + k].bytes + column % 16 * 4, &weight, 4);
      for (int64_t row = 0; row < rows; ++row) {
        expected[row * sizes.columns() + column] += double{weight} * inputs[row * depth + k];
      }
    }
  }
  std::vector<float> sums(expected.size(), NAN);
  kernels.float32({.rows = rows,
                   .depth = depth,
                   .inputs = reinterpret_cast<const std::byte*>(inputs.data()),
                   .input_stride = depth * 4,
                   .panels = packed.front().bytes,
                   .panel_count = panels,
                   .panel_bytes = depth * 64,
                   .sums = sums.data(),
                   .sum_stride = sizes.columns()});
  return compare(sizes, sums, expected, 2e-5);
}

// One output's weights, in pairs that keep the format's limit.
std::vector<int> draw_weights(int64_t depth, bool extreme, std::mt19937& random) {
  constexpr int extremes[][2] = {{127, 1}, {-127, -1}, {64, 64}, {-64, -64}, {127, -127}};
  const int* chosen = extremes[random() % 5];
  std::vector<int> weights;
  while (std::ssize(weights) < depth) {
    const int first = extreme ? chosen[0] : static_cast<int>(random() % 255) - 127;
    const int second = extreme ? chosen[1] : static_cast<int>(random() % 255) - 127;
    if (std::abs(first + second) <= int8_max_pair_sum)
      weights.insert(weights.end(), {first, second});
  }
  return weights;
}

// Odd outputs have the scale -1 and the rest 1, so every result is an integer that a float holds.
void pack_int8(const std::vector<int>& weights, int64_t lane, Line* panel) {
  for (int64_t first = 0; first < std::ssize(weights); first += int8_block_inputs, panel += 33) {
    int sum = 0;
    for (int64_t k = 0; k < std::min(int8_block_inputs, std::ssize(weights) - first); ++k) {
      panel[1 + k / 4].bytes[lane * 4 + k % 4] = static_cast<std::byte>(weights[first + k]);
      sum += weights[first + k];
    }
    const uint32_t header = (lane % 2 == 1 ? 0xBF800000U : 0x3F800000U) | (sum & 0xFFFF);
    std::memcpy(panel->bytes + lane * 4, &header, 4);
  }
}

std::string check_int8(const ProductKernels& kernels, const Sizes& sizes, bool extreme,
                       std::mt19937& random) {
  const auto [rows, depth, panels] = sizes;
  const int64_t block_count = (depth + int8_block_inputs - 1) / int8_block_inputs;
  const int shift = kernels.signed_activations ? 128 : 0;
  std::vector<std::byte> bytes;
  std::vector<ActivationBlock> blocks;
  std::vector<int64_t> activations;
  std::vector<float> offsets;
  for (int64_t row = 0; row < rows; ++row) {
    offsets.push_back(static_cast<float>(row));
    for (int64_t first = 0; first < depth; first += int8_block_inputs) {
      const int zero_point = static_cast<int>(extreme ? row % 2 * 255 : random() % 256);
      const int scale = extreme ? 1 : 1 + static_cast<int>(random() % 2);
      blocks.push_back({static_cast<float>(scale), (shift - zero_point) & 0xFFFF});
      for (int64_t k = first; k < std::min(first + int8_block_inputs, depth); ++k) {
        const int level = extreme ? 255 - zero_point : static_cast<int>(random() % 256);
        bytes.push_back(static_cast<std::byte>(level - shift));
        activations.push_back(int64_t{scale} * (level - zero_point));
      }
    }
  }
  const int64_t panel_lines = depth / 4 + block_count;
  std::vector<Line> packed(panels * panel_lines);
  std::vector<double> expected(rows * sizes.columns());
  for (int64_t column = 0; column < sizes.columns(); ++column) {
    const std::vector<int> weights = draw_weights(depth, extreme, random);
    pack_int8(weights, column % 16, &packed[column / 16 * panel_lines]);
    for (int64_t row = 0; row < rows; ++row) {
      int64_t sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += weights[k] * activations[row * depth + k];
      expected[row * sizes.columns() + column] =
          static_cast<double>(row + (column % 2 == 1 ? -sum : sum));
    }
  }
  std::vector<float> sums(expected.size(), NAN);
  kernels.int8({rows, depth, bytes.data(), depth, packed.front().bytes, panels, panel_lines * 64,
                sums.data(), sizes.columns(), blocks.data(), block_count, offsets.data()});
  return compare(sizes, sums, expected, 0);
}

}  // namespace

std::string check_products(const ProductKernels& kernels) {
  std::mt19937 random(1);
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 13}) {
    for (const auto& [depth, panels] : {std::pair{4, 1}, {128, 2}, {260, 5}}) {
      for (const std::string& fault : {check_float32(kernels, {rows, depth - 1, panels}, random),
                                       check_int8(kernels, {rows, depth, panels}, false, random),
                                       check_int8(kernels, {rows, depth, panels}, true, random)}) {
        if (!fault.empty()) return fault;
      }
    }
  }
  return "";
}

}  // namespace treadle::testing
