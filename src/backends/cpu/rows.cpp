// Kernels that pool or gather rows, and are a negligible part of any model's time.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/for_rows.h"

namespace treadle::cpu {
namespace {

void pool_rows(InputRows input, Pooling pooling, std::span<float> output) {
  std::copy_n(input[pooling == Pooling::last ? input.rows - 1 : 0], input.columns, output.begin());
  if (pooling == Pooling::first || pooling == Pooling::last) return;
  double total_weight = 1;
  for (int64_t row = 1; row < input.rows; ++row) {
    const float weight = pooling == Pooling::weighted_mean ? static_cast<float>(row + 1) : 1;
    total_weight += weight;
    for (int64_t i = 0; i < input.columns; ++i) {
      output[i] = pooling == Pooling::max ? std::max(output[i], input[row][i])
                                          : output[i] + weight * input[row][i];
    }
  }
  if (pooling == Pooling::max) return;
  if (pooling == Pooling::mean_sqrt_length) total_weight = std::sqrt(total_weight);
  for (float& value : output) value /= static_cast<float>(total_weight);
}

}  // namespace

void CpuBackend::pool(InputRows input, std::span<const int64_t> lengths, Pooling pooling,
                      OutputRows output) const {
  std::vector<int64_t> starts(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), int64_t{0});
  parallel_for(output.rows, [&](int64_t index) {
    pool_rows({input[starts[index]], lengths[index], input.columns, input.stride}, pooling,
              std::span(output[index], output.columns));
  });
}

void CpuBackend::take_rows(InputRows input, const int32_t* indices, OutputRows output) const {
  for_rows(output.rows, output.columns, [&](int64_t row) {
    if (indices[row] < 0) {
      std::fill_n(output[row], output.columns, 0.0F);
    } else {
      std::copy_n(input[indices[row]], output.columns, output[row]);
    }
  });
}

}  // namespace treadle::cpu
