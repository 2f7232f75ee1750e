#pragma once

// Which part of a layer a rank holds.

#include "nn/layers.h"

namespace treadle {

struct Range {
  int64_t first = 0;
  int64_t count = 0;

  Range scaled(int64_t factor, int64_t offset = 0) const {
    return {offset + first * factor, count * factor};
  }
};

struct HeadShare {
  Range queries;
  Range keys;
};

// Whole key heads with their queries, or with more ranks than key heads, some of one's queries.
// Both take null for a single rank, and throw an ArgumentError if a rank would get nothing.
HeadShare share_of_heads(const AttentionShape& shape, const Ranks* ranks);
Range share_of_units(int64_t inner_width, const Ranks* ranks);

}  // namespace treadle
