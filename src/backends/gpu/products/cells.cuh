#pragma once

// Reads cells of weights and inputs.

#include "backends/gpu/device/device.cuh"
#include "backends/gpu/products/args.h"

namespace treadle::gpu::products {

using Floats = Pack<float, cell_inputs>;
// A cell of a 16-bit type.
using Words = Pack<uint32_t, cell_inputs / 2>;

template <WeightType Type>
struct Cell {
  Pack<uint32_t, bits_of(Type) * cell_inputs / 32> words;
  uint32_t scale_bits;  // of integers

  __device__ float scale() const {
    return is_quantized(Type) ? __uint_as_float(scale_bits << 16) : 1.0F;
  }
};

template <WeightType Type>
__device__ Cell<Type> load_cell(const WeightRows& weight, const std::byte* row, int index) {
  Cell<Type> cell{};
  cell.words = reinterpret_cast<const decltype(cell.words)*>(row)[index];
  if constexpr (is_quantized(Type)) {
    const auto* scales = reinterpret_cast<const uint16_t*>(row + scales_offset(Type, weight.depth));
    cell.scale_bits = scales[static_cast<uint32_t>(index) / (block_inputs(Type) / cell_inputs)];
  }
  return cell;
}

constexpr uint64_t eight_int4_levels(int first) {
  uint64_t bytes = 0;
  for (int i = 0; i < 8; ++i)
    bytes |= uint64_t{static_cast<uint8_t>(cpu::int4_levels[first + i])} << 8 * i;
  return bytes;
}
inline constexpr uint64_t low_int4_levels = eight_int4_levels(0);
inline constexpr uint64_t high_int4_levels = eight_int4_levels(8);

// Each is in a bank of its own, so lookups never conflict.
struct Int4Levels {
  float of_code[16];
};

// The whole block calls this before any `levels_of`.
__device__ inline void share_levels(WeightType type) {
  if (type != WeightType::int4) return;
  if (threadIdx.x < 16) {
    const uint64_t bytes = threadIdx.x < 8 ? low_int4_levels : high_int4_levels;
    shared<Int4Levels>().of_code[threadIdx.x] = static_cast<int8_t>(bytes >> threadIdx.x % 8 * 8);
  }
  __syncthreads();
}

// The weights before their scale.
template <WeightType Type>
__device__ Floats levels_of(const Cell<Type>& cell) {
  constexpr int per_word = 32 / bits_of(Type);
  Floats levels;
#pragma unroll
  for (int i = 0; i < cell_inputs; ++i) {
    const uint32_t word = cell.words[i / per_word];
    const int shift = i % per_word * bits_of(Type);
    if constexpr (Type == WeightType::float32) {
      levels[i] = __uint_as_float(word);
    } else if constexpr (Type == WeightType::float16) {
      levels[i] = to_float(Half{static_cast<uint16_t>(word >> shift)});
    } else if constexpr (Type == WeightType::bfloat16) {
      levels[i] = to_float(Bfloat16{static_cast<uint16_t>(word >> shift)});
    } else if constexpr (Type == WeightType::int16) {
      levels[i] = static_cast<int16_t>(word >> shift);
    } else if constexpr (Type == WeightType::int8) {
      // Puts the level plus 128 in the low bits of 2²³, since conversions are slow.
      levels[i] = __uint_as_float((word >> shift & 0xFF) ^ 0x4B000080U) - (0x1p23F + 128);
    } else {
      levels[i] = shared<Int4Levels>().of_code[word >> (i % 4 * 8 + i / 4 * 4) & 15];
    }
  }
  return levels;
}

// Of a row that is whole cells. Past the inputs it is zeros.
__device__ inline Floats load_floats(const float* row, int input, int inputs) {
  return input < inputs ? load_pack<cell_inputs>(row + input) : Floats{};
}

// Applies the H of cpu/packed_layout.h. The whole warp takes part, with consecutive cells, so that
// eight lanes hold a run.
__device__ inline Floats mixed(const Floats& values, int input, int inputs) {
  Floats result;
#pragma unroll
  for (int i = 0; i < cell_inputs; ++i) result[i] = values[i] * 0.125F;
#pragma unroll
  for (int distance = 1; distance < cell_inputs; distance *= 2) {
    const Floats before = result;
    const float sign = (lane_index() & distance) != 0 ? -1.0F : 1.0F;
#pragma unroll
    for (int i = 0; i < cell_inputs; ++i) {
      const float own = before[i ^ distance] + ((i & distance) != 0 ? -before[i] : before[i]);
      result[i] = sign * own + shuffle_xor(own, distance);
    }
  }
  const bool whole_run = (input | 63) < inputs;
#pragma unroll
  for (int i = 0; i < cell_inputs; ++i) result[i] = whole_run ? result[i] : values[i];
  return result;
}

// What an integer weight's levels multiply. The whole warp takes part.
__device__ inline Floats spread_and_mixed(Floats values, const WeightRows& weight, int input) {
  const Floats spreads = load_floats(weight.spreads, input, weight.inputs);
#pragma unroll
  for (int i = 0; i < cell_inputs; ++i) values[i] *= spreads[i];
  return mixed(values, input, weight.inputs);
}

__device__ inline float dot(const Floats& left, const Floats& right, float sum = 0) {
#pragma unroll
  for (int i = 0; i < cell_inputs; ++i) sum += left[i] * right[i];
  return sum;
}

// Passes NaN over.
__device__ inline float largest_of(const Floats& values, float largest = 0) {
#pragma unroll
  for (int i = 0; i < cell_inputs; ++i) largest = fmaxf(largest, fabsf(values[i]));
  return largest;
}

// The power of two that brings a magnitude between 2¹⁴ and 2¹⁵, where float16 has the most range
// below it, and the one that takes it back.
struct Scaling {
  float forth = 1;
  float back = 1;
};

__device__ inline Scaling scaling_for(float largest) {
  const uint32_t bits = __float_as_uint(largest);
  const uint32_t exponent = bits >> 23 < 15 ? 15 : bits >> 23;
  return {__uint_as_float((268 - exponent) << 23), __uint_as_float((exponent - 14) << 23)};
}

}  // namespace treadle::gpu::products
