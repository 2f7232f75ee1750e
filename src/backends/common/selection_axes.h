#pragma once

// The arithmetic of gather and scatter. GPU kernels include this too.

#include <cstdint>

namespace treadle::selecting {

// A distance, in elements, in each operand of a walk. The plain operand is the one that has an
// element for each position: a gather's result, a scatter's values, or an index tensor.
struct Distances {
  int64_t indexed = 0;
  int64_t plain = 0;
  int64_t table = 0;

  constexpr Distances plus(int64_t count, const Distances& step) const {
    return {indexed + count * step.indexed, plain + count * step.plain, table + count * step.table};
  }
  bool operator==(const Distances&) const = default;
};

struct Axis {
  int64_t size = 1;
  Distances step;
};

// An index tensor's dtype and IndexMode, and the size of its axis.
struct IndexRange {
  int64_t size = 0;
  bool is_signed = true;
  bool counts_from_end = false;
  bool clips = false;
  bool wraps = false;

  constexpr bool takes_any() const { return (clips || wraps) && size > 0; }

  // In [0, size), or -1 for a bad index.
  constexpr int64_t position_of(int64_t index) const {
    if (index >= 0 && index < size) return index;
    const bool negative = is_signed && index < 0;
    if (counts_from_end && negative && index >= -size) return index + size;
    if (!takes_any()) return -1;
    if (clips) return negative ? 0 : size - 1;
    return negative ? (index + 1) % size + size - 1
                    : static_cast<int64_t>(static_cast<uint64_t>(index) % size);
  }
};

}  // namespace treadle::selecting
