#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "backends/gpu/forks/args.h"
#include "core/kv_layout.h"

namespace treadle {

// Where caches get their pages and states, which are all of one size.
class CacheMemory {
 public:
  struct Page {
    std::weak_ptr<Storage> storage;
    std::byte* address = nullptr;
  };

  explicit CacheMemory(Device device = {}, bool logs = false) : device_(device), logs_(logs) {}

  std::shared_ptr<Storage> allocate(int64_t bytes);
  // On a GPU, where a launch for each would cost more than a decode step, the copy has its values
  // only after `finish_copies`. The original must last until then.
  std::shared_ptr<Storage> copy_of(const Storage& original);
  void finish_copies();

  // All that it has made, if it logs, for other ranks to do likewise.
  std::span<const Page> logged_pages() const { return logged_pages_; }
  std::span<const gpu::Fork> logged_copies() const { return logged_copies_; }

 private:
  Device device_;
  bool logs_;
  std::vector<Page> logged_pages_;
  std::vector<gpu::Fork> logged_copies_;
  std::vector<gpu::Fork> waiting_;
  int64_t waiting_bytes_ = 0;  // of each
};

// What every layer keeps of one sequence: keys and values, or a recurrent state. A copy is a fork:
// the two share their memory, and the first to go on copies only the last, partly filled page, or
// the state.
class KvCache {
 public:
  int64_t length() const { return length_; }

  // Rotary scalings that depend on a sequence's length go by the whole prompt's, though it comes in
  // chunks.
  void plan(int64_t length) { planned_length_ = length; }
  int64_t planned_length() const { return std::max(planned_length_, length_); }

  // Makes room for `count` more positions, which the caller then writes.
  void grow(int64_t count, const KvLayout& layout, CacheMemory& memory);
  // The same, with any copy finished.
  void grow(int64_t count, const KvLayout& layout, Device device = {});

  // Forgets the positions from `length` on, if it has any. A recurrent state must have none.
  void truncate(int64_t length);

  // Counts `count` more positions of a recurrent model, and returns the `size` floats of its state
  // for the caller to update. They start as zeros.
  float* advance(int64_t count, int64_t size, CacheMemory& memory);

  // For `rows` rows of a batch from `first_row` on. The span lasts until this cache grows or dies.
  KvSpan span(int64_t first_row, int64_t rows, int64_t first_position) const {
    return {first_row, rows, first_position, length_, addresses_.data()};
  }

 private:
  std::vector<std::shared_ptr<Storage>> pages_;
  std::vector<std::byte*> addresses_;
  std::shared_ptr<Storage> state_;
  int64_t length_ = 0;
  int64_t planned_length_ = 0;
};

}  // namespace treadle
