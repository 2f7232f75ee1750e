#pragma once

// Bias, activation, gate and residual.

#include "backends/gpu/device/device.cuh"
#include "backends/gpu/products/args.h"

namespace treadle::gpu::products {

__device__ inline float activate(Activation activation, float x) {
  if (activation == Activation::none) return x;
  if (activation == Activation::relu) return x < 0 ? 0 : x;
  if (activation == Activation::tanh) return tanhf(x);
  if (activation == Activation::gelu) return x < -16 ? 0 : 0.5F * x * erfcf(-0.707106781F * x);
  // For gelu_tanh, 2 × √(2/π) × (x + 0.044715 x³).
  const float gate = activation == Activation::silu ? x : x * (0.0713548163F * x * x + 1.59576912F);
  return gate < -80 ? 0 : x / (1 + expf(-gate));
}

// All that an output needs but its sums, so that it can be fetched while they are computed.
struct Ending {
  float* target = nullptr;  // null outside the output
  RowTerms terms;
  float bias = 0;
  float partner_bias = 0;
  float residual = 0;
};

__device__ inline Ending ending_at(const Epilogue& epilogue, int64_t row, int64_t column) {
  Ending ending;
  if (row >= epilogue.output.rows || column >= epilogue.output.columns) return ending;
  ending.target = epilogue.output[row] + column;
  if (epilogue.row_terms != nullptr) ending.terms = epilogue.row_terms[row];
  if (epilogue.bias != nullptr) {
    ending.bias = epilogue.bias[column];
    if (epilogue.gated) ending.partner_bias = epilogue.bias[epilogue.output.columns + column];
  }
  if (epilogue.residual.data != nullptr) ending.residual = epilogue.residual[row][column];
  return ending;
}

__device__ inline void finish(const Epilogue& epilogue, const Ending& ending, float sum,
                              float partner_sum) {
  const RowTerms terms = ending.terms;
  float value = activate(epilogue.activation, sum * terms.factor + terms.offset + ending.bias);
  if (epilogue.gated) value *= partner_sum * terms.factor + terms.offset + ending.partner_bias;
  *ending.target = value + ending.residual;
}

}  // namespace treadle::gpu::products
