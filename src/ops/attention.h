#pragma once

#include <span>

#include "core/backend.h"
#include "core/inputs.h"
#include "treadle/tensor.h"

namespace treadle {

// Queries, keys and values are [rows, heads × head_size].

// It only refers to its tensors, which are float32 and on the queries' device. AttentionArgs says
// how they make a score.
struct AttentionOptions {
  float scale = 1;
  bool causal = false;
  const Tensor& relative_bias = absent;  // [heads, 2 × reach + 1]
  AttentionWindow window;                // Mistral's window of 4096 is {.before = 4095}
  float score_cap = 0;                   // or none
  const Tensor& slopes = absent;         // ALiBi's: [heads]
  // Shaw's: [distances, head_size], either or both. The first row serves keys that are
  // `relative_before` or more positions before the query, and each next row one position later.
  const Tensor& relative_keys = absent;
  const Tensor& relative_values = absent;
  int64_t relative_before = 0;
  // Receives the scores of these heads, before the softmax: [heads × rows, keys].
  std::span<const int32_t> scored_heads;
  const Tensor& scores = absent;
};

// Writes each span's rows into its pages.
void store_keys_values(const Tensor& keys, const Tensor& values, const KvView& cache);

// Over stored keys and values. The spans cover the rows in order.
Tensor attention(const Tensor& queries, const KvView& cache, const AttentionOptions& options);

// One softmax over the keys of `cache` and all those of `memory`, as in T5Gemma2's decoder. Only
// the scale and the cap apply to the memory's, and the scores that are reported are theirs.
Tensor merged_attention(const Tensor& queries, const KvView& cache, const KvView& memory,
                        const AttentionOptions& options);

// With no cache: each run of `lengths` rows attends to itself. This one has gradients. Without
// them, the keys and values are rounded to `page_dtype`.
Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 std::span<const int64_t> lengths, int64_t head_size,
                 const AttentionOptions& options, DType page_dtype = DType::float32);

// [positions, 2 × frequencies], from int32 positions. Turning by them multiplies by `magnitude`.
Tensor rotary_angles(const Tensor& positions, const Tensor& frequencies, float magnitude = 1);

// Turns the heads in the first `columns` of each row by that row's angles. It does so in place,
// unless `rows` needs a gradient. Heads are as wide as the angles, unless a larger `head_size` is
// given: then the rest of each head stays as it is.
Tensor rotate(const Tensor& rows, int64_t columns, const Tensor& angles, int64_t head_size = 0);

}  // namespace treadle
