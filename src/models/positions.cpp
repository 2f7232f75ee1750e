#include "models/positions.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace treadle {
namespace {

// Near distances have a bucket each; the rest share buckets that widen up to `reach`.
int64_t bucket_of(int64_t distance, int64_t buckets, int64_t reach) {
  const int64_t exact = buckets / 2;
  if (distance < exact) return distance;
  const float part = std::log(static_cast<float>(distance) / static_cast<float>(exact)) /
                     static_cast<float>(std::log(static_cast<double>(reach) / exact));
  return std::min(exact + static_cast<int64_t>(part * static_cast<float>(buckets - exact)),
                  buckets - 1);
}

}  // namespace

Tensor sinusoids(int64_t positions, int64_t width) {
  Tensor table = Tensor::empty({positions, width});
  const int64_t sines = (width + 1) / 2;
  for (int64_t column = 0; column < width; ++column) {
    const auto wave = static_cast<double>(column % sines);
    const double period = std::pow(10000.0, 2 * wave / static_cast<double>(width));
    for (int64_t position = 0; position < positions; ++position) {
      const double angle = static_cast<double>(position) / period;
      table.data<float>()[position * width + column] =
          static_cast<float>(column < sines ? std::sin(angle) : std::cos(angle));
    }
  }
  return table;
}

// In float32 throughout, as the models were trained. An odd width ends in a column of zeros.
Tensor fairseq_sinusoids(int64_t positions, int64_t width, int64_t first) {
  Tensor table = Tensor::zeros({positions, width});
  const int64_t waves = width / 2;
  const auto step =
      static_cast<float>(std::log(10000.0) / static_cast<double>(std::max<int64_t>(waves - 1, 1)));
  std::vector<float> frequencies(waves);
  for (int64_t wave = 0; wave < waves; ++wave) {
    frequencies[wave] = std::exp(-step * static_cast<float>(wave));
  }
  for (int64_t position = 0; position < positions; ++position) {
    float* row = table.data<float>() + position * width;
    for (int64_t wave = 0; wave < waves; ++wave) {
      const float angle = static_cast<float>(first + position) * frequencies[wave];
      row[wave] = std::sin(angle);
      row[waves + wave] = std::cos(angle);
    }
  }
  return table;
}

// The heads past a power of two take the slopes that lie between the others'.
Tensor alibi_slopes(int64_t heads, float scale, double max_bias) {
  Tensor slopes = Tensor::empty({heads});
  const auto whole = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  for (int64_t head = 0; head < heads; ++head) {
    const double rank =
        head < whole ? static_cast<double>(head) + 1 : static_cast<double>(head - whole) + 0.5;
    slopes.data<float>()[head] =
        scale * static_cast<float>(std::exp2(-max_bias * rank / static_cast<double>(whole)));
  }
  return slopes;
}

int64_t most_bucket_reach(int64_t heads) {
  constexpr int64_t over_all_heads = int64_t{1} << 22;
  return std::min(max_bucket_reach, over_all_heads / heads);
}

Tensor spread_buckets(const Tensor& table, int64_t reach, bool two_sided) {
  const int64_t buckets = table.size(0);
  const int64_t heads = table.size(1);
  Tensor bias = Tensor::empty({heads, 2 * reach + 1});
  for (int64_t offset = -reach; offset <= reach; ++offset) {
    const int64_t bucket =
        two_sided ? (offset > 0 ? buckets / 2 : 0) + bucket_of(std::abs(offset), buckets / 2, reach)
                  : bucket_of(std::max<int64_t>(-offset, 0), buckets, reach);
    for (int64_t head = 0; head < heads; ++head) {
      bias.data<float>()[head * bias.size(1) + reach + offset] =
          table.data<float>()[bucket * heads + head];
    }
  }
  return bias;
}

std::vector<int32_t> rotary_pair_order(int64_t heads, int64_t head_size, int64_t turned) {
  std::vector<int32_t> order(heads * head_size);
  const int64_t half = turned / 2;
  for (int64_t index = 0; index < std::ssize(order); ++index) {
    const int64_t place = index % head_size;
    const int64_t stored = place < turned ? 2 * (place % half) + place / half : place;
    order[index] = static_cast<int32_t>(index - place + stored);
  }
  return order;
}

}  // namespace treadle
