#include "tasks/speech/alignment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "core/thread_pool.h"

namespace treadle {
namespace {

using Matrix = std::vector<std::vector<float>>;  // [tokens][positions]

std::vector<float> softmax(std::span<const float> scores) {
  const float peak = std::ranges::max(scores);
  std::vector<float> weights(scores.begin(), scores.end());
  float sum = 0;
  for (float& weight : weights) sum += weight = std::exp(weight - peak);
  for (float& weight : weights) weight /= sum;
  return weights;
}

// Some positions draw every token's attention. This leaves how much more than the others a token
// attends to each.
void standardize_over_tokens(Matrix& weights) {
  const auto tokens = static_cast<double>(weights.size());
  for (size_t position = 0; position < weights[0].size(); ++position) {
    double mean = 0;
    for (const std::vector<float>& row : weights) mean += row[position] / tokens;
    double variance = 0;
    for (const std::vector<float>& row : weights)
      variance += std::pow(row[position] - mean, 2) / tokens;
    const double scale = variance > 0 ? 1 / std::sqrt(variance) : 0;
    for (std::vector<float>& row : weights) {
      row[position] = static_cast<float>((row[position] - mean) * scale);
    }
  }
}

// Adds the median of the seven values around each position, mirrored at the ends.
void add_medians(const std::vector<float>& row, std::vector<float>& sums) {
  constexpr int radius = 3;
  const int64_t last = std::ssize(row) - 1;
  for (int64_t position = 0; position <= last; ++position) {
    std::array<float, 2 * radius + 1> near{};
    for (int offset = -radius; offset <= radius; ++offset) {
      const int64_t mirrored = last - std::abs(last - std::abs(position + offset));
      near[offset + radius] = row[std::max<int64_t>(mirrored, 0)];
    }
    std::ranges::nth_element(near, near.begin() + radius);
    sums[position] += near[radius];
  }
}

Matrix affinities(const Tensor& scores) {
  const int64_t tokens = scores.size(1);
  const int64_t positions = scores.size(2);
  Matrix sums(tokens, std::vector<float>(positions));
  Matrix weights(tokens);
  for (int64_t head = 0; head < scores.size(0); ++head) {
    parallel_for(tokens, [&](int64_t token) {
      const float* row = scores.data<float>() + head * scores.stride(0) + token * scores.stride(1);
      weights[token] = softmax({row, row + positions});
    });
    standardize_over_tokens(weights);
    parallel_for(tokens, [&](int64_t token) { add_medians(weights[token], sums[token]); });
  }
  return sums;
}

// Dynamic time warping: the path from corner to corner with the greatest sum, in steps to the next
// token, the next position or both.
std::vector<int64_t> best_path(Matrix sums) {
  const auto at = [&](int64_t token, int64_t position) {
    if (token >= 0 && position >= 0) return sums[token][position];
    return token == position ? 0 : -std::numeric_limits<float>::infinity();
  };
  for (int64_t token = 0; token < std::ssize(sums); ++token) {
    for (int64_t position = 0; position < std::ssize(sums[token]); ++position) {
      sums[token][position] +=
          std::max({at(token - 1, position - 1), at(token - 1, position), at(token, position - 1)});
    }
  }
  std::vector<int64_t> starts(sums.size());
  int64_t position = std::ssize(sums[0]) - 1;
  for (int64_t token = std::ssize(sums) - 1; token > 0; --token) {
    while (at(token, position - 1) >
           std::max(at(token - 1, position - 1), at(token - 1, position))) {
      --position;
    }
    starts[token] = position;
    if (at(token - 1, position - 1) > at(token - 1, position)) --position;
  }
  return starts;
}

}  // namespace

std::vector<int64_t> align_tokens(const Tensor& scores) {
  if (scores.element_count() == 0) return std::vector<int64_t>(scores.size(1));
  return best_path(affinities(scores));
}

}  // namespace treadle
