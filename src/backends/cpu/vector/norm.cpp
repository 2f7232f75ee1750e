// Layer, RMS and unit-length norms. Their gradients are in normalization.cpp.

#include <algorithm>
#include <cmath>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/for_rows.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/norm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

float mean_of(const float* values, int64_t count) {
  Floats sum = splat(0);
  for (int64_t i = 0; i < count; i += lanes) sum = sum + load(values + i, count - i);
  return sum_of(sum) / static_cast<float>(count);
}

void norm_row(const NormArgs& args, int64_t row) {
  const float* input = args.input[row];
  const float* gain = args.gain;
  const float* bias = args.bias;
  const int64_t count = args.input.columns;
  const float mean = args.kind == NormKind::layer ? mean_of(input, count) : 0;
  Floats squares = splat(0);
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats centered = load(input + i, count - i, mean) - splat(mean);
    squares = hn::MulAdd(centered, centered, squares);
  }
  const float total = sum_of(squares);
  const float divisor = args.kind == NormKind::unit_length
                            ? std::max(std::sqrt(total), args.epsilon)
                            : std::sqrt(total / static_cast<float>(count) + args.epsilon);
  const Floats factor = splat(1 / divisor);
  float* output = args.output[row];
  for (int64_t i = 0; i < count; i += lanes) {
    Floats value = (load(input + i, count - i) - splat(mean)) * factor;
    if (gain != nullptr) value = value * load(gain + i, count - i);
    if (bias != nullptr) value = value + load(bias + i, count - i);
    store(value, output + i, count - i);
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(norm_row);

void CpuBackend::norm(const NormArgs& args) const {
  for_rows(args.input.rows, args.input.columns,
           [&](int64_t row) { HWY_DYNAMIC_DISPATCH(norm_row)(args, row); });
}

}  // namespace treadle::cpu
#endif
