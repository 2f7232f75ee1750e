#include "backends/cpu/vector/gathered_product.h"

#include <algorithm>

#include "backends/cpu/unroll.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/gathered_product.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

constexpr int tile_rows = gathered_tile_rows;
constexpr int64_t width = 2 * lanes;
static_assert(width <= max_gathered_width);

// Out of line, since a call within a tile would spill its sums.
HWY_NOINLINE void store_partial_tile(const GatheredProduct& product, int64_t first,
                                     const float* sums) {
  const int64_t count = std::min<int64_t>(tile_rows, std::ssize(product.rows) - first);
  for (int64_t row = 0; row < count; ++row) {
    float* target = product.target + product.target_rows[first + row];
    const float* addend = product.bias != nullptr ? product.bias : target;
    for (int64_t i = 0; i < product.columns; ++i) target[i] = sums[row * width + i] + addend[i];
  }
}

template <int Vectors, bool Depthwise>
HWY_NOINLINE void multiply_tiles(const GatheredProduct& product) {
  const int64_t count = std::ssize(product.rows);
  for (int64_t first = 0; first < count; first += tile_rows) {
    const float* rows[tile_rows];
    Floats sums[tile_rows][Vectors];
    TREADLE_UNROLL for (int row = 0; row < tile_rows; ++row) {
      rows[row] = product.source + product.rows[std::min(first + row, count - 1)];
      TREADLE_UNROLL for (int v = 0; v < Vectors; ++v) sums[row][v] = splat(0);
    }
    const float* panel = product.panel;
    for (const int64_t step : product.steps) {
      Floats weights[Vectors];
      TREADLE_UNROLL for (int v = 0; v < Vectors; ++v) weights[v] = load(panel + v * lanes);
      TREADLE_UNROLL for (int row = 0; row < tile_rows; ++row) {
        TREADLE_UNROLL for (int v = 0; v < Vectors; ++v) {
          const Floats input =
              Depthwise ? load(rows[row] + step + v * lanes) : splat(rows[row][step]);
          sums[row][v] = hn::MulAdd(input, weights[v], sums[row][v]);
        }
      }
      panel += width;
    }
    if (first + tile_rows <= count && product.columns == Vectors * lanes) {
      const float* bias = product.bias;
      float* start = product.target;
      const int64_t* offsets = product.target_rows + first;
      TREADLE_UNROLL for (int row = 0; row < tile_rows; ++row) {
        float* target = start + offsets[row];
        const float* addend = bias != nullptr ? bias : target;
        TREADLE_UNROLL for (int v = 0; v < Vectors; ++v) {
          store(sums[row][v] + load(addend + v * lanes), target + v * lanes);
        }
      }
    } else {
      float buffer[tile_rows * width];
      TREADLE_UNROLL for (int row = 0; row < tile_rows; ++row) {
        TREADLE_UNROLL for (int v = 0; v < Vectors; ++v) {
          store(sums[row][v], buffer + row * width + v * lanes);
        }
      }
      store_partial_tile(product, first, buffer);
    }
  }
}

void multiply_panel(const GatheredProduct& product) {
  if (product.columns > lanes) {
    product.depthwise ? multiply_tiles<2, true>(product) : multiply_tiles<2, false>(product);
  } else {
    product.depthwise ? multiply_tiles<1, true>(product) : multiply_tiles<1, false>(product);
  }
}

void pack_panel(InputRows rows, float* panel) {
  for (int64_t row = 0; row < rows.rows; ++row) {
    for (int64_t i = 0; i < rows.columns; i += lanes) {
      store(load(rows[row] + i, rows.columns - i), panel + row * width + i);
    }
  }
}

int64_t panel_columns() {
  return width;
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(multiply_panel);
HWY_EXPORT(pack_panel);
HWY_EXPORT(panel_columns);

int64_t gathered_width() {
  return HWY_DYNAMIC_DISPATCH(panel_columns)();
}

void pack_gathered(InputRows rows, float* panel) {
  HWY_DYNAMIC_DISPATCH(pack_panel)(rows, panel);
}

void multiply_gathered(const GatheredProduct& product) {
  HWY_DYNAMIC_DISPATCH(multiply_panel)(product);
}

}  // namespace treadle::cpu
#endif
