#pragma once

#include <cstddef>
#include <cstdint>

#include "core/arithmetic.h"
#include "treadle/tensor.h"

namespace treadle {

// A page holds the keys and values of 16 consecutive positions as [layer][head][keys, values].
// On a CPU, keys are [head_size][16 positions] and values are [head_size / 16][16 positions][16],
// so that both of attention's products read rows of 16. A GPU orders a head's elements in tiles.
struct KvLayout {
  static constexpr int64_t page_positions = 16;

  int64_t layers = 1;
  int64_t heads = 0;
  int64_t head_size = 0;
  DType dtype = DType::float32;  // or float16

  int64_t padded_head_size() const { return round_up(head_size, page_positions); }
  // These two count elements.
  int64_t values_offset() const { return padded_head_size() * page_positions; }
  int64_t head_offset(int64_t layer, int64_t head) const {
    return (layer * heads + head) * 2 * values_offset();
  }
  int64_t page_bytes() const { return head_offset(layers, 0) * size_of(dtype); }
};

// Consecutive rows of a ragged batch that use the same keys and values.
struct KvSpan {
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t first_position = 0;  // of the first row
  int64_t key_count = 0;
  std::byte* const* pages = nullptr;
};

}  // namespace treadle
