// The interpreter's steps on float32 lanes.

#include <cmath>
#include <limits>

#include "backends/cpu/programs/step.h"
#include "backends/cpu/vector/targets.h"
#include "core/float16.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/programs/vector_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::programs::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, granule>;
using Floats = hn::Vec<FloatTag>;
using Mask = hn::Mask<FloatTag>;

constexpr FloatTag floats;
constexpr hn::RebindToSigned<FloatTag> ints;
constexpr hn::RebindToUnsigned<FloatTag> words;
constexpr int64_t lanes = hn::MaxLanes(floats);

// clang-format off
HWY_INLINE auto as_words(Floats x) { return hn::BitCast(words, x); }
HWY_INLINE Floats splat(float value) { return hn::Set(floats, value); }
HWY_INLINE Floats pattern(uint32_t bits) { return hn::BitCast(floats, hn::Set(words, bits)); }
HWY_INLINE Floats multiply_add(Floats x, Floats y, Floats z) { return hn::MulAdd(x, y, z); }
HWY_INLINE Floats bits_and(Floats x, Floats y) { return hn::And(x, y); }
HWY_INLINE Floats bits_or(Floats x, Floats y) { return hn::Or(x, y); }
HWY_INLINE Floats bits_xor(Floats x, Floats y) { return hn::Xor(x, y); }
HWY_INLINE Mask is_equal(Floats x, Floats y) { return x == y; }
HWY_INLINE Mask is_less(Floats x, Floats y) { return x < y; }
HWY_INLINE Mask is_at_most(Floats x, Floats y) { return x <= y; }
HWY_INLINE Mask is_true(Floats x) { return splat(0) < x; }
HWY_INLINE Floats choose(Mask mask, Floats x, Floats y) { return hn::IfThenElse(mask, x, y); }
HWY_INLINE Floats only_where(Mask mask, Floats x) { return hn::IfThenElseZero(mask, x); }
HWY_INLINE Floats integer_to_float(Floats x) { return hn::ConvertTo(floats, hn::BitCast(ints, x)); }

#if HWY_TARGET == HWY_SCALAR  // where Highway's own lose the sign of zero, or round twice
HWY_INLINE Floats square_root(Floats x) { return splat(std::sqrt(x.raw)); }
HWY_INLINE Floats round_down(Floats x) { return splat(std::floor(x.raw)); }
HWY_INLINE Floats round_up(Floats x) { return splat(std::ceil(x.raw)); }
HWY_INLINE Floats round_inward(Floats x) { return splat(std::trunc(x.raw)); }
HWY_INLINE Floats round_to_even(Floats x) { return splat(std::nearbyint(x.raw)); }
#else
HWY_INLINE Floats square_root(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats round_down(Floats x) { return hn::Floor(x); }
HWY_INLINE Floats round_up(Floats x) { return hn::Ceil(x); }
HWY_INLINE Floats round_inward(Floats x) { return hn::Trunc(x); }
HWY_INLINE Floats round_to_even(Floats x) { return hn::Round(x); }
#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4  // whose instructions mean just what the others spell out
HWY_INLINE Floats smaller(Floats x, Floats y) { return hn::Min(x, y); }
HWY_INLINE Floats larger(Floats x, Floats y) { return hn::Max(x, y); }
#else
HWY_INLINE Floats smaller(Floats x, Floats y) { return choose(x < y, x, y); }
HWY_INLINE Floats larger(Floats x, Floats y) { return choose(x > y, x, y); }
#endif
// clang-format on

HWY_INLINE Floats integer_subtract(Floats x, Floats y) {
  return hn::BitCast(floats, as_words(x) - as_words(y));
}

template <int Bits>
HWY_INLINE Floats shift_left(Floats x) {
  return hn::BitCast(floats, hn::ShiftLeft<Bits>(as_words(x)));
}

template <int Bits>
HWY_INLINE Floats shift_right_signed(Floats x) {
  return hn::BitCast(floats, hn::ShiftRight<Bits>(hn::BitCast(ints, x)));
}

#include "backends/cpu/programs/formulas-inl.h"

template <auto Formula, size_t... Operand>
void map(const Step& step, const Stream* values, int64_t count) {
  const Stream streams[] = {values[step.operands[Operand]]...};
  auto* result = values[step.result].at<float>(0);
  for (int64_t start = 0; start < count; start += granule) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < granule; i += lanes) {
      const Floats y =
          Formula(hn::LoadU(floats, streams[Operand].template at<float>(start) + i)...);
      hn::StoreU(y, floats, result + start + i);
    }
  }
}

