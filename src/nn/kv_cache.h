#pragma once

#include <memory>
#include <vector>

#include "core/kv_layout.h"

namespace treadle {

// What every layer keeps of one sequence: keys and values, or a recurrent state. A copy is a fork:
// the two share their memory, and the first to go on copies only the last, partly filled page, or
// the state.
class KvCache {
 public:
  int64_t length() const { return length_; }

  // Makes room for `count` more positions, which the caller then writes.
  void grow(int64_t count, const KvLayout& layout);

  // Counts `count` more positions of a recurrent model, and returns the `size` floats of its state
  // for the caller to update. They start as zeros.
  float* advance(int64_t count, int64_t size);

  // For `rows` rows of a batch from `first_row` on. The span lasts until this cache grows or dies.
  KvSpan span(int64_t first_row, int64_t rows, int64_t first_position) const {
    return {first_row, rows, first_position, length_, addresses_.data()};
  }

 private:
  std::vector<std::shared_ptr<Storage>> pages_;
  std::vector<std::byte*> addresses_;
  std::shared_ptr<Storage> state_;
  int64_t length_ = 0;
};

}  // namespace treadle
