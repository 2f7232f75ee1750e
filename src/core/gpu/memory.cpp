#include "core/gpu/memory.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/gpu/state.h"
#include "core/platform/environment.h"

namespace treadle::gpu {
namespace {

constexpr int64_t alignment = 256;
constexpr int64_t page_bytes = int64_t{2} << 20;
// A piece counts as a page at least, which bounds their number too.
constexpr int64_t max_limbo_bytes = int64_t{512} << 20;

}  // namespace

class DeviceMemory::Holder final : public Storage {
 public:
  Holder(const Piece& piece, int64_t bytes, StreamState& stream)
      : Storage(piece.memory.data(), bytes, stream.device.device),
        piece_(piece),
        stream_(stream),
        foreign_uses_(stream.foreign_uses) {
    stream.device.memory.in_use_ += bytes;
  }
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;

  ~Holder() override {
    if (stream_.device.is_inherited()) return;
    stream_.device.memory.in_use_ -= bytes();
    stream_.device.memory.give_back(piece_, !exposed() && stream_.foreign_uses == foreign_uses_);
  }

 private:
  Piece piece_;
  StreamState& stream_;
  uint64_t foreign_uses_;
};

DeviceMemory::DeviceMemory(DeviceState& device)
    : device_(device), exact_(platform::environment_flag("TREADLE_GPU_EXACT_MEMORY")) {}

std::shared_ptr<Storage> DeviceMemory::allocate(int64_t bytes, StreamState& stream, Pool pool) {
  if (bytes < 0 || bytes > device_.facts.memory_bytes) {
    fail<OutOfMemoryError>("out of memory on {}: cannot allocate {} bytes, since it has {} in all",
                           to_string(device_.device), bytes, device_.facts.memory_bytes);
  }
  if (std::exchange(ran_out_, false)) trim();
  if (limbo_bytes_ > max_limbo_bytes && device_.gathering == nullptr) settle();
  CachingAllocator& allocator = stream.pools[static_cast<size_t>(pool)];
  Piece piece;
  try {
    piece = take(bytes, allocator);
  } catch (const OutOfMemoryError&) {
    trim();
    ran_out_ = true;
    piece = take(bytes, allocator);
    ran_out_ = false;
  }
  return std::make_shared<Holder>(piece, bytes, stream);
}

DeviceMemory::Piece DeviceMemory::take(int64_t bytes, CachingAllocator& pool) {
  bytes = std::max<int64_t>(bytes, 1);
  if (exact_) return {reserve_between(bytes, bytes)};
  CachingAllocator::Block* block = pool.allocate(round_up(bytes, alignment));
  return {{block->memory(), static_cast<size_t>(bytes)}, &pool, block};
}

void DeviceMemory::give_back(const Piece& piece, bool at_once) {
  if (at_once && piece.pool != nullptr) return piece.pool->release(piece.block);
  const std::lock_guard lock(limbo_mutex_);
  limbo_.push_back(piece);
  limbo_bytes_ += std::max<int64_t>(std::ssize(piece.memory), page_bytes);
}

void DeviceMemory::settle() {
  device_.flush();
  std::vector<Piece> pieces;
  {
    const std::lock_guard lock(limbo_mutex_);
    pieces.swap(limbo_);
    limbo_bytes_ = 0;
  }
  device_.driver.synchronize_device();
  for (const Piece& piece : pieces) {
    if (piece.pool == nullptr) {
      release(piece.memory);
    } else {
      piece.pool->release(piece.block);
    }
  }
}

void DeviceMemory::trim() {
  settle();
  for (StreamState& stream : device_.streams) {
    stream.graphs.clear();
    for (CachingAllocator& pool : stream.pools) pool.trim();
  }
}

void DeviceMemory::with_room(FunctionRef<void()> call) {
  try {
    call();
  } catch (const OutOfMemoryError&) {
    trim();
    call();
  }
}

// Segments grow with their pool, so that a small program reserves little.
std::span<std::byte> DeviceMemory::reserve(int64_t bytes, const CachingAllocator::Usage& usage) {
  const int64_t least = round_up(bytes, page_bytes);
  return reserve_between(
      least, std::max(least, std::min(usage.reserved, CachingAllocator::segment_bytes)));
}

std::span<std::byte> DeviceMemory::reserve_between(int64_t least, int64_t most) {
  int64_t bytes = most;
  std::byte* memory = device_.driver.allocate(bytes);
  if (memory == nullptr && least < most) memory = device_.driver.allocate(bytes = least);
  if (memory == nullptr) {
    fail<OutOfMemoryError>(
        "out of memory on {}: cannot allocate {} bytes, with {} of its {} in use here; use a "
        "smaller batch or compute type",
        to_string(device_.device), least, in_use_.load(), device_.facts.memory_bytes);
  }
  reserved_ += bytes;
  return {memory, static_cast<size_t>(bytes)};
}

void DeviceMemory::release(std::span<std::byte> segment) {
  device_.driver.release(segment.data());
  reserved_ -= std::ssize(segment);
}

}  // namespace treadle::gpu
