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

// One vector of columns, down all rows. `count` is below `lanes` only at the output's last columns.
template <Activation Kind, bool Gated>
HWY_INLINE void finish_columns(const LinearArgs& args, const TileSums& tile, int64_t offset,
                               int64_t count) {
  const int64_t column = tile.first_column + offset;
  const float* biases = args.bias;
  const Floats bias = biases != nullptr ? load(biases + column, count) : splat(0);
  const Floats partner_bias =
      Gated && biases != nullptr ? load(biases + args.output.columns + column, count) : splat(0);
  // Copies, which the stores below cannot alias.
  const InputRows sums = tile.values;
  const InputRows residual = args.residual;
  const OutputRows output = args.output;
  const int64_t partner = tile.partner_offset;
  const float* sum = sums.data + (Gated ? offset + (offset & -panel_width) : offset);
  for (int64_t row = tile.first_row, end = row + sums.rows; row < end; ++row, sum += sums.stride) {
    Floats value = activate<Kind>(load(sum) + bias);
    if constexpr (Gated) value = value * (load(sum + partner) + partner_bias);
    if (residual.data != nullptr) value = value + load(residual[row] + column, count);
    store(value, output[row] + column, count);
  }
}

template <Activation Kind, bool Gated>
void finish(const LinearArgs& args, const TileSums& tile) {
  const int64_t columns = std::min(tile.values.columns, args.output.columns - tile.first_column);
  int64_t i = 0;
  for (; i + lanes <= columns; i += lanes) finish_columns<Kind, Gated>(args, tile, i, lanes);
  if (i < columns) finish_columns<Kind, Gated>(args, tile, i, columns - i);
}

template <Activation Kind>
void finish(const LinearArgs& args, const TileSums& tile) {
  if (args.weight.gated) return finish<Kind, true>(args, tile);
  finish<Kind, false>(args, tile);
}

void epilogue(const LinearArgs& args, const TileSums& sums) {
  switch (args.activation) {
    case Activation::none:
      return finish<Activation::none>(args, sums);
    case Activation::relu:
      return finish<Activation::relu>(args, sums);
    case Activation::gelu:
      return finish<Activation::gelu>(args, sums);
    case Activation::gelu_tanh:
      return finish<Activation::gelu_tanh>(args, sums);
    case Activation::silu:
      return finish<Activation::silu>(args, sums);
    case Activation::tanh:
      return finish<Activation::tanh>(args, sums);
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(epilogue);

void prefetch_epilogue(const LinearArgs& args, const TileSums& sums) {
  const int64_t end = std::min(sums.first_column + sums.values.columns, args.output.columns);
  for (int64_t row = sums.first_row; row < sums.first_row + sums.values.rows; ++row) {
    for (int64_t column = sums.first_column; column < end; column += panel_width) {
      __builtin_prefetch(args.output[row] + column, 1);
      if (args.residual.data != nullptr) __builtin_prefetch(args.residual[row] + column);
    }
  }
}

void apply_epilogue(const LinearArgs& args, const TileSums& sums) {
  HWY_DYNAMIC_DISPATCH(epilogue)(args, sums);
}

}  // namespace treadle::cpu
#endif
