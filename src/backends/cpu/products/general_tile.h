#pragma once

// The register tile of float_tile.h for operands that change: both have strides, and the sums go
// straight to the output.

#include "backends/cpu/products/general.h"
#include "backends/cpu/unroll.h"

namespace treadle::cpu {

template <class Simd, class T>
class GeneralTiles {
 public:
  static constexpr GeneralKernel<T> kernel() { return {&multiply<strip_rows>, &pack}; }

 private:
  using Vector [[gnu::vector_size(Simd::lanes * sizeof(float))]] = T;
  using Quad [[gnu::vector_size(4 * sizeof(T))]] = T;
  static constexpr int lanes = Simd::lanes * sizeof(float) / sizeof(T);
  static constexpr int64_t width = panel_columns<T>;
  static constexpr int per_panel = width / lanes;
  static constexpr int batch_steps = 8;

  static Vector load(const T* from) {
    Vector values;
    __builtin_memcpy(&values, from, sizeof values);
    return values;
  }

  static void store(Vector values, T* to) { __builtin_memcpy(to, &values, sizeof values); }

  template <int Rows>
  static void multiply(const Strip<T>& strip) {
    if constexpr (Rows > 1) {
      if (strip.rows < Rows) return multiply<Rows - 1>(strip);
    }
    constexpr int panels = Simd::panels_per_tile(Rows);
    int64_t panel = 0;
    if constexpr (panels > 1) {
      for (; (panel + panels) * width <= strip.columns; panel += panels) {
        tile<Rows, panels * per_panel>(strip, panel);
      }
    }
    for (; panel * width < strip.columns; ++panel) tile<Rows, per_panel>(strip, panel);
  }

  template <int Rows, int Vectors>
  [[gnu::noinline]] static void tile(const Strip<T>& strip, int64_t panel) {
    const int64_t column = panel * width;
    TREADLE_UNROLL for (int row = 0; row < Rows; ++row) {
      TREADLE_UNROLL for (int v = 0; v < Vectors; v += per_panel) {
        __builtin_prefetch(strip.output + row * strip.output_stride + column + v * lanes);
      }
    }
    Vector sums[Rows][Vectors] = {};
    const T* left = strip.left;
    const T* right = strip.panels + panel * strip.panel_stride;
    int64_t steps = strip.depth;
    for (; steps >= batch_steps; steps -= batch_steps) {
      prefetch(strip.next_left);
      prefetch(strip.next_right);
      TREADLE_UNROLL for (int i = 0; i < batch_steps; ++i) add_step(sums, strip, left, right);
    }
    for (; steps > 0; --steps) add_step(sums, strip, left, right);
    if (Vectors > per_panel || column + width <= strip.columns) return finish(sums, strip, column);
    T spilled[Rows * width];
    TREADLE_UNROLL for (int i = 0; i < Rows * per_panel; ++i) {
      store(sums[i / per_panel][i % per_panel], spilled + i * lanes);
    }
    finish_edge(spilled, strip, column);
  }

  [[gnu::always_inline]] static void prefetch(Lookahead& ahead) {
    if (ahead.runs == 0) return;
    __builtin_prefetch(ahead.run + ahead.done, 0, 2);
    ahead.done += line_bytes;
    if (ahead.done < ahead.run_bytes) return;
    ahead.run += ahead.stride;
    ahead.done = 0;
    --ahead.runs;
  }

  // Moves both pointers on to the next step.
  template <int Rows, int Vectors>
  [[gnu::always_inline]] static void add_step(Vector (&sums)[Rows][Vectors], const Strip<T>& strip,
                                              const T*& left, const T*& right) {
    Vector values[Vectors];
    TREADLE_UNROLL for (int v = 0; v < Vectors; ++v) {
      values[v] = load(right + v / per_panel * strip.panel_stride + v % per_panel * lanes);
    }
    TREADLE_UNROLL for (int row = 0; row < Rows; ++row) {
      const Vector factor = left[row * strip.left_row_stride] - Vector{};  // in every lane
      TREADLE_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums[row][v] = Simd::multiply_add(factor, values[v], sums[row][v]);
      }
    }
    left += strip.left_depth_stride;
    right += strip.panel_depth_stride;
    // Otherwise GCC gives every address of an unrolled batch a register, and spills them.
    asm("" : "+r"(left), "+r"(right));
  }

