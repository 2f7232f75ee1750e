#pragma once

#if defined(__aarch64__)

#include <arm_neon.h>

#include "backends/cpu/products/kernels.h"

namespace treadle::cpu {
namespace {

struct NeonDot {
  using Floats = float32x4_t;
  using Doubles = float64x2_t;
  using Ints = int32x4_t;

  static constexpr int lanes = 4;
  static constexpr IntegerTileRows integer_tile_rows{5, 5, 5};
  static constexpr bool signed_activations = true;
  static constexpr int panels_per_tile(int rows) { return rows == 1 ? 2 : 1; }

  static Floats load_floats(const std::byte* from) {
    return vld1q_f32(reinterpret_cast<const float*>(from));
  }
  static Ints load_ints(const std::byte* from) {
    return vld1q_s32(reinterpret_cast<const int32_t*>(from));
  }
  static Floats load_float16(const std::byte* from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(reinterpret_cast<const uint16_t*>(from))));
  }
  static Floats load_bfloat16(const std::byte* from) {
    return Floats(vshll_n_u16(vld1_u16(reinterpret_cast<const uint16_t*>(from)), 16));
  }
  static void store(Floats values, float* to) { vst1q_f32(to, values); }
  static Floats splat(float value) { return vdupq_n_f32(value); }
  static Ints splat(int32_t value) { return vdupq_n_s32(value); }
  static Floats multiply_add(Floats a, Floats b, Floats sum) { return vfmaq_f32(sum, a, b); }
  static Doubles multiply_add(Doubles a, Doubles b, Doubles sum) { return vfmaq_f64(sum, a, b); }
  static Floats to_floats(Ints values) { return vcvtq_f32_s32(values); }
  static Floats high_halves(Ints words) {
    return vreinterpretq_f32_s32(vandq_s32(words, splat(-65536)));
  }
  static Ints multiply_low_halves(Ints a, Ints b) { return vmull_s16(vmovn_s32(a), vmovn_s32(b)); }
  static Ints levels_of(Ints nibbles) {
    return Ints(vqtbl1q_s8(vld1q_s8(int4_levels), uint8x16_t(nibbles)));
  }
  static Ints dot_add_halves(Ints inputs, Ints weights, Ints sums) {
    // The words' low halves and then their high ones. A tile's rows share this register.
    const uint8x16_t order{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    const auto halves = int16x8_t(vqtbl1q_s8(int8x16_t(weights), order));
    sums = vmlal_laneq_s16(sums, vget_low_s16(halves), int16x8_t(inputs), 0);
    return vmlal_high_laneq_s16(sums, halves, int16x8_t(inputs), 1);
  }
  static Ints dot_add_bytes(Ints inputs, Ints weights, Ints more_inputs, Ints more_weights,
                            Ints sums) {
    sums = vdotq_s32(sums, int8x16_t(inputs), int8x16_t(weights));
    return vdotq_s32(sums, int8x16_t(more_inputs), int8x16_t(more_weights));
  }
};

}  // namespace
}  // namespace treadle::cpu

#endif
