#pragma once

// What models compute, and don't learn, to tell positions apart. All tensors are float32, on the
// CPU.

#include <cstdint>
#include <vector>

#include "treadle/tensor.h"

namespace treadle {

// No file bounds the size of a table that is computed.
inline constexpr int64_t max_computed_positions = 16384;
inline constexpr int64_t max_bucket_reach = 65536;

// [positions, width], where each row is all the sines and then all the cosines. The longest wave of
// the first falls short of 10,000 × 2π, as in Marian. That of the second reaches it, as in Fairseq
// and OpenNMT, and its first row is for position `first`.
Tensor sinusoids(int64_t positions, int64_t width);
Tensor fairseq_sinusoids(int64_t positions, int64_t width, int64_t first);

// ALiBi's, for each head, times `scale`. The least is 2 to the power of −`max_bias`.
Tensor alibi_slopes(int64_t heads, float scale = 1, double max_bias = 8);

// T5's biases [buckets, heads], spread over distances as attention takes them. There must be 4 or
// more buckets. `reach` must be above half of them, and at most `most_bucket_reach`.
Tensor spread_buckets(const Tensor& table, int64_t reach, bool two_sided);
int64_t most_bucket_reach(int64_t heads);

// Where a rotary embedding turns neighbouring elements together, a head's elements must be stored
// in this order: the even ones of the first `turned`, the odd ones, and then the rest.
std::vector<int32_t> rotary_pair_order(int64_t heads, int64_t head_size, int64_t turned);

}  // namespace treadle
