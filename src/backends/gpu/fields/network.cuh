#pragma once

// A network on the tensor cores. A block's activations stay in shared memory, in float16, with a
// row for each thread's sample. A warp multiplies its own rows, and only the matrices' gradients
// need the whole block.

#include "backends/gpu/device/tile.cuh"
#include "backends/gpu/fields/args.h"
#include "backends/gpu/fields/sample.cuh"

namespace treadle::gpu::fields {

// Calls store(row, column, first, second) for neighbouring sums of the warp's rows × weightsᵀ. It
// has read the rows by then, so it may overwrite them.
template <int Depth, int Columns, class Store>
TREADLE_FIELD_INLINE void multiply_rows(const Half* rows, int stride, const Half* weights,
                                        Store store) {
  constexpr int row_tiles = warp_size / tile_size;
  const int first_row = warp_index() * warp_size;
  Tile<Half> left[row_tiles][Depth / tile_size];
  sync_warp();
#pragma unroll
  for (int r = 0; r < row_tiles; ++r) {
#pragma unroll
    for (int k = 0; k < Depth / tile_size; ++k) {
      left[r][k] = load_tile(rows + (first_row + r * tile_size) * stride + k * tile_size, stride);
    }
  }
  sync_warp();
#pragma unroll 1
  for (int column = 0; column < Columns; column += tile_size) {
    TileSums sums[row_tiles] = {};
#pragma unroll
    for (int k = 0; k < Depth / tile_size; ++k) {
      const Tile<Half> right = load_tile(weights + column * Depth + k * tile_size, Depth);
#pragma unroll
      for (int r = 0; r < row_tiles; ++r) multiply_add(sums[r], left[r][k], right);
    }
#pragma unroll
    for (int r = 0; r < row_tiles; ++r) {
#pragma unroll
      for (int i = 0; i < tile_elements; i += 2) {
        store(first_row + r * tile_size + tile_row(i), column + tile_column(i), sums[r].values[i],
              sums[r].values[i + 1]);
      }
    }
  }
  sync_warp();
}

TREADLE_FIELD_INLINE Tile<Half> load_transposed(const Half* rows, int stride) {
  Tile<Half> tile;
#pragma unroll
  for (int i = 0; i < tile_elements; i += 2) {
    const Half* from = rows + tile_column(i) * stride + tile_row(i);
    tile.words[i / 2] = from[0].bits | uint32_t{from[stride].bits} << 16;
  }
  return tile;
}

TREADLE_FIELD_INLINE void store_halves(Half* to, float first, float second) {
  store_pack<2>(to, {{from_float<Half>(first), from_float<Half>(second)}});
}

template <class Code>
class Network {
 public:
  static constexpr int encoded = Code::encoded_width;
  static constexpr int width = Code::width;
  static constexpr int outputs = Code::padded_outputs;
  static constexpr int last = Code::matrices - 1;
  static constexpr int last_depth = last == 0 ? encoded : width;

  __device__ explicit Network(const FusedArgs& args)
      : weights_(reinterpret_cast<const Half*>(args.weights)),
        sums_(args.sums + blockIdx.x * args.sum_stride) {}

  // From a thread's columns to its outputs.
  TREADLE_FIELD_INLINE void forward(const float* columns, float* results) const {
#pragma unroll
    for (int i = 0; i < encoded; i += 2) store_halves(own_row(0) + i, columns[i], columns[i + 1]);
    if constexpr (last > 0) forward_layer<encoded>(0);
#pragma unroll 1
    for (int layer = 1; layer < last; ++layer) forward_layer<width>(layer);
    auto* floats = reinterpret_cast<float*>(output_rows());
    multiply_rows<last_depth, outputs>(inputs_of(last), stride, weights_ + first_weight(last),
                                       [floats](int row, int column, float first, float second) {
                                         store_pack<2>(floats + row * (last_stride / 2) + column,
                                                       {{first, second}});
                                       });
#pragma unroll
    for (int i = 0; i < Code::output_dims; ++i) {
      results[i] = activated(Code::output_activation, floats[threadIdx.x * (last_stride / 2) + i]);
    }
  }

