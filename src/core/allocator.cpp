#include "core/allocator.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/platform/fork.h"
#include "core/platform/memory.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) static_cast<void>(0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) static_cast<void>(0)
#endif

namespace treadle {
namespace {

using Block = CachingAllocator::Block;

constexpr int64_t max_block_bytes = int64_t{1} << 46;

// Sizes that share their five leading bits share a class.
constexpr int class_of(int64_t bytes) {
  const auto units = static_cast<uint64_t>(bytes) / CachingAllocator::alignment;
  const int shift = std::max(static_cast<int>(std::bit_width(units)) - 5, 0);
  return 16 * shift + static_cast<int>(units >> shift);
}

std::span<std::byte> reserve_host_segment(int64_t bytes, int64_t in_use) {
  const int64_t size =
      round_up(std::max(bytes, CachingAllocator::segment_bytes), platform::huge_page_bytes);
  std::byte* memory = platform::reserve_pages(size);
  if (memory == nullptr) {
    fail<OutOfMemoryError>("out of memory: cannot allocate {} bytes, with {} in use", bytes,
                           in_use);
  }
  ASAN_POISON_MEMORY_REGION(memory, size);
  return {memory, static_cast<size_t>(size)};
}

}  // namespace

CachingAllocator::~CachingAllocator() {
  for (const auto& records : records_) {
    for (const Block& first : *records) {
      if (first.memory_ == nullptr || first.before_ != nullptr) continue;
      int64_t bytes = 0;
      for (const Block* block = &first; block != nullptr; block = block->after_) {
        bytes += block->bytes_;
      }
      release_segment(first.memory_, bytes);
    }
  }
}

Block* CachingAllocator::allocate(int64_t bytes) {
  static_assert(class_of(max_block_bytes) + 1 < class_count);
  if (bytes < 0 || bytes > max_block_bytes) {
    fail<OutOfMemoryError>("cannot allocate {} bytes", bytes);
  }
  const int64_t needed = round_up(std::max<int64_t>(bytes, 1), alignment);
  const std::lock_guard lock(mutex_);
  stock_records();
  Block* block = find_free(needed);
  if (block == nullptr) block = add_segment(needed);
  unlist(block);
  if (block->bytes_ > needed) split(block, needed);
  usage_.in_use += needed;
  if (source_ == nullptr) ASAN_UNPOISON_MEMORY_REGION(block->memory_, bytes);
  return block;
}

void CachingAllocator::release(Block* block) {
  const std::lock_guard lock(mutex_);
  if (source_ == nullptr) ASAN_POISON_MEMORY_REGION(block->memory_, block->bytes_);
  usage_.in_use -= block->bytes_;
  if (block->after_ != nullptr && block->after_->free_) {
    unlist(block->after_);
    absorb_next(block);
  }
  if (block->before_ != nullptr && block->before_->free_) {
    block = block->before_;
    unlist(block);
    absorb_next(block);
  }
  const bool whole_segment = block->before_ == nullptr && block->after_ == nullptr;
  if (whole_segment && source_ == nullptr && usage_.reserved - usage_.in_use > idle_limit_) {
    if (block->bytes_ > max_idle_bytes) dropped_huge_bytes_ += block->bytes_;
    drop_segment(block);
  } else {
    list_as_free(block);
  }
}

void CachingAllocator::trim() {
  const std::lock_guard lock(mutex_);
  drop_free_segments();
  idle_limit_ = max_idle_bytes;
  dropped_huge_bytes_ = 0;
}

void CachingAllocator::drop_free_segments() {
  for (Block* next : free_lists_) {
    while (next != nullptr) {
      Block* block = std::exchange(next, next->next_);
      if (block->before_ != nullptr || block->after_ != nullptr) continue;
      unlist(block);
      drop_segment(block);
    }
  }
}

CachingAllocator::Usage CachingAllocator::usage() {
  const std::lock_guard lock(mutex_);
  return usage_;
}

// Blocks of the request's own class may be too small, so only a few are tried. Any block of a
// higher class fits.
Block* CachingAllocator::find_free(int64_t bytes) const {
  constexpr int most_tried = 16;
  const int own = class_of(bytes);
  Block* block = free_lists_[own];
  for (int tried = 0; block != nullptr && tried < most_tried; ++tried, block = block->next_) {
    if (block->bytes_ >= bytes) return block;
  }
  for (int first = own + 1; first < class_count; first += 64 - first % 64) {
    const uint64_t listed = listed_classes_[first / 64] >> (first % 64);
    if (listed != 0) return free_lists_[first + std::countr_zero(listed)];
  }
  return nullptr;
}

// What is idle was too small, so it goes first, and a loop over growing sizes keeps only the
// latest.
void CachingAllocator::make_room_for_huge(int64_t bytes) {
  if (usage_.reserved - usage_.in_use > max_idle_bytes) drop_free_segments();
  const int64_t missed = std::min(bytes, dropped_huge_bytes_);
  dropped_huge_bytes_ -= missed;
  idle_limit_ += missed;
}

Block* CachingAllocator::add_segment(int64_t bytes) {
  if (source_ == nullptr && bytes > max_idle_bytes) make_room_for_huge(bytes);
  const std::span segment = source_ != nullptr ? source_->reserve(bytes, usage_)
                                               : reserve_host_segment(bytes, usage_.in_use);
  usage_.reserved += std::ssize(segment);
  Block* block = take_record();
  block->memory_ = segment.data();
  block->bytes_ = std::ssize(segment);
  block->before_ = block->after_ = nullptr;
  list_as_free(block);
  return block;
}

void CachingAllocator::release_segment(std::byte* memory, int64_t bytes) {
  if (source_ != nullptr) return source_->release({memory, static_cast<size_t>(bytes)});
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  platform::release_pages(memory, bytes);
}

void CachingAllocator::drop_segment(Block* whole) {
  release_segment(whole->memory_, whole->bytes_);
  usage_.reserved -= whole->bytes_;
  spare_record(whole);
}

// Frees all but the first `bytes`.
void CachingAllocator::split(Block* block, int64_t bytes) {
  Block* rest = take_record();
  rest->memory_ = block->memory_ + bytes;
  rest->bytes_ = std::exchange(block->bytes_, bytes) - bytes;
  rest->before_ = block;
  rest->after_ = std::exchange(block->after_, rest);
  if (rest->after_ != nullptr) rest->after_->before_ = rest;
  list_as_free(rest);
}

void CachingAllocator::absorb_next(Block* block) {
  Block* absorbed = block->after_;
  block->bytes_ += absorbed->bytes_;
  block->after_ = absorbed->after_;
  if (block->after_ != nullptr) block->after_->before_ = block;
  spare_record(absorbed);
}

void CachingAllocator::list_as_free(Block* block) {
  const int size_class = class_of(block->bytes_);
  block->free_ = true;
  block->previous_ = nullptr;
  block->next_ = std::exchange(free_lists_[size_class], block);
  if (block->next_ != nullptr) block->next_->previous_ = block;
  listed_classes_[size_class / 64] |= uint64_t{1} << (size_class % 64);
}

void CachingAllocator::unlist(Block* block) {
  const int size_class = class_of(block->bytes_);
  block->free_ = false;
  (block->previous_ != nullptr ? block->previous_->next_ : free_lists_[size_class]) = block->next_;
  if (block->next_ != nullptr) block->next_->previous_ = block->previous_;
  if (free_lists_[size_class] == nullptr) {
    listed_classes_[size_class / 64] &= ~(uint64_t{1} << (size_class % 64));
  }
}

// An allocation takes up to two, and must not fail halfway.
void CachingAllocator::stock_records() {
  if (spare_records_ != nullptr && spare_records_->next_ != nullptr) return;
  for (Block& record : *records_.emplace_back(std::make_unique<Records>())) spare_record(&record);
}

Block* CachingAllocator::take_record() {
  return std::exchange(spare_records_, spare_records_->next_);
}

void CachingAllocator::spare_record(Block* record) {
  record->memory_ = nullptr;
  record->next_ = std::exchange(spare_records_, record);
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
