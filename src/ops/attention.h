#pragma once

#include <span>

#include "core/backend.h"
#include "core/inputs.h"
#include "treadle/tensor.h"

namespace treadle {

// Queries, keys and values are [rows, heads × head_size].

// It only refers to its tensors.
struct AttentionOptions {
  float scale = 1;
  bool causal = false;
  const Tensor& relative_bias = absent;  // as in AttentionArgs
  // Receives the scores of these heads, before the softmax: [heads × rows, keys].
  std::span<const int32_t> scored_heads;
  const Tensor& scores = absent;
};

// Writes each span's rows into its pages.
void store_keys_values(const Tensor& keys, const Tensor& values, const KvView& cache);

// Over stored keys and values. The spans cover the rows in order.
Tensor attention(const Tensor& queries, const KvView& cache, const AttentionOptions& options);

// With no cache: each run of `lengths` rows attends to itself. This one has gradients. Without
// them, the keys and values are rounded to `page_dtype`.
Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 std::span<const int64_t> lengths, int64_t head_size,
                 const AttentionOptions& options, DType page_dtype = DType::float32);

// [positions, head_size], from int32 positions and head_size / 2 frequencies.
Tensor rotary_angles(const Tensor& positions, const Tensor& frequencies);

// Turns the heads in the first `columns` of each row by that row's angles. It does so in place,
// unless `rows` needs a gradient.
Tensor rotate(const Tensor& rows, int64_t columns, const Tensor& angles);

}  // namespace treadle