  // From the gradients of a thread's last sums to those of its columns. They are scaled by a power
  // of two that brings the block's largest near 16, so no loss scale is needed.
  TREADLE_FIELD_INLINE void backward(const float* given, float* gradients) {
    float largest = 0;
#pragma unroll
    for (int i = 0; i < Code::output_dims; ++i) largest = fmaxf(largest, fabsf(given[i]));
    const uint32_t exponent =
        __float_as_uint(fmaxf(block_reduce(largest, Largest()), 1e-30F)) >> 23;
    const float scale = __uint_as_float((257 - exponent) << 23);
    unscale_ = __uint_as_float((exponent - 3) << 23);
    Half* row = output_rows() + threadIdx.x * last_stride;
#pragma unroll
    for (int i = 0; i < outputs; ++i) {
      row[i] = from_float<Half>(i < Code::output_dims ? given[i] * scale : 0);
    }

    backward_layer<outputs, last_depth>(last, output_rows(), last_stride);
#pragma unroll 1
    for (int layer = last - 1; layer > 0; --layer) {
      backward_layer<width, width>(layer, inputs_of(layer + 1), stride);
    }
    if constexpr (last > 0) backward_layer<width, encoded>(0, inputs_of(1), stride);
#pragma unroll
    for (int i = 0; i < encoded; ++i) gradients[i] = to_float(own_row(0)[i]) * unscale_;
    has_sums_ = true;
  }

 private:
  static constexpr int stride = hidden_stride(encoded, width);
  static constexpr int last_stride = output_stride(outputs);

  // Without a backward pass, each layer overwrites its inputs.
  TREADLE_FIELD_INLINE static Half* inputs_of(int layer) {
    return output_rows() + Code::threads * (last_stride + (Code::backward ? layer : 0) * stride);
  }
  TREADLE_FIELD_INLINE static Half* output_rows() { return dynamic_shared<Half>(); }
  TREADLE_FIELD_INLINE static Half* own_row(int layer) {
    return inputs_of(layer) + threadIdx.x * stride;
  }
  TREADLE_FIELD_INLINE static int first_weight(int layer) {
    return layer == 0 ? 0 : width * (encoded + (layer - 1) * width);
  }

  template <int Depth>
  TREADLE_FIELD_INLINE void forward_layer(int layer) const {
    Half* next = inputs_of(layer + 1);
    multiply_rows<Depth, width>(inputs_of(layer), stride, weights_ + first_weight(layer),
                                [next](int row, int column, float first, float second) {
                                  store_halves(next + row * stride + column,
                                               activated(Code::activation, first),
                                               activated(Code::activation, second));
                                });
  }

  // Replaces the layer's inputs with their gradients.
  template <int Rows, int Columns>
  TREADLE_FIELD_INLINE void backward_layer(int layer, const Half* given, int given_stride) const {
    if constexpr (Code::parameter_gradients) {
      __syncthreads();
      add_weight_gradients<Rows, Columns>(layer, given, given_stride);
      __syncthreads();
    }
    Half* inputs = inputs_of(layer);
    const Activation activation = layer == 0 ? Activation::none : Code::activation;
    multiply_rows<Rows, Columns>(
        given, given_stride, weights_ + Code::matrix_parameters + first_weight(layer),
        [inputs, activation](int row, int column, float first, float second) {
          Half* pair = inputs + row * stride + column;
          store_halves(pair, first * slope_at_value(activation, to_float(pair[0])),
                       second * slope_at_value(activation, to_float(pair[1])));
        });
  }

  // The warps take the matrix's tiles in turn, each over all the block's samples.
  template <int Rows, int Columns>
  TREADLE_FIELD_INLINE void add_weight_gradients(int layer, const Half* given,
                                                 int given_stride) const {
    constexpr int across = Columns / tile_size;
#pragma unroll 1
    for (int tile = warp_index(); tile < Rows / tile_size * across;
         tile += Code::threads / warp_size) {
      const int row = tile / across * tile_size;
      const int column = tile % across * tile_size;
      TileSums sums = {};
#pragma unroll 2
      for (int sample = 0; sample < Code::threads; sample += tile_size) {
        multiply_add(sums, load_transposed(given + sample * given_stride + row, given_stride),
                     load_transposed(inputs_of(layer) + sample * stride + column, stride));
      }
      float* corner = sums_ + first_weight(layer) + row * Columns + column;
#pragma unroll
      for (int i = 0; i < tile_elements; i += 2) {
        float* pair = corner + tile_row(i) * Columns + tile_column(i);
        const Pack<float, 2> before = has_sums_ ? load_pack<2>(pair) : Pack<float, 2>{};
        store_pack<2>(pair, {{fmaf(sums.values[i], unscale_, before[0]),
                              fmaf(sums.values[i + 1], unscale_, before[1])}});
      }
    }
  }

  const Half* weights_;
  float* sums_;  // the block's
  float unscale_ = 1;
  bool has_sums_ = false;
};

}  // namespace treadle::gpu::fields
