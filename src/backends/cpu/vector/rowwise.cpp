// Norms and rotary embeddings.

#include <algorithm>
#include <cmath>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/for_rows.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/rowwise.cpp"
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

void rotate_row(const float* heads, int64_t count, int64_t size, const float* angles, int64_t half,
                float* output) {
  for (const float* head = heads; head < heads + count; head += size, output += size) {
    for (int64_t i = 0; i < half; i += lanes) {
      const Floats cosine = load(angles + i, half - i);
      const Floats sine = load(angles + half + i, half - i);
      const Floats x = load(head + i, half - i);
      const Floats y = load(head + half + i, half - i);
      store(x * cosine - y * sine, output + i, half - i);
      store(y * cosine + x * sine, output + half + i, half - i);
    }
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(norm_row);
HWY_EXPORT(rotate_row);

void CpuBackend::norm(const NormArgs& args) const {
  for_rows(args.input.rows, args.input.columns,
           [&](int64_t row) { HWY_DYNAMIC_DISPATCH(norm_row)(args, row); });
}

void CpuBackend::rotary_angles(const int32_t* positions, const float* frequencies, float magnitude,
                               OutputRows angles) const {
  const int64_t half = angles.columns / 2;
  for_rows(angles.rows, angles.columns, [&](int64_t row) {
    for (int64_t i = 0; i < half; ++i) {
      const float angle = static_cast<float>(positions[row]) * frequencies[i];
      angles[row][i] = std::cos(angle) * magnitude;
      angles[row][half + i] = std::sin(angle) * magnitude;
    }
  });
}

void CpuBackend::rotate(InputRows heads, int64_t head_size, InputRows angles,
                        OutputRows output) const {
  for_rows(heads.rows, heads.columns, [&](int64_t row) {
    HWY_DYNAMIC_DISPATCH(rotate_row)(heads[row], heads.columns, head_size, angles[row],
                                     angles.columns / 2, output[row]);
  });
}

}  // namespace treadle::cpu
#endif
