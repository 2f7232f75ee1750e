// The products of a tile. They are so short that the general micro-kernels' prefetching, and a
// second pass for ReLU, would cost a quarter of their time.

#include <array>

#include "backends/cpu/fields/tile.h"
#include "backends/cpu/unroll.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/fields/products.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

using Finish = TileProduct::Finish;

constexpr int64_t line = tile_line;
// What 32 registers hold, or 16.
constexpr int widest = HWY_ARCH_X86 && lanes < 16 ? 2 : 4;

template <Finish How, int Rows, int Vectors>
HWY_INLINE void finish(const Floats (&sums)[Rows][Vectors], float* output, const float* gates,
                       int64_t stride) {
  TREADLE_UNROLL for (int row = 0; row < Rows; ++row) {
    TREADLE_UNROLL for (int v = 0; v < Vectors; ++v) {
      const int64_t at = row * stride + v * lanes;
      Floats sum = sums[row][v];
      if constexpr (How == Finish::add) sum = sum + load(output + at);
      if constexpr (How == Finish::relu) sum = hn::IfThenZeroElse(sum < splat(0), sum);
      if constexpr (How == Finish::gate)
        sum = hn::IfThenZeroElse(load(gates + at) <= splat(0), sum);
      store(sum, output + at);
    }
  }
}

template <int Rows, int Vectors>
HWY_NOINLINE void multiply_block(const TileProduct& product, int64_t first_row, int64_t column) {
  Floats sums[Rows][Vectors];
  TREADLE_UNROLL for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = splat(0);
  const int64_t row_stride = product.left_row_stride;
  const float* left = product.left + first_row * row_stride;
  const float* right = product.right + column / line * product.right_line_stride + column % line;
  const int64_t line_stride = product.right_line_stride;
  const int64_t left_step = product.left_depth_stride;
  const int64_t right_step = product.right_depth_stride;
  for (int64_t steps = product.depth; steps > 0; --steps, left += left_step, right += right_step) {
    Floats values[Vectors];
    TREADLE_UNROLL for (int v = 0; v < Vectors; ++v) {
      values[v] = load(right + v * lanes / line * line_stride + v * lanes % line);
    }
    TREADLE_UNROLL for (int row = 0; row < Rows; ++row) {
      const Floats factor = splat(left[row * row_stride]);
      TREADLE_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums[row][v] = hn::MulAdd(factor, values[v], sums[row][v]);
      }
    }
  }
  const int64_t stride = product.output_stride;
  const int64_t corner = first_row * stride + column;
  float* output = product.output + corner;
  switch (product.finish) {
    case Finish::store:
      return finish<Finish::store>(sums, output, nullptr, stride);
    case Finish::add:
      return finish<Finish::add>(sums, output, nullptr, stride);
    case Finish::relu:
      return finish<Finish::relu>(sums, output, nullptr, stride);
    case Finish::gate:
      return finish<Finish::gate>(sums, output, product.gates + corner, stride);
  }
}

// Returns the first column that is left.
template <int Vectors>
int64_t multiply_columns(const TileProduct& product, int64_t column) {
  constexpr int tallest = Vectors == widest ? 6 : 12;
  for (; column + Vectors * lanes <= product.columns; column += Vectors * lanes) {
    int64_t row = 0;
    for (; row + tallest <= product.rows; row += tallest) {
      multiply_block<tallest, Vectors>(product, row, column);
    }
    for (; row + 4 <= product.rows; row += 4) multiply_block<4, Vectors>(product, row, column);
    if (row + 3 == product.rows) {
      multiply_block<3, Vectors>(product, row, column);
      continue;
    }
    for (; row < product.rows; ++row) multiply_block<1, Vectors>(product, row, column);
  }
  return column;
}

template <int Outputs>
void multiply_rows(Activations inputs, const float* weights, Activations outputs) {
  for (int64_t row = 0; row < inputs.count; ++row) {
    Floats sums[Outputs];
    TREADLE_UNROLL for (Floats& sum : sums) sum = splat(0);
    for (int64_t i = 0; i < inputs.width; i += lanes) {
      const Floats values = load(inputs.values + row * inputs.stride + i);
      const float* own = weights + i / line * line * Outputs + i % line;
      TREADLE_UNROLL for (int output = 0; output < Outputs; ++output) {
        sums[output] = hn::MulAdd(values, load(own + output * line), sums[output]);
      }
    }
    float* results = outputs.values + row * outputs.stride;
    store(splat(0), results);
    TREADLE_UNROLL for (int output = 0; output < Outputs; ++output) {
      results[output] = sum_of(sums[output]);
    }
  }
}

void multiply_few(const Activations& inputs, const float* weights, const Activations& outputs) {
  constexpr std::array loops{multiply_rows<1>, multiply_rows<2>, multiply_rows<3>,
                             multiply_rows<4>};
  static_assert(loops.size() == narrow_outputs);
  loops[outputs.width - 1](inputs, weights, outputs);
}

void multiply_all(const TileProduct& given) {
  TileProduct product = given;
  product.columns = (given.columns + lanes - 1) / lanes * lanes;
  int64_t column = multiply_columns<widest>(product, 0);
  if constexpr (widest > 2) column = multiply_columns<2>(product, column);
  multiply_columns<1>(product, column);
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(multiply_all);
HWY_EXPORT(multiply_few);

void multiply_narrow(const Activations& inputs, const float* weights, const Activations& outputs) {
  HWY_DYNAMIC_DISPATCH(multiply_few)(inputs, weights, outputs);
}

void multiply(const TileProduct& product) {
  HWY_DYNAMIC_DISPATCH(multiply_all)(product);
}

}  // namespace treadle::cpu
#endif
