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
#if HWY_MEM_OPS_MIGHT_FAULT
  float buffer[lanes];
  store(splat(filler), buffer);
  std::memcpy(buffer, from, count * sizeof(float));
  return load(buffer);
#else
  const auto wanted = hn::FirstN(floats, count);
  return hn::IfThenElse(wanted, hn::MaskedLoad(wanted, floats, from), splat(filler));
#endif
}

HWY_INLINE void store(Floats values, float* to, int64_t count) {
  if (HWY_LIKELY(count >= lanes)) return store(values, to);
#if HWY_MEM_OPS_MIGHT_FAULT
  float buffer[lanes];
  store(values, buffer);
  std::memcpy(to, buffer, count * sizeof(float));
#else
  hn::BlendedStore(values, hn::FirstN(floats, count), floats, to);
#endif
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

// Near 0 it is a Taylor series, so that small results keep their precision. NaN stays.
HWY_INLINE Floats tanh(Floats x) {
  const Floats square = x * x;
  Floats series = hn::MulAdd(splat(62.0F / 2835), square, splat(-17.0F / 315));
  series = hn::MulAdd(series, square, splat(2.0F / 15));
  series = hn::MulAdd(series, square, splat(-1.0F / 3));
  const Floats small = exp(hn::Abs(x) * splat(-2));
  const Floats far = hn::CopySign((splat(1) - small) / (splat(1) + small), x);
  return hn::IfThenElse(square > splat(0.09F), far, hn::MulAdd(series * square, x, x));
}

// x × Φ(x) = max(x, 0) − |x| × Φ(−|x|), within 3e-7. Both polynomials are minimax fits.
HWY_INLINE Floats gelu(Floats x) {
  const Floats t = hn::Min(hn::Abs(x), splat(8));
  Floats log_tail = hn::MulAdd(splat(2.70247629e-5F), t, splat(-7.15574343e-4F));  // log₂ Φ(−t)
  log_tail = hn::MulAdd(log_tail, t, splat(7.9025479e-3F));
  log_tail = hn::MulAdd(log_tail, t, splat(-0.05313343F));
  log_tail = hn::MulAdd(log_tail, t, splat(-0.458980891F));
  log_tail = hn::MulAdd(log_tail, t, splat(-1.15113302F));
  log_tail = hn::MulAdd(log_tail, t, splat(-1));
  const Floats shifter = splat(0x1.8p23F);
  const Floats shifted = log_tail + shifter;
  const Floats r = log_tail - (shifted - shifter);
  Floats power = hn::MulAdd(splat(1.32647423e-3F), r, splat(9.67151798e-3F));  // 2^r
  power = hn::MulAdd(power, r, splat(0.0555073376F));
  power = hn::MulAdd(power, r, splat(0.24022242F));
  power = hn::MulAdd(power, r, splat(0.693146978F));
  power = hn::MulAdd(power, r, splat(1));
  const Ints tail = hn::BitCast(ints, power) + hn::ShiftLeft<23>(hn::BitCast(ints, shifted));
  return hn::NegMulAdd(t, hn::BitCast(floats, tail), hn::IfThenZeroElse(x < splat(0), x));
}

}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
