#include <cmath>

#include "backends/cpu/fields/tile.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/fields/activations.cpp"
#include <hwy/foreach_target.h>
// Only after that:
#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

using fields::Activation;

struct Sloped {
  Floats value;
  Floats slope;
};

HWY_INLINE Floats sigmoid(Floats x) {
  return hn::IfThenElse(hn::IsNaN(x), x, times_sigmoid(splat(1), x));
}

// Highway's take angles up to 39,000. Whole turns come off first, with 2π in two parts.
HWY_INLINE Sloped sine(Floats x) {
  const Floats turns = hn::Round(x * splat(0.159154943F));
  const Floats rest =
      hn::NegMulAdd(turns, splat(1.93530718e-3F), hn::NegMulAdd(turns, splat(6.28125F), x));
  const Floats angle = hn::IfThenElseZero(hn::Abs(rest) < splat(1000), rest);
  const Floats poison = x * splat(0);
  return {hn::Sin(floats, angle) + poison, hn::Cos(floats, angle) + poison};
}

template <Activation Which>
HWY_INLINE Sloped activated(Floats x) {
  const Floats one = splat(1);
  const auto negative = x < splat(0);
  if constexpr (Which == Activation::leaky_relu) {
    const Floats slope = hn::IfThenElse(x > splat(0), one, splat(fields::leak));
    return {x * slope, slope};
  } else if constexpr (Which == Activation::silu) {
    const Floats gate = sigmoid(x);
    return {x * gate, gate * hn::MulAdd(x, one - gate, one)};
  } else if constexpr (Which == Activation::exponential) {
    const Floats value = hn::IfThenElse(x > splat(88), splat(infinity), exp(x));
    return {value, value};
  } else if constexpr (Which == Activation::sine) {
    return sine(x);
  } else if constexpr (Which == Activation::sigmoid) {
    const Floats value = sigmoid(x);
    return {value, value * (one - value)};
  } else if constexpr (Which == Activation::tanh) {
    const Floats value = tanh(x);
    return {value, hn::NegMulAdd(value, value, one)};
  } else if constexpr (Which == Activation::softplus) {
    const Floats small = exp(hn::Abs(x) * splat(-fields::sharpness));
    const Floats excess = hn::Log1p(floats, small) * splat(1 / fields::sharpness);
    return {hn::IfThenZeroElse(negative, x) + excess,
            hn::IfThenElse(negative, small, one) / (one + small)};
  } else {
    const Floats sharp = x * splat(fields::sharpness);
    const Floats root = hn::Sqrt(hn::MulAdd(sharp, sharp, splat(4)));
    const Floats twice = hn::IfThenElse(negative, splat(4) / (root - sharp), root + sharp);
    return {twice * splat(0.5F / fields::sharpness), splat(0.5F) * twice / root};
  }
}

template <Activation Which>
void activate_with(const Activations& given) {
  const Activations rows = given;  // a copy, which the stores can't change
  for (int64_t row = 0; row < rows.count * rows.stride; row += rows.stride) {
    for (int64_t i = row; i < row + rows.width; i += lanes) {
      const Sloped result = activated<Which>(load(rows.values + i));
      store(result.value, rows.values + i);
      if (rows.slopes != nullptr) store(result.slope, rows.slopes + i);
    }
  }
}

void activate_rows(Activation activation, const Activations& rows) {
  using enum Activation;
  switch (activation) {
    case none:
    case relu:
      return;
    case leaky_relu:
      return activate_with<leaky_relu>(rows);
    case silu:
      return activate_with<silu>(rows);
    case exponential:
      return activate_with<exponential>(rows);
    case sine:
      return activate_with<sine>(rows);
    case sigmoid:
      return activate_with<sigmoid>(rows);
    case tanh:
      return activate_with<tanh>(rows);
    case softplus:
      return activate_with<softplus>(rows);
    case squareplus:
      return activate_with<squareplus>(rows);
  }
}

void slope_rows(Activation activation, const Activations& given, float* gradients) {
  if (activation == Activation::none) return;
  const Activations rows = given;
  for (int64_t row = 0; row < rows.count * rows.stride; row += rows.stride) {
    for (int64_t i = row; i < row + rows.width; i += lanes) {
      const Floats gradient = load(gradients + i);
      store(needs_slopes(activation)
                ? gradient * load(rows.slopes + i)
                : hn::IfThenZeroElse(load(rows.values + i) <= splat(0), gradient),
            gradients + i);
    }
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(activate_rows);
HWY_EXPORT(slope_rows);

void activate(fields::Activation activation, const Activations& rows) {
  HWY_DYNAMIC_DISPATCH(activate_rows)(activation, rows);
}

void apply_slopes(fields::Activation activation, const Activations& rows, float* gradients) {
  HWY_DYNAMIC_DISPATCH(slope_rows)(activation, rows, gradients);
}

}  // namespace treadle::cpu
#endif
