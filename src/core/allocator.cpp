#include "core/allocator.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/platform/fork.h"
#include "core/platform/memory.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace treadle {
namespace {

constexpr int64_t max_block_bytes = int64_t{1} << 46;

void release_segment(std::byte* memory, int64_t bytes) {
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  platform::release_pages(memory, bytes);
}

}  // namespace

CachingAllocator::~CachingAllocator() {
  for (auto block = blocks_.begin(); block != blocks_.end();) {
    std::byte* segment = block->first;
    int64_t bytes = block->second.bytes;
    while (continues_segment(++block)) bytes += block->second.bytes;
    release_segment(segment, bytes);
  }
}

std::byte* CachingAllocator::allocate(int64_t bytes) {
  if (bytes < 0 || bytes > max_block_bytes) {
    fail<OutOfMemoryError>("cannot allocate {} bytes", bytes);
  }
  const int64_t needed = round_up(std::max<int64_t>(bytes, 1), alignment);
  const std::lock_guard lock(mutex_);
  auto fit = free_by_size_.lower_bound({needed, nullptr});
  if (fit == free_by_size_.end()) {
    add_segment(needed);
    fit = free_by_size_.lower_bound({needed, nullptr});
  }
  const auto [available, memory] = *fit;
  free_by_size_.erase(fit);
  Block& block = blocks_.at(memory);
  block.bytes = needed;
  block.free = false;
  if (available > needed) {
    blocks_.emplace(memory + needed, Block{available - needed, true, false});
    free_by_size_.emplace(available - needed, memory + needed);
  }
  usage_.in_use += needed;
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  return memory;
}

void CachingAllocator::release(std::byte* memory) {
  const std::lock_guard lock(mutex_);
  auto block = blocks_.find(memory);
  ASAN_POISON_MEMORY_REGION(memory, block->second.bytes);
  usage_.in_use -= block->second.bytes;
  block->second.free = true;
  if (const auto next = std::next(block); continues_segment(next) && next->second.free) {
    free_by_size_.erase({next->second.bytes, next->first});
    block->second.bytes += next->second.bytes;
    blocks_.erase(next);
  }
  if (continues_segment(block) && std::prev(block)->second.free) {
    const auto previous = std::prev(block);
    free_by_size_.erase({previous->second.bytes, previous->first});
    previous->second.bytes += block->second.bytes;
    blocks_.erase(block);
    block = previous;
  }
  const bool whole_segment = block->second.starts_segment && !continues_segment(std::next(block));
  if (whole_segment && usage_.reserved - usage_.in_use > max_idle_bytes) {
    release_segment(block->first, block->second.bytes);
    usage_.reserved -= block->second.bytes;
    blocks_.erase(block);
  } else {
    free_by_size_.emplace(block->second.bytes, block->first);
  }
}

CachingAllocator::Usage CachingAllocator::usage() {
  const std::lock_guard lock(mutex_);
  return usage_;
}

void CachingAllocator::add_segment(int64_t bytes) {
  const int64_t size = round_up(std::max(bytes, segment_bytes), platform::huge_page_bytes);
  std::byte* memory = platform::reserve_pages(size);
  if (memory == nullptr) {
    fail<OutOfMemoryError>("out of memory: cannot allocate {} bytes, with {} in use", bytes,
                           usage_.in_use);
  }
  ASAN_POISON_MEMORY_REGION(memory, size);
  blocks_.emplace(memory, Block{size, true, true});
  free_by_size_.emplace(size, memory);
  usage_.reserved += size;
}

bool CachingAllocator::continues_segment(Blocks::iterator block) const {
  return block != blocks_.end() && !block->second.starts_segment;
}

CachingAllocator& host_allocator() {
  // Never destroyed, so that tensors with static lifetime can be released at any time.
  static CachingAllocator* const instance = [] {
    auto* created = new CachingAllocator;
    platform::hold_across_fork(created->mutex_);
    return created;
  }();
  return *instance;
}

}  // namespace treadle
