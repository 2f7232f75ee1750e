#pragma once

#include <memory>
#include <vector>

#include "core/kv_layout.h"

namespace treadle {

// One sequence's keys and values, for every layer. A copy is a fork: the two share their pages, and
// the first to grow copies only the last, partly filled one.
class KvCache {
 public:
  int64_t length() const { return length_; }

  // Makes room for `count` more positions, which the caller then writes.
  void grow(int64_t count, const KvLayout& layout);

  // For `rows` rows of a batch from `first_row` on. The span lasts until this cache grows or dies.
  KvSpan span(int64_t first_row, int64_t rows, int64_t first_position) const {
    return {first_row, rows, first_position, length_, addresses_.data()};
  }

 private:
  std::vector<std::shared_ptr<Storage>> pages_;
  std::vector<std::byte*> addresses_;
  int64_t length_ = 0;
};

}  // namespace treadle
