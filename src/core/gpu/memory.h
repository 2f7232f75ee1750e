#pragma once

// A GPU's memory. Each stream has pools of its own, so a block can be reused at once: the stream
// runs its old work before the new. A block that another stream or library may still be using waits
// in limbo until the whole device has been idle.

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "core/allocator.h"
#include "core/function_ref.h"
#include "core/gpu/driver.h"
#include "core/storage.h"
#include "treadle/device.h"

namespace treadle::gpu {

struct DeviceState;
struct StreamState;

// Temporaries of graphs lie apart from what lives longer, so that their addresses repeat. Tables
// are written ahead of gathered commands, which may use any other block.
enum class Pool : uint8_t { general, graphs, tables };

// The caller holds a Queue for all but the release of a storage.
class DeviceMemory final : public CachingAllocator::Source {
 public:
  explicit DeviceMemory(DeviceState& device);

  std::shared_ptr<Storage> allocate(int64_t bytes, StreamState& stream, Pool pool);
  // Waits for the device, and frees what is in limbo.
  void settle();
  // The same, and then gives back what it can.
  void trim();
  // The vendor's runtime allocates too: workspaces, and kernels' code and stacks. If `call` finds
  // no room for those, it is made again after a trim.
  void with_room(FunctionRef<void()> call);
  // For such a call that can't be made again. The next allocation trims.
  void note_shortage() { ran_out_ = true; }
  MemoryUsage usage() const { return {in_use_, reserved_}; }
  // Whether every storage is an allocation of its own, so that memory checkers see its bounds.
  bool is_exact() const { return exact_; }

 private:
  class Holder;
  struct Piece {
    std::span<std::byte> memory;
    CachingAllocator* pool = nullptr;  // null if it is exact
    CachingAllocator::Block* block = nullptr;
  };

  std::span<std::byte> reserve(int64_t bytes, const CachingAllocator::Usage& usage) override;
  void release(std::span<std::byte> segment) override;
  std::span<std::byte> reserve_between(int64_t least, int64_t most);
  Piece take(int64_t bytes, CachingAllocator& pool);
  void give_back(const Piece& piece, bool at_once);

  DeviceState& device_;
  const bool exact_;
  // Whether the last allocation failed. What its caller then frees may fill the device with cached
  // blocks, and leave the vendor's libraries no room for a workspace or a kernel's code.
  bool ran_out_ = false;
  std::atomic<int64_t> in_use_ = 0;
  std::atomic<int64_t> reserved_ = 0;
  std::mutex limbo_mutex_;
  std::vector<Piece> limbo_;
  std::atomic<int64_t> limbo_bytes_ = 0;
};

}  // namespace treadle::gpu
