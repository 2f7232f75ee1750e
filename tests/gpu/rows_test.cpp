// The GPU's kernels over rows, against float64, and against the CPU where values aren't finite.

#include <numeric>

#include "gpu/strided_rows.h"

namespace treadle::testing {
namespace {

struct Size {
  int64_t rows;
  int64_t columns;
  int64_t margin;
};

// Teams of one lane, of part of a warp, of a warp and of a block, with rows that fit registers and
// rows that don't, aligned and not, and more rows than the emulator has blocks.
std::vector<Size> team_sizes() {
  std::vector<Size> sizes{{0, 8, 0},   {300, 1, 1},   {70, 8, 4},   {9, 23, 0},   {11, 100, 4},
                          {5, 256, 0}, {2, 256, 1},   {2, 768, 4},  {1, 2048, 0}, {1, 4099, 0},
                          {3, 0, 4},   {300, 131, 0}, {1, 20004, 4}};
  if (on_hardware()) sizes.insert(sizes.end(), {{3, 128000, 0}, {5000, 768, 0}, {100000, 3, 0}});
  return sizes;
}

std::vector<double> normed(const std::vector<float>& values, int64_t columns, NormKind kind,
                           const std::vector<float>& gain, const std::vector<float>& bias) {
  std::vector<double> result;
  for (auto row = values.begin(); row != values.end(); row += columns) {
    const auto count = static_cast<double>(columns);
    const double mean =
        kind == NormKind::layer ? std::accumulate(row, row + columns, 0.0) / count : 0;
    double squares = 0;
    for (int64_t i = 0; i < columns; ++i) squares += (row[i] - mean) * (row[i] - mean);
    const double divisor = kind == NormKind::unit_length ? std::max(std::sqrt(squares), 0.25)
                                                         : std::sqrt(squares / count + 0.25);
    for (int64_t i = 0; i < columns; ++i) {
      result.push_back((row[i] - mean) / divisor * (gain.empty() ? 1 : gain[i]) +
                       (bias.empty() ? 0 : bias[i]));
    }
  }
  return result;
}

TEST(GpuRows, NormsRowsOfAnyWidth) {
  for (const auto [rows, columns, margin] : team_sizes()) {
    const std::vector<float> values = gaussian_values(rows * columns, 1);
    const StridedRows input(rows, columns, margin, values);
    for (const NormKind kind : {NormKind::layer, NormKind::rms, NormKind::unit_length}) {
      const auto gain = gaussian_values(kind == NormKind::unit_length ? 0 : columns, 2);
      const auto bias = gaussian_values(kind == NormKind::layer ? columns : 0, 3);
      const StridedRows output(rows, columns, margin);
      const StridedRows gain_row(gain.empty() ? 0 : 1, columns, 0, gain);
      const StridedRows bias_row(bias.empty() ? 0 : 1, columns, 0, bias);
      gpu_backend().norm({kind, input.input(), gain_row.input().data, bias_row.input().data, 0.25F,
                          output.output()});
      EXPECT_TRUE(output.holds(normed(values, columns, kind, gain, bias), 4e-6));
    }
  }
}

TEST(GpuRows, NormsAroundALargeMeanWithAnUnalignedGain) {
  std::vector<float> values = gaussian_values(64, 1);
  for (float& value : values) value += 1000;
  const std::vector<float> gain = gaussian_values(64, 2);
  const StridedRows gain_row(1, 64, 1, gain);
  const StridedRows rows(1, 64, 0, values);
  gpu_backend().norm(
      {NormKind::layer, rows.input(), gain_row.input().data, nullptr, 0.25F, rows.output()});
  EXPECT_TRUE(rows.holds(normed(values, 64, NormKind::layer, gain, {}), 3e-4));
}

TEST(GpuRows, TakesTheSoftmaxOfRowsOfAnyWidth) {
  for (const auto [rows, columns, margin] : team_sizes()) {
    std::vector<float> values = gaussian_values(rows * columns, 1, 3);
    for (float& value : values) value -= 200;
    std::vector<double> logarithms;
    std::vector<double> probabilities;
    for (auto row = values.begin(); row != values.end(); row += columns) {
      double total = 0;
      for (int64_t i = 0; i < columns; ++i) total += std::exp(double{row[i]});
      for (int64_t i = 0; i < columns; ++i)
        probabilities.push_back(std::exp(logarithms.emplace_back(row[i] - std::log(total))));
    }
    const StridedRows input(rows, columns, margin, values);
    for (const bool logarithm : {false, true}) {
      const StridedRows output(rows, columns, margin);
      gpu_backend().softmax(input.input(), logarithm, output.output());
      EXPECT_TRUE(output.holds(logarithm ? logarithms : probabilities, 2e-6));
    }
  }
}

// `run(backend, input, output)` has the same result on both devices.
template <class Run>
void expect_as_on_the_cpu(const std::vector<float>& values, int64_t columns, int64_t output_rows,
                          const Run& run) {
  const int64_t rows = std::ssize(values) / columns;
  std::vector<float> expected(output_rows * columns);
  run(backend_for(Device{}), InputRows{values.data(), rows, columns, columns},
      OutputRows{expected.data(), output_rows, columns, columns});
  const StridedRows input(rows, columns, 4, values);
  const StridedRows output(output_rows, columns, 4);
  run(gpu_backend(), input.input(), output.output());
  EXPECT_TRUE(output.holds({expected.begin(), expected.end()}, 2e-6));
}

TEST(GpuRows, TreatsInfinitiesAndNansAsTheCpuDoes) {
  for (const int64_t columns : {3, 600}) {
    std::vector<float> values = gaussian_values(7 * columns, 1);
    values[0] = NAN;
    values[columns + 1] = INFINITY;
    values[2 * columns + 2] = -INFINITY;
    std::fill_n(&values[3 * columns], columns, -INFINITY);
    std::fill_n(&values[4 * columns], columns, 0.0F);
    std::fill_n(&values[5 * columns], columns - 1, -INFINITY);
    values[7 * columns - 1] = NAN;
    for (const bool logarithm : {false, true}) {
      expect_as_on_the_cpu(values, columns, 7, [&](auto& backend, auto input, auto output) {
        backend.softmax(input, logarithm, output);
      });
    }
    for (const NormKind kind : {NormKind::layer, NormKind::rms, NormKind::unit_length}) {
      expect_as_on_the_cpu(values, columns, 7, [&](auto& backend, auto input, auto output) {
        backend.norm({.kind = kind, .input = input, .epsilon = 1e-6F, .output = output});
      });
    }
    for (const Pooling pooling : {Pooling::max, Pooling::mean, Pooling::last}) {
      expect_as_on_the_cpu(values, columns, 2, [&](auto& backend, auto input, auto output) {
        backend.pool(input, std::vector<int64_t>{3, 4}, pooling, output);
      });
    }
  }
}

double pooled(const std::vector<double>& column, Pooling pooling) {
  if (pooling == Pooling::first) return column.front();
  if (pooling == Pooling::last) return column.back();
  if (pooling == Pooling::max) return std::ranges::max(column);
  double sum = 0;
  double total = 0;
  for (size_t row = 0; row < column.size(); ++row) {
    const double weight = pooling == Pooling::weighted_mean ? static_cast<double>(row + 1) : 1;
    sum += weight * column[row];
    total += weight;
  }
  return sum / (pooling == Pooling::mean_sqrt_length ? std::sqrt(total) : total);
}

TEST(GpuRows, PoolsRunsOfRows) {
  using enum Pooling;
  const std::vector<int64_t> lengths{1, 90, 5};
  for (const int64_t columns : {19, 72, 1401}) {
    const std::vector<float> values = gaussian_values(96 * columns, 1);
    const StridedRows input(96, columns, 4, values);
    for (const Pooling pooling : {first, last, mean, mean_sqrt_length, weighted_mean, max}) {
      std::vector<double> expected;
      const float* run = values.data();
      for (const int64_t length : lengths) {
        for (int64_t i = 0; i < columns; ++i) {
          std::vector<double> column(length);
          for (int64_t row = 0; row < length; ++row) column[row] = run[row * columns + i];
          expected.push_back(pooled(column, pooling));
        }
        run += length * columns;
      }
      const StridedRows output(3, columns, 4);
      gpu_backend().pool(input.input(), lengths, pooling, output.output());
      EXPECT_TRUE(output.holds(expected, 2e-6));
    }
  }
}

TEST(GpuRows, TakesRowsOrZeros) {
  const std::vector<int32_t> indices{4, -1, 0, 4, 2};
  for (const int64_t columns : {7, 260, 14001}) {
    const std::vector<float> values = gaussian_values(5 * columns, 1);
    std::vector<double> expected;
    for (const int32_t index : indices) {
      for (int64_t i = 0; i < columns; ++i)
        expected.push_back(index < 0 ? 0 : values[index * columns + i]);
    }
    const StridedRows input(5, columns, 4, values);
    const StridedRows output(5, columns, 8);
    gpu_backend().take_rows(input.input(), indices.data(), output.output());
    gpu_backend().take_rows(input.input(), nullptr, {nullptr, 0, columns, columns});
    EXPECT_TRUE(output.holds(expected, 0));
  }
}

TEST(GpuRows, TurnsHeadsInPlaceByTheAnglesOfTheirPositions) {
  const std::vector<int32_t> positions{0, 1, 77, 131071};
  for (const auto& [half, size] :
       {std::pair<int64_t, int64_t>{1, 2}, {6, 12}, {32, 64}, {8, 80}, {4, 10}}) {
    const int64_t columns = 5 * size;
    const std::vector<float> frequencies = gaussian_values(half, 1);
    const std::vector<float> values = gaussian_values(4 * columns, 2);
    std::vector<double> expected;
    for (int64_t index = 0; index < 4 * columns; ++index) {
      const int64_t i = index % size;
      const double angle = static_cast<float>(positions[index / columns]) * frequencies[i % half];
      const double other = i < half ? -values[index + half] : values[index - half];
      const double turned = 1.25 * (values[index] * std::cos(angle) + other * std::sin(angle));
      expected.push_back(i < 2 * half ? turned : values[index]);
    }
    const StridedRows frequency_row(1, half, 0, frequencies);
    const StridedRows angles(4, 2 * half, 4);
    const StridedRows heads(4, columns, 4, values);
    gpu_backend().rotary_angles(positions.data(), frequency_row.input().data, 1.25F,
                                angles.output());
    gpu_backend().rotate(heads.input(), size, angles.input(), heads.output());
    EXPECT_TRUE(heads.holds(expected, 2e-6));
  }
}

}  // namespace
}  // namespace treadle::testing
