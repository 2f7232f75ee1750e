#include "core/storage.h"

#include "core/allocator.h"
#include "core/errors.h"
#include "core/gpu/queue.h"

namespace treadle {
namespace {

using Block = CachingAllocator::Block;

class HostStorage final : public Storage {
 public:
  HostStorage(std::byte* memory, int64_t bytes) : Storage(memory, bytes, {}) {}
};

// Puts a storage and its reference count in its block's note, and releases the block with them.
template <class T>
struct InBlock {
  using value_type = T;

  explicit InBlock(Block* owned) : block(owned) {}
  template <class Other>
  InBlock(const InBlock<Other>& other) : block(other.block) {}
  bool operator==(const InBlock&) const = default;

  T* allocate(size_t /*one*/) const {
    static_assert(sizeof(T) <= Block::note_bytes && alignof(T) <= alignof(void*));
    return static_cast<T*>(block->note());
  }
  void deallocate(T* /*note*/, size_t /*one*/) const { host_allocator().release(block); }

  Block* block;
};

}  // namespace

std::shared_ptr<Storage> Storage::allocate(int64_t bytes, Device device) {
  if (!device.is_cpu()) return gpu::allocate(bytes, device);
  Block* block = host_allocator().allocate(bytes);
  return std::allocate_shared<HostStorage>(InBlock<HostStorage>(block), block->memory(), bytes);
}

void fail_on_pending(const Tensor& tensor) {
  fail<RecordingError>(
      "a {} {} tensor was recorded, and has no values: return it from its compiled function, or "
      "call eval() in its lazy scope",
      name_of(tensor.dtype()), to_string(tensor.shape()));
}

}  // namespace treadle