template <Floats (*Formula)(Floats)>
Kernel kernel_of() {
  return &map<Formula, 0>;
}

template <Floats (*Formula)(Floats, Floats)>
Kernel kernel_of() {
  return &map<Formula, 0, 1>;
}

template <Floats (*Formula)(Floats, Floats, Floats)>
Kernel kernel_of() {
  return &map<Formula, 0, 1, 2>;
}

// Works in doubles, which keeps the results near each zero accurate. Huge angles go to libm.
template <bool Cosine>
void sine(const Step& step, const Stream* values, int64_t count) {
  constexpr hn::CappedTag<double, granule> doubles;
  constexpr hn::RebindToUnsigned<decltype(doubles)> long_words;
  constexpr hn::Rebind<float, decltype(doubles)> halves;
  constexpr int64_t width = hn::MaxLanes(doubles);
  constexpr double huge = 0x1p20;
  const auto shifter = hn::Set(doubles, 0x1.8p52);
  const Stream angles = values[step.operands[0]];
  auto* result = values[step.result].at<float>(0);
  for (int64_t i = 0; i < count; i += width) {
    const auto x = hn::PromoteTo(doubles, hn::LoadU(halves, angles.at<float>(i)));
    // x = n π + r, less π/2 for the cosine. The first part of π is short, so its product is exact.
    const auto offset = hn::Set(doubles, Cosine ? 0.5 : 0);
    const auto shifted = hn::MulAdd(x, hn::Set(doubles, 0.3183098861837907), offset) + shifter;
    const auto turns = shifted - shifter - offset;
    auto r = hn::NegMulAdd(turns, hn::Set(doubles, 0x1.921fb544p+1), x);
    r = hn::NegMulAdd(turns, hn::Set(doubles, 0x1.0b4611a626331p-33), r);
    const auto square = r * r;
    auto series = hn::MulAdd(square, hn::Set(doubles, -2.38888596324883e-08),
                             hn::Set(doubles, 2.75253816491711e-06));
    series = hn::MulAdd(series, square, hn::Set(doubles, -0.000198408681566009));
    series = hn::MulAdd(series, square, hn::Set(doubles, 0.0083333311082004));
    series = hn::MulAdd(series, square, hn::Set(doubles, -0.166666666261401));
    series = hn::MulAdd(series, square, hn::Set(doubles, 1));
    const auto odd = hn::BitCast(doubles, hn::ShiftLeft<63>(hn::BitCast(long_words, shifted)));
    hn::StoreU(hn::DemoteTo(halves, hn::Xor(r * series, odd)), halves, result + i);
    if (HWY_LIKELY(hn::AllFalse(doubles, hn::Abs(x) > hn::Set(doubles, huge)))) continue;
    double angle[width];
    hn::StoreU(x, doubles, angle);
    for (int64_t lane = 0; lane < width; ++lane) {
      if (std::abs(angle[lane]) > huge) {
        result[i + lane] =
            static_cast<float>(Cosine ? std::cos(angle[lane]) : std::sin(angle[lane]));
      }
    }
  }
}

constexpr hn::Rebind<uint8_t, FloatTag> bytes;
constexpr hn::Rebind<uint16_t, FloatTag> shorts;

HWY_INLINE Floats load_bools(const uint8_t* from) {
  const auto numbers = hn::PromoteTo(ints, hn::LoadU(bytes, from));
  return hn::ConvertTo(floats, hn::Min(numbers, hn::Set(ints, 1)));
}

HWY_INLINE void store_bools(Floats x, uint8_t* to) {
  hn::StoreU(hn::DemoteTo(bytes, hn::BitCast(ints, hn::ShiftRight<29>(as_words(x)))), bytes, to);
}

