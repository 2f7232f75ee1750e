#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "treadle/tensor.h"

namespace treadle {

// The memory behind tensors. A subclass owns it: the allocator's block, or a mapped file.
class Storage {
 public:
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  // Uninitialized, and aligned to 64 bytes.
  static std::shared_ptr<Storage> allocate(int64_t bytes, Device device = {});

  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  Device device() const { return device_; }

  // Counts the in-place writes that passed through the door for ops.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  void note_write() { version_.fetch_add(1, std::memory_order_relaxed); }

  // A hint that a range won't be read again soon, on which a mapped file gives its pages back.
  virtual void done_reading(const std::byte* /*begin*/, int64_t /*bytes*/) const {}

 protected:
  Storage(std::byte* data, int64_t bytes, Device device)
      : data_(data), bytes_(bytes), device_(device) {}

 private:
  std::byte* data_;
  int64_t bytes_;
  Device device_;
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace treadle