  template <int Rows, int Vectors>
  [[gnu::always_inline]] static void finish(Vector (&sums)[Rows][Vectors], const Strip<T>& strip,
                                            int64_t column) {
    if (strip.bias != nullptr) {
      TREADLE_UNROLL for (int i = 0; i < Rows * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] += load(strip.bias + column + i % Vectors * lanes);
      }
    }
    T* output = strip.output + column;
    const int64_t stride = strip.output_stride;
    if (strip.accumulate) {
      TREADLE_UNROLL for (int i = 0; i < Rows * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] += load(output + i / Vectors * stride + i % Vectors * lanes);
      }
    }
    TREADLE_UNROLL for (int i = 0; i < Rows * Vectors; ++i) {
      store(sums[i / Vectors][i % Vectors], output + i / Vectors * stride + i % Vectors * lanes);
    }
  }

  // `finish` for the part of a panel that the output has.
  [[gnu::noinline]] static void finish_edge(T* sums, const Strip<T>& strip, int64_t column) {
    const int64_t count = strip.columns - column;
    for (int64_t row = 0; row < strip.rows; ++row, sums += width) {
      T* output = strip.output + row * strip.output_stride + column;
      for (int64_t i = 0; i < count; ++i) {
        const T sum = strip.bias == nullptr ? sums[i] : sums[i] + strip.bias[column + i];
        output[i] = strip.accumulate ? sum + output[i] : sum;
      }
    }
  }

  static void pack(const Packing<T>& job) {
    const int64_t whole = job.columns / width * width;
    if (whole < job.columns) {
      T* last = job.panels + whole * job.depth;
      for (int64_t i = 0; i < job.depth * width; i += lanes) store(Vector{}, last + i);
    }
    int64_t done = 0;
    if (job.column_stride == 1) {
      done = whole;
      copy_lines(job, done);
    } else if (job.depth_stride == 1) {
      done = job.columns / 4 * 4;
      transpose_quads(job, done);
    }
    for (int64_t column = done; column < job.columns; ++column) gather(job, column, 0);
  }

  static T* place_of(const Packing<T>& job, int64_t column) {
    return job.panels + column / width * width * job.depth + column % width;
  }

  static void gather(const Packing<T>& job, int64_t column, int64_t first_step) {
    const T* from = job.from + column * job.column_stride;
    T* to = place_of(job, column);
    for (int64_t step = first_step; step < job.depth; ++step) {
      to[step * width] = from[step * job.depth_stride];
    }
  }

  // A few rows at a time, so that both the reads and the writes come in runs.
  static void copy_lines(const Packing<T> job, int64_t columns) {
    constexpr int64_t run = 8;
    for (int64_t first = 0; first < job.depth; first += run) {
      const int64_t count = job.depth - first < run ? job.depth - first : run;
      for (int64_t column = 0; column < columns; column += width) {
        const T* from = job.from + first * job.depth_stride + column;
        T* to = job.panels + column * job.depth + first * width;
        for (int64_t step = 0; step < count; ++step, from += job.depth_stride, to += width) {
          __builtin_prefetch(from + run * job.depth_stride, 0, 2);
          TREADLE_UNROLL for (int i = 0; i < width; i += lanes) store(load(from + i), to + i);
        }
      }
    }
  }

  static void transpose_quads(const Packing<T> job, int64_t columns) {
    const int64_t steps = job.depth / 4 * 4;
    for (int64_t column = 0; column < columns; column += 4) {
      const T* from = job.from + column * job.column_stride;
      T* to = place_of(job, column);
      for (int64_t step = 0; step < steps; step += 4) {
        __builtin_prefetch(from + (8 + step / 4 % 4) * job.column_stride + step, 0, 2);
        transpose(from + step, job.column_stride, to + step * width);
      }
      for (int64_t i = 0; i < 4 && steps < job.depth; ++i) gather(job, column + i, steps);
    }
  }

  [[gnu::always_inline]] static void transpose(const T* from, int64_t stride, T* to) {
    Quad rows[4];
    TREADLE_UNROLL for (int i = 0; i < 4; ++i) {
      __builtin_memcpy(&rows[i], from + i * stride, sizeof(Quad));
    }
    // Interleaving the halves twice is a transposition.
    TREADLE_UNROLL for (int round = 0; round < 2; ++round) {
      const Quad mixed[4] = {__builtin_shufflevector(rows[0], rows[2], 0, 4, 1, 5),
                             __builtin_shufflevector(rows[0], rows[2], 2, 6, 3, 7),
                             __builtin_shufflevector(rows[1], rows[3], 0, 4, 1, 5),
                             __builtin_shufflevector(rows[1], rows[3], 2, 6, 3, 7)};
      TREADLE_UNROLL for (int i = 0; i < 4; ++i) rows[i] = mixed[i];
    }
    TREADLE_UNROLL for (int i = 0; i < 4; ++i) {
      __builtin_memcpy(to + i * width, &rows[i], sizeof(Quad));
    }
  }
};

// `Simd` must be in an unnamed namespace, as for `product_kernels`.
template <class Simd>
constexpr GeneralKernels general_kernels() {
  return {GeneralTiles<Simd, float>::kernel(), GeneralTiles<Simd, double>::kernel()};
}

}  // namespace treadle::cpu
