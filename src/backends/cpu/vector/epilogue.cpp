#include "backends/cpu/vector/epilogue.h"

#include <algorithm>

#include "backends/cpu/products/products.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

template <Activation Kind>
HWY_INLINE Floats activate(Floats x) {
  if constexpr (Kind == Activation::relu) return hn::IfThenZeroElse(x < splat(0), x);
  if constexpr (Kind == Activation::gelu) return gelu(x);
  if constexpr (Kind == Activation::gelu_tanh) {
    // 2 × √(2/π) × (x + 0.044715 x³)
    return times_sigmoid(x, x * hn::MulAdd(x * x, splat(0.0713548163F), splat(1.59576912F)));
  }
  if constexpr (Kind == Activation::silu) return times_sigmoid(x, x);
  if constexpr (Kind == Activation::tanh) {
    return hn::IfThenElse(hn::IsNaN(x), x, times_sigmoid(splat(2), x + x) - splat(1));
  }
  return x;
}

template <Activation Kind>
void finish(const LinearArgs& args, InputRows sums, int64_t first_row, int64_t first_column) {
  const bool gated = args.weight->gated;
  const int64_t outputs = args.output.columns;
  const int64_t first = gated ? first_column / 2 : first_column;
  const int64_t columns = std::min(gated ? sums.columns / 2 : sums.columns, outputs - first);
  const float* bias = args.bias != nullptr ? args.bias + first : nullptr;
  for (int64_t row = 0; row < sums.rows; ++row) {
    const float* residual =
        args.residual.data != nullptr ? args.residual[first_row + row] + first : nullptr;
    const float* products = sums[row];
    float* output = args.output[first_row + row] + first;
    for (int64_t i = 0; i < columns; i += lanes) {
      const int64_t left = columns - i;
      const float* sum = products + (gated ? i + (i & -panel_width) : i);
      Floats value = load(sum);
      if (bias != nullptr) value = value + load(bias + i, left);
      value = activate<Kind>(value);
      if (gated) {
        Floats other = load(sum + panel_width);
        if (bias != nullptr) other = other + load(bias + outputs + i, left);
        value = value * other;
      }
      if (residual != nullptr) value = value + load(residual + i, left);
      store(value, output + i, left);
    }
  }
}

void epilogue(const LinearArgs& args, InputRows sums, int64_t first_row, int64_t first_column) {
  switch (args.activation) {
    case Activation::none:
      return finish<Activation::none>(args, sums, first_row, first_column);
    case Activation::relu:
      return finish<Activation::relu>(args, sums, first_row, first_column);
    case Activation::gelu:
      return finish<Activation::gelu>(args, sums, first_row, first_column);
    case Activation::gelu_tanh:
      return finish<Activation::gelu_tanh>(args, sums, first_row, first_column);
    case Activation::silu:
      return finish<Activation::silu>(args, sums, first_row, first_column);
    case Activation::tanh:
      return finish<Activation::tanh>(args, sums, first_row, first_column);
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(epilogue);

void apply_epilogue(const LinearArgs& args, InputRows sums, int64_t first_row,
                    int64_t first_column) {
  HWY_DYNAMIC_DISPATCH(epilogue)(args, sums, first_row, first_column);
}

}  // namespace treadle::cpu
#endif
