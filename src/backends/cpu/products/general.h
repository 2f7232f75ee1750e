#pragma once

// The micro-kernels of general products, whose right side is packed on the way. Like products.h,
// this defines no function.

#include "backends/cpu/products/products.h"

namespace treadle::cpu {

// A panel is [depth][one line], which for floats is the layout of packed weights.
template <class T>
inline constexpr int64_t panel_columns = line_bytes / sizeof(T);

inline constexpr int strip_rows = 6;

// Runs of memory that will be read next. The tiles prefetch them a line at a time, and move this
// on.
struct Lookahead {
  const std::byte* run = nullptr;
  int64_t runs = 0;
  int64_t run_bytes = 0;
  int64_t stride = 0;  // in bytes
  int64_t done = 0;    // bytes of this run
};

// Up to `strip_rows` rows of a product. Strides count elements.
template <class T>
struct Strip {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  const T* left;
  int64_t left_row_stride;
  int64_t left_depth_stride;
  const T* panels;  // the last is read whole
  int64_t panel_stride;
  int64_t panel_depth_stride;
  T* output;
  int64_t output_stride;
  const T* bias;  // or null
  bool accumulate;
  mutable Lookahead next_left;
  mutable Lookahead next_right;
};

// Fills whole panels, `depth` lines each, with zeros after the last column.
template <class T>
struct Packing {
  int64_t depth;
  int64_t columns;
  const T* from;
  int64_t depth_stride;
  int64_t column_stride;
  T* panels;
};

template <class T>
struct GeneralKernel {
  void (*multiply)(const Strip<T>&);
  void (*pack)(const Packing<T>&);
};

struct GeneralKernels {
  GeneralKernel<float> float32;
  GeneralKernel<double> float64;
};

extern const GeneralKernels portable_general;
extern const GeneralKernels avx2_general;
extern const GeneralKernels avx512_general;
extern const GeneralKernels neon_general;

}  // namespace treadle::cpu
