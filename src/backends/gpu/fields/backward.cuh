#pragma once

// From the gradients of a sample's columns to those of its inputs and of the grids' entries.

#include "backends/gpu/device/device.cuh"
#include "backends/gpu/fields/args.h"
#include "backends/gpu/fields/sample.cuh"

namespace treadle::gpu::fields {

// One thread's way into the gradients of the encoding's parameters.
template <class Code>
class EntrySums {
 public:
  __device__ explicit EntrySums(const FusedArgs& args) : args_(args) {
    if (!Code::deterministic || args.fixed_sums == nullptr) return;
    const uint32_t largest = *args.largest;
    if (largest < infinity_bits) factor_ = ldexp(1.0, fixed_point_shift(largest, args.pass.count));
  }

  template <class Level>
  TREADLE_FIELD_INLINE void add(int64_t place, float weight, const float* gradients) {
    constexpr int features = Level::get().count;
    constexpr bool pairs = features > 1 && Level::get().first % 2 == 0;
    if constexpr (Code::deterministic) {
#pragma unroll
      for (int i = 0; i < features; ++i) add_exactly(place + i, weight * gradients[i]);
    } else {
      float* entry = args_.pass.parameter_gradients + Code::matrix_parameters + place;
#pragma unroll
      for (int i = 0; i < features; i += pairs ? 2 : 1) {
        if constexpr (pairs) {
          add_pair(entry + i, weight * gradients[i], weight * gradients[i + 1]);
        } else {
          atomicAdd(entry + i, weight * gradients[i]);
        }
      }
    }
  }

  __device__ void finish() const {
    if (largest_ != 0) atomicMax(args_.largest, largest_);
  }

 private:
  TREADLE_FIELD_INLINE static void add_pair(float* to, float first, float second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(to), "f"(first), "f"(second));
#else
    atomicAdd(to, first);
    atomicAdd(to + 1, second);
#endif
  }

  TREADLE_FIELD_INLINE void add_exactly(int64_t place, float term) {
    if (args_.fixed_sums == nullptr) {
      const uint32_t bits = __float_as_uint(term) & 0x7FFFFFFFU;
      largest_ = bits > largest_ ? bits : largest_;
    } else if (factor_ != 0) {
      atomicAdd(reinterpret_cast<unsigned long long*>(args_.fixed_sums + place),
                static_cast<unsigned long long>(static_cast<long long>(term * factor_)));
    }
  }

  const FusedArgs& args_;
  double factor_ = 0;
  uint32_t largest_ = 0;
};

// A thread's sample. The arrays have an element to spare, since they may be empty.
template <class Code>
struct Sample {
  int64_t index;
  bool present;  // the batch may end within a tile
  float inputs[Code::input_dims];
  float columns[Code::column_count + 1];
  float gradients[Code::column_count + 1];
  float input_gradients[Code::input_dims];

  TREADLE_FIELD_INLINE static Tables<16> tables(const PassArgs& pass) {
    return {pass.parameters + Code::matrix_parameters};
  }

  TREADLE_FIELD_INLINE void read(const PassArgs& pass, int64_t tile) {
    index = tile * Code::threads + threadIdx.x;
    present = index < pass.count;
    read_inputs(pass);
    encode(typename Code::Forward(), inputs, tables(pass), columns);
  }

  TREADLE_FIELD_INLINE void read_inputs(const PassArgs& pass) {
#pragma unroll
    for (int dim = 0; dim < Code::input_dims; ++dim) {
      inputs[dim] = present ? pass.inputs[index * Code::input_dims + dim] : 0;
    }
  }

  template <class... Each>
  TREADLE_FIELD_INLINE void backpropagate(Parts<Each...> /*reversed*/, const PassArgs& pass,
                                          EntrySums<Code>& sums) {
    if (!present) return;
    // Otherwise the compiler would keep every corner in registers all through the network.
    read_inputs(pass);
#pragma unroll
    for (int dim = 0; dim < Code::input_dims; ++dim) input_gradients[dim] = 0;
    (backpropagate_part<Each>(pass, sums), ...);
    if constexpr (Code::input_gradients) {
#pragma unroll
      for (int dim = 0; dim < Code::input_dims; ++dim) {
        pass.input_gradients[index * Code::input_dims + dim] = input_gradients[dim];
      }
    }
  }

  template <class Of>
  TREADLE_FIELD_INLINE void backpropagate_part(const PassArgs& pass, EntrySums<Code>& sums) {
    constexpr Part part = Of::get();
    if constexpr (part.kind == Part::Kind::sum || part.kind == Part::Kind::product) {
      spread(part, columns, gradients);
    }
    if constexpr (Code::input_gradients) {
      add_input_gradients<Of>(inputs, tables(pass), gradients, input_gradients);
    }
    if constexpr (Code::parameter_gradients && part.kind == Part::Kind::level) {
      const Cell<Of> cell(inputs);
      const float* own = gradients + part.column;
      if constexpr (part.stochastic && Cell<Of>::corners > 1) {
        sums.template add<Of>(cell.place_of(cell.drawn_corner(index)), 1, own);
      } else {
#pragma unroll
        for (int corner = 0; corner < Cell<Of>::corners; ++corner) {
          sums.template add<Of>(cell.place_of(corner), cell.weight_of(corner), own);
        }
      }
    }
  }
};

}  // namespace treadle::gpu::fields
