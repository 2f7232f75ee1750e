#include "decoding/static_prompts.h"

#include <algorithm>

namespace treadle {

const KvCache* StaticPrompts::find(std::span<const int32_t> tokens) {
  const auto found = std::ranges::find_if(
      kept_, [&](const Kept& kept) { return std::ranges::equal(kept.tokens, tokens); });
  if (found == kept_.end()) return nullptr;
  std::rotate(found, found + 1, kept_.end());
  return &kept_.back().cache;
}

void StaticPrompts::keep(std::span<const int32_t> tokens, const KvCache& cache, int64_t bytes) {
  if (find(tokens) != nullptr) return;
  while (!kept_.empty() && (kept_.size() >= max_count || bytes_ + bytes > max_bytes_)) {
    bytes_ -= kept_.front().bytes;
    kept_.erase(kept_.begin());
  }
  kept_.push_back({{tokens.begin(), tokens.end()}, cache, bytes});
  bytes_ += bytes;
}

}  // namespace treadle
