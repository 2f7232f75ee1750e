// Rotary embeddings.

#include <cmath>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/for_rows.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/rotary.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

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

HWY_EXPORT(rotate_row);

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
