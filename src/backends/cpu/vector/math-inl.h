// Vector helpers, compiled once for each Highway target: hence the toggling include guard.

#if defined(TREADLE_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TREADLE_VECTOR_MATH_INL_H
#undef TREADLE_VECTOR_MATH_INL_H
#else
#define TREADLE_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, 16>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;

inline constexpr FloatTag floats;
inline constexpr IntTag ints;
inline constexpr int64_t lanes = hn::MaxLanes(floats);
inline constexpr float infinity = std::numeric_limits<float>::infinity();

HWY_INLINE Floats splat(float value) {
  return hn::Set(floats, value);
}

HWY_INLINE Floats load(const float* from) {
  return hn::LoadU(floats, from);
}

HWY_INLINE void store(Floats values, float* to) {
  hn::StoreU(values, floats, to);
}

// These two touch at most `count` elements, so a row's tail gets the same arithmetic as the rest.
HWY_INLINE Floats load(const float* from, int64_t count, float filler = 0) {
  if (HWY_LIKELY(count >= lanes)) return load(from);
  float buffer[lanes];
  store(splat(filler), buffer);
  std::memcpy(buffer, from, count * sizeof(float));
  return load(buffer);
}

HWY_INLINE void store(Floats values, float* to, int64_t count) {
  if (HWY_LIKELY(count >= lanes)) return store(values, to);
  float buffer[lanes];
  store(values, buffer);
  std::memcpy(to, buffer, count * sizeof(float));
}

HWY_INLINE float sum_of(Floats values) {
  return hn::GetLane(hn::SumOfLanes(floats, values));
}

HWY_INLINE float max_of(Floats values) {
  return hn::GetLane(hn::MaxOfLanes(floats, values));
}

// For x up to 88. The relative error is below 3e-7, exp(0) is exactly 1, and the result is 0 below
// -80, which keeps subnormal numbers out of later products.
HWY_INLINE Floats exp(Floats x) {
  // Adding this leaves round(x / ln 2) plus a float's exponent bias in the lowest bits.
  const Floats shifter = splat(0x1.8p23F + 127);
  const Floats shifted = hn::MulAdd(x, splat(1.44269504F), shifter);
  const Floats n = shifted - shifter;
  const Floats r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  Floats series = hn::MulAdd(splat(0.00829022941F), r,
                             splat(0.041898391F));  // a minimax fit for |r| ≤ ln 2 / 2
  series = hn::MulAdd(series, r, splat(0.166676401F));
  series = hn::MulAdd(series, r, splat(0.499991461F));
  series = hn::MulAdd(series, r, splat(0.999999705F));
  series = hn::MulAdd(series, r, splat(1));
  const Floats power = hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(ints, shifted)));
  return hn::IfThenZeroElse(x < splat(-80), series * power);
}

// x × sigmoid(gate)
HWY_INLINE Floats times_sigmoid(Floats x, Floats gate) {
  const Floats ratio = x / (splat(1) + exp(hn::Min(hn::Neg(gate), splat(80))));
  return hn::IfThenZeroElse(gate < splat(-80), ratio);
}

// x × Φ(x), with the normal tail from Abramowitz and Stegun's formula 26.2.17 (error below 1e-7).
HWY_INLINE Floats gelu(Floats x) {
  const Floats t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1));
  Floats series = hn::MulAdd(splat(1.330274429F), t, splat(-1.821255978F));
  series = hn::MulAdd(series, t, splat(1.781477937F));
  series = hn::MulAdd(series, t, splat(-0.356563782F));
  series = hn::MulAdd(series, t, splat(0.319381530F));
  const Floats tail = series * (t * splat(0.39894228F)) * exp(x * x * splat(-0.5F));
  return x * hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
