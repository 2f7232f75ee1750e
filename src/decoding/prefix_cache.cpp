#include "decoding/prefix_cache.h"

#include <algorithm>

namespace treadle {

int64_t PrefixCache::Kept::covers(const Model& of, std::span<const int32_t> other) const {
  if (model != &of) return 0;
  const int64_t common = std::ranges::mismatch(tokens, other).in1 - tokens.begin();
  return model->spec.recurrent && common < std::ssize(tokens) ? 0 : common;
}

KvCache PrefixCache::find(const Model& model, std::span<const int32_t> tokens) {
  int64_t most = 0;
  auto best = kept_.end();
  for (auto kept = kept_.begin(); kept != kept_.end(); ++kept) {
    if (const int64_t common = kept->covers(model, tokens); common >= std::max<int64_t>(most, 1)) {
      most = common;
      best = kept;
    }
  }
  if (most == 0) return {};
  std::rotate(best, best + 1, kept_.end());
  KvCache cache = kept_.back().cache;
  cache.truncate(most);
  return cache;
}

void PrefixCache::keep(const Model& model, std::span<const int32_t> tokens, KvCache cache) {
  if (!model.rotates_alike(cache.planned_length())) return;
  cache.truncate(std::ssize(tokens));
  tokens = tokens.first(cache.length());
  if (find(model, tokens).length() == cache.length()) return;

  Kept added{&model, {tokens.begin(), tokens.end()}, std::move(cache)};
  std::erase_if(kept_, [&](const Kept& kept) {
    return added.covers(*kept.model, kept.tokens) == kept.cache.length();
  });
  int64_t bytes = added.bytes();
  for (const Kept& kept : kept_) bytes += kept.bytes();
  while (!kept_.empty() && (kept_.size() >= max_count || bytes > max_bytes_)) {
    bytes -= kept_.front().bytes();
    kept_.erase(kept_.begin());
  }
  kept_.push_back(std::move(added));
}

}  // namespace treadle
