#include "backends/cpu/vector/softmax.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/for_rows.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/softmax.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t chunk = 512;

float row_maximum(const float* values, int64_t count) {
  Floats first = splat(-infinity);
  Floats second = first;
  int64_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    first = hn::Max(first, load(values + i));
    second = hn::Max(second, load(values + i + lanes));
  }
  for (; i < count; i += lanes) first = hn::Max(first, load(values + i, count - i, -infinity));
  return max_of(hn::Max(first, second));
}

// Sums exp((value − shift) × factor), in chunks so that small terms aren't lost in a long row.
// `output` may be null.
float sum_exponentials(const float* values, int64_t count, float shift, float factor,
                       float* output) {
  double total = 0;
  for (int64_t first = 0; first < count; first += chunk) {
    const int64_t end = std::min(first + chunk, count);
    Floats sum = splat(0);
    for (int64_t i = first; i < end; i += lanes) {
      const Floats term =
          exp((load(values + i, end - i, -infinity) - splat(shift)) * splat(factor));
      if (output != nullptr) store(term, output + i, end - i);
      sum = sum + term;
    }
    total += sum_of(sum);
  }
  return static_cast<float>(total);
}

// Goes over the row once, so that reading it overlaps with the exponentials.
Normalizer normalize(const float* values, int64_t count) {
  float shift = std::numeric_limits<float>::lowest();
  double total = 0;
  for (int64_t first = 0; first < count; first += chunk) {
    const int64_t size = std::min(chunk, count - first);
    if (const float highest = row_maximum(values + first, size); highest > shift) {
      if (total > 0) total *= std::exp(double{shift} - highest);
      shift = highest;
    }
    Floats sum = splat(0);
    for (int64_t i = first; i < first + size; i += lanes) {
      __builtin_prefetch(values + i + chunk);
      sum = sum + exp(load(values + i, count - i, -infinity) - splat(shift));
    }
    total += sum_of(sum);
  }
  return {shift, std::log(static_cast<float>(total))};
}

void softmax_row(const float* input, int64_t count, bool logarithm, float* output) {
  const float shift = row_maximum(input, count);
  const float sum = sum_exponentials(input, count, shift, 1, logarithm ? nullptr : output);
  const Floats log_sum = splat(std::log(sum));
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats value = logarithm ? (load(input + i, count - i) - splat(shift)) - log_sum
                                   : load(output + i, count - i) * splat(1 / sum);
    store(value, output + i, count - i);
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(row_maximum);
HWY_EXPORT(sum_exponentials);
HWY_EXPORT(normalize);
HWY_EXPORT(softmax_row);

float maximum(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(row_maximum)(values.data(), std::ssize(values));
}

Normalizer normalizer(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(normalize)(values.data(), std::ssize(values));
}

float exponentiate(std::span<const float> values, float temperature, std::span<float> output) {
  const float factor = std::min(1 / temperature, std::numeric_limits<float>::max());
  return HWY_DYNAMIC_DISPATCH(sum_exponentials)(values.data(), std::ssize(values), maximum(values),
                                                factor, output.data());
}

void CpuBackend::softmax(InputRows input, bool logarithm, OutputRows output) const {
  for_rows(input.rows, input.columns, [&](int64_t row) {
    HWY_DYNAMIC_DISPATCH(softmax_row)(input[row], input.columns, logarithm, output[row]);
  });
}

}  // namespace treadle::cpu
#endif
