#include "tasks/speech/whisper/alignment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "core/errors.h"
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
  const size_t positions = weights[0].size();
  std::vector<double> means(positions);
  std::vector<double> scales(positions);
  for (const std::vector<float>& row : weights) {
    for (size_t position = 0; position < positions; ++position) means[position] += row[position];
  }
  for (double& mean : means) mean /= tokens;
  for (const std::vector<float>& row : weights) {
    for (size_t position = 0; position < positions; ++position) {
      const double deviation = row[position] - means[position];
      scales[position] += deviation * deviation;
    }
  }
  for (double& scale : scales) scale = scale > 0 ? 1 / std::sqrt(scale / tokens) : 0;
  for (std::vector<float>& row : weights) {
    for (size_t position = 0; position < positions; ++position) {
      row[position] = static_cast<float>((row[position] - means[position]) * scales[position]);
    }
  }
}

// Adds the median of the `width` values around each position, mirrored at the ends. They are sorted
// for many positions side by side, by exchanges that need no branch.
void add_medians(const std::vector<float>& row, int width, std::vector<float>& sums) {
  constexpr int64_t lanes = 32;
  using Lanes = std::array<float, lanes>;
  const int64_t last = std::ssize(row) - 1;
  std::vector<float> padded(row.size() + width + lanes);
  for (int64_t place = 0; place < std::ssize(padded); ++place) {
    padded[place] = row[std::max<int64_t>(last - std::abs(last - std::abs(place - width / 2)), 0)];
  }
  std::vector<Lanes> near(width);
  for (int64_t first = 0; first <= last; first += lanes) {
    for (int offset = 0; offset < width; ++offset) {
      std::copy_n(&padded[first + offset], lanes, near[offset].begin());
    }
    for (int top = width - 1; top >= width / 2; --top) {  // each pass puts the greatest at `top`
      for (int low = 0; low < top; ++low) {
        const Lanes left = near[low];
        const Lanes right = near[low + 1];
        for (int lane = 0; lane < lanes; ++lane)
          near[low][lane] = std::min(left[lane], right[lane]);
        for (int lane = 0; lane < lanes; ++lane)
          near[low + 1][lane] = std::max(left[lane], right[lane]);
      }
    }
    for (int64_t lane = 0; lane < std::min(lanes, last + 1 - first); ++lane) {
      sums[first + lane] += near[width / 2][lane];
    }
  }
}

Matrix affinities(const Tensor& scores, int64_t begin, int64_t end, int filter_width) {
  const int64_t positions = scores.size(2);
  Matrix sums(end - begin, std::vector<float>(positions));
  Matrix weights(scores.size(1));
  for (int64_t head = 0; head < scores.size(0); ++head) {
    parallel_for(std::ssize(weights), [&](int64_t token) {
      const float* row = scores.data<float>() + head * scores.stride(0) + token * scores.stride(1);
      weights[token] = softmax({row, row + positions});
    });
    standardize_over_tokens(weights);
    parallel_for(end - begin, [&](int64_t token) {
      add_medians(weights[begin + token], filter_width, sums[token]);
    });
  }
  return sums;
}

// Dynamic time warping: the path from corner to corner with the greatest sum, in steps to the next
// token, the next position or both.
AlignmentPath best_path(Matrix sums) {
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
  AlignmentPath path{{std::ssize(sums) - 1, std::ssize(sums[0]) - 1}};
  for (auto [token, position] = path.back(); token > 0 || position > 0;) {
    const float diagonal = at(token - 1, position - 1);
    const float above = at(token - 1, position);
    if (token == 0 || (position > 0 && at(token, position - 1) > std::max(diagonal, above))) {
      --position;
    } else {
      --token;
      if (diagonal > above) --position;
    }
    path.emplace_back(token, position);
  }
  std::ranges::reverse(path);
  return path;
}

}  // namespace

std::vector<int64_t> align_tokens(const Tensor& scores) {
  constexpr int filter_width = 7;
  std::vector<int64_t> starts;
  for (const auto& [token, position] : alignment_path(scores, 0, scores.size(1), filter_width)) {
    if (token == std::ssize(starts)) starts.push_back(position);
  }
  starts.resize(scores.size(1));
  return starts;
}

AlignmentPath alignment_path(const Tensor& scores, int64_t begin, int64_t end, int filter_width) {
  constexpr int widest_filter = 255;
  if (filter_width < 1 || filter_width > widest_filter) {
    fail<ArgumentError>("median_filter_width must be from 1 to {}, not {}", widest_filter,
                        filter_width);
  }
  if (scores.element_count() == 0) return {};
  return best_path(affinities(scores, begin, end, filter_width));
}

}  // namespace treadle
