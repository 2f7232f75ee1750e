#include "nn/kv_cache.h"

#include <cstring>

#include "backends/gpu/forks/forks.h"
#include "core/storage.h"
#include "core/transfer.h"

namespace treadle {

std::shared_ptr<Storage> CacheMemory::allocate(int64_t bytes) {
  std::shared_ptr<Storage> page = Storage::allocate(bytes, device_);
  if (logs_) logged_pages_.push_back({page, page->data()});
  return page;
}

std::shared_ptr<Storage> CacheMemory::copy_of(const Storage& original) {
  std::shared_ptr<Storage> copy = allocate(original.bytes());
  if (logs_) logged_copies_.push_back({copy->data(), original.data()});
  if (device_.is_cpu()) {
    std::memcpy(copy->data(), original.data(), original.bytes());
  } else {
    waiting_.push_back({copy->data(), original.data()});
    waiting_bytes_ = original.bytes();
  }
  return copy;
}

void CacheMemory::finish_copies() {
  gpu::copy_forks(device_, waiting_, waiting_bytes_);
  waiting_.clear();
}

void KvCache::grow(int64_t count, const KvLayout& layout, CacheMemory& memory) {
  if (length_ % KvLayout::page_positions != 0 && pages_.back().use_count() > 1) {
    pages_.back() = memory.copy_of(*pages_.back());
    addresses_.back() = pages_.back()->data();
  }
  while (std::ssize(pages_) * KvLayout::page_positions < length_ + count) {
    addresses_.push_back(pages_.emplace_back(memory.allocate(layout.page_bytes()))->data());
  }
  length_ += count;
}

void KvCache::grow(int64_t count, const KvLayout& layout, Device device) {
  CacheMemory memory(device);
  grow(count, layout, memory);
  memory.finish_copies();
}

void KvCache::truncate(int64_t length) {
  if (length >= length_) return;
  length_ = length;
  planned_length_ = 0;
  pages_.resize(divide_up(length, KvLayout::page_positions));
  addresses_.resize(pages_.size());
}

float* KvCache::advance(int64_t count, int64_t size, CacheMemory& memory) {
  if (!state_) {
    state_ = memory.allocate(size * size_of(DType::float32));
    zero_memory({state_->data(), state_->device()}, state_->bytes());
  } else if (state_.use_count() > 1) {
    state_ = memory.copy_of(*state_);
  }
  length_ += count;
  return reinterpret_cast<float*>(state_->data());
}

}  // namespace treadle
