#include "nn/kv_cache.h"

#include <cstring>

#include "core/storage.h"

namespace treadle {

void KvCache::grow(int64_t count, const KvLayout& layout) {
  if (length_ % KvLayout::page_positions != 0 && pages_.back().use_count() > 1) {
    std::shared_ptr<Storage> own = Storage::allocate(layout.page_bytes());
    std::memcpy(own->data(), pages_.back()->data(), layout.page_bytes());
    addresses_.back() = own->data();
    pages_.back() = std::move(own);
  }
  while (std::ssize(pages_) * KvLayout::page_positions < length_ + count) {
    addresses_.push_back(pages_.emplace_back(Storage::allocate(layout.page_bytes()))->data());
  }
  length_ += count;
}

float* KvCache::advance(int64_t count, int64_t size) {
  if (state_.use_count() != 1) {
    const int64_t bytes = size * size_of(DType::float32);
    std::shared_ptr<Storage> own = Storage::allocate(bytes);
    if (state_) {
      std::memcpy(own->data(), state_->data(), bytes);
    } else {
      std::memset(own->data(), 0, bytes);
    }
    state_ = std::move(own);
  }
  length_ += count;
  return reinterpret_cast<float*>(state_->data());
}

}  // namespace treadle
