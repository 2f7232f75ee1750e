#pragma once

#include "ops/attention.h"

namespace treadle {

// `attention` with no cache, in ordinary ops, so it has gradients and can be recorded. It holds
// every score at once, whatever the window. The options have been checked.
Tensor decomposed_attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                            std::span<const int64_t> lengths, int64_t head_size,
                            const AttentionOptions& options);

}  // namespace treadle
