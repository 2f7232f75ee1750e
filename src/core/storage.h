#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "treadle/tensor.h"

namespace treadle {

// The memory behind tensors. A subclass owns it: the allocator's block, a mapped file, another
// library's array, or a recorded result.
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

  bool writable() const { return writable_; }
  // Whether another library holds this memory too, and may write to it unseen.
  bool exposed() const { return exposed_.load(std::memory_order_relaxed); }
  void expose() { exposed_.store(true, std::memory_order_relaxed); }
  // Whether it stands for a recorded result, and has no memory yet.
  bool pending() const { return data_ == nullptr && bytes_ > 0; }

  // A hint that a range won't be read again soon, on which a mapped file gives its pages back.
  virtual void done_reading(const std::byte* /*begin*/, int64_t /*bytes*/) const {}

 protected:
  Storage(std::byte* data, int64_t bytes, Device device, bool writable = true)
      : data_(data), bytes_(bytes), device_(device), writable_(writable) {}

  // A tensor keeps the address that it finds, so one that must follow is made while this is
  // pending.
  void point_to(std::byte* data) { data_ = data; }

 private:
  std::byte* data_;
  int64_t bytes_;
  Device device_;
  std::atomic<uint64_t> version_ = 0;
  bool writable_;
  std::atomic<bool> exposed_ = false;
};

// For a tensor whose storage is pending, where its values are needed.
[[noreturn]] void fail_on_pending(const Tensor& tensor);

}  // namespace treadle