HWY_INLINE Floats load_bfloat16(const uint16_t* from) {
  return hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(shorts, from))));
}

HWY_INLINE void store_bfloat16(Floats x, uint16_t* to) {
  const auto bits = as_words(choose(is_equal(x, x), x, pattern(0x7FC00000)));
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded = hn::ShiftRight<16>(bits + hn::Set(words, 0x7FFF) + odd);
  hn::StoreU(hn::DemoteTo(shorts, hn::BitCast(ints, rounded)), shorts, to);
}

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_TARGET == HWY_NEON

constexpr hn::Rebind<hwy::float16_t, FloatTag> float16s;

HWY_INLINE Floats load_float16(const uint16_t* from) {
  return hn::PromoteTo(floats, hn::BitCast(float16s, hn::LoadU(shorts, from)));
}

HWY_INLINE void store_float16(Floats x, uint16_t* to) {
  hn::StoreU(hn::BitCast(shorts, hn::DemoteTo(float16s, x)), shorts, to);
}

#else  // Highway's emulation neither rounds nor knows infinities.

HWY_INLINE Floats load_float16(const uint16_t* from) {
  float numbers[lanes];
  for (int64_t lane = 0; lane < lanes; ++lane) numbers[lane] = float16_to_float(from[lane]);
  return hn::LoadU(floats, numbers);
}

HWY_INLINE void store_float16(Floats x, uint16_t* to) {
  float numbers[lanes];
  hn::StoreU(x, floats, numbers);
  for (int64_t lane = 0; lane < lanes; ++lane) to[lane] = float_to_float16(numbers[lane]);
}

#endif

template <class Narrow, Floats (*Load)(const Narrow*)>
void widen(const Step& step, const Stream* values, int64_t count) {
  const Stream x = values[step.operands[0]];
  auto* result = values[step.result].at<float>(0);
  for (int64_t i = 0; i < count; i += lanes) hn::StoreU(Load(x.at<Narrow>(i)), floats, result + i);
}

template <class Narrow, void (*Store)(Floats, Narrow*)>
void narrow(const Step& step, const Stream* values, int64_t count) {
  const Stream x = values[step.operands[0]];
  auto* result = values[step.result].at<Narrow>(0);
  for (int64_t i = 0; i < count; i += lanes) Store(hn::LoadU(floats, x.at<float>(i)), result + i);
}

Kernel find_kernel(Opcode opcode) {
  switch (opcode) {
#define TREADLE_CASE(name) \
  case Opcode::name:       \
    return kernel_of<&formulas::name>();
    TREADLE_FORMULA_OPCODES(TREADLE_CASE)
#undef TREADLE_CASE
    case Opcode::sin:
      return &sine<false>;
    case Opcode::cos:
      return &sine<true>;
    default:
      return nullptr;
  }
}

Kernel find_widening(DType from) {
  if (from == DType::boolean) return &widen<uint8_t, load_bools>;
  if (from == DType::float16) return &widen<uint16_t, load_float16>;
  return &widen<uint16_t, load_bfloat16>;
}

Kernel find_narrowing(DType to) {
  if (to == DType::boolean) return &narrow<uint8_t, store_bools>;
  if (to == DType::float16) return &narrow<uint16_t, store_float16>;
  return &narrow<uint16_t, store_bfloat16>;
}

bool uses_avx2() {
  return HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
}

}  // namespace
}  // namespace treadle::cpu::programs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu::programs {

HWY_EXPORT(find_kernel);
HWY_EXPORT(find_widening);
HWY_EXPORT(find_narrowing);
HWY_EXPORT(uses_avx2);

Kernel vector_kernel(Opcode opcode) {
  return HWY_DYNAMIC_DISPATCH(find_kernel)(opcode);
}

Kernel vector_widening(DType from) {
  return HWY_DYNAMIC_DISPATCH(find_widening)(from);
}

Kernel vector_narrowing(DType to) {
  return HWY_DYNAMIC_DISPATCH(find_narrowing)(to);
}

bool vector_kernels_use_avx2() {
  return HWY_DYNAMIC_DISPATCH(uses_avx2)();
}

}  // namespace treadle::cpu::programs
#endif
