#pragma once

// The body of a field's generated kernel. `Code` holds the field and the pass as constants; see
// source.cpp.

#include "backends/gpu/fields/backward.cuh"
#include "backends/gpu/fields/network.cuh"

namespace treadle::gpu::fields {

// The gradients of the sums before the output activation. Returns the sample's share of the loss.
template <class Code>
TREADLE_FIELD_INLINE float seed_gradients(const PassArgs& pass, int64_t sample,
                                          const float* outputs, float* gradients) {
  constexpr int dims = Code::output_dims;
  const float share = 1 / static_cast<float>(pass.count * dims);
  float total = 0;
#pragma unroll
  for (int i = 0; i < dims; ++i) {
    gradients[i] = pass.given[sample * dims + i];
    if constexpr (Code::loss != Loss::none) {
      const float pdf = pass.pdf != nullptr ? pass.pdf[sample * dims + i] : 1;
      const Sloped term =
          loss_term(Code::loss, outputs[i], gradients[i], pdf, luminance_of(outputs, dims));
      total += term.value * share;
      gradients[i] = term.slope * share;
    }
    gradients[i] *= slope_at_value(Code::output_activation, outputs[i]);
  }
  return total;
}

template <class Code>
TREADLE_FIELD_INLINE void write_outputs(const PassArgs& pass, const Sample<Code>& sample,
                                        const float* outputs) {
  if (!sample.present) return;
#pragma unroll
  for (int i = 0; i < Code::output_dims; ++i) {
    pass.outputs[sample.index * Code::output_dims + i] = outputs[i];
  }
}

template <class Code>
TREADLE_FIELD_INLINE void run_encoding(const FusedArgs& args, EntrySums<Code>& sums) {
  const PassArgs& pass = args.pass;
  for (int64_t tile = blockIdx.x; tile * Code::threads < pass.count; tile += gridDim.x) {
    Sample<Code> sample;
    sample.read(pass, tile);
    if constexpr (Code::backward) {
      if (!sample.present) continue;
      seed_gradients<Code>(pass, sample.index, sample.columns, sample.gradients);
      sample.backpropagate(typename Code::Reversed(), pass, sums);
    } else {
      write_outputs(pass, sample, sample.columns);
    }
  }
}

template <class Code>
TREADLE_FIELD_INLINE void run_network(const FusedArgs& args, EntrySums<Code>& sums) {
  const PassArgs& pass = args.pass;
  Network<Code> network(args);
  [[maybe_unused]] float loss = 0;
  for (int64_t tile = blockIdx.x; tile * Code::threads < pass.count; tile += gridDim.x) {
    Sample<Code> sample;
    sample.read(pass, tile);
    if (!sample.present) {
      // Zeros, since whatever it gave would be multiplied into the matrices' gradients.
#pragma unroll
      for (int i = 0; i < Code::encoded_width; ++i) sample.columns[i] = 0;
    }
    float outputs[Code::output_dims];
    network.forward(sample.columns, outputs);
    if constexpr (Code::backward) {
      float gradients[Code::output_dims] = {};
      if (sample.present) loss += seed_gradients<Code>(pass, sample.index, outputs, gradients);
      network.backward(gradients, sample.gradients);
      sample.backpropagate(typename Code::Reversed(), pass, sums);
    } else {
      write_outputs(pass, sample, outputs);
    }
  }
  if constexpr (Code::loss != Loss::none) {
    loss = block_reduce(loss, Sum());
    if (threadIdx.x == 0) args.sums[(blockIdx.x + 1) * args.sum_stride - 2] = loss;
  }
}

template <class Code>
TREADLE_FIELD_INLINE void run_generated(const FusedArgs& args) {
  EntrySums<Code> sums(args);
  if constexpr (Code::matrices == 0) {
    run_encoding(args, sums);
  } else {
    run_network(args, sums);
  }
  sums.finish();
}

}  // namespace treadle::gpu::fields
