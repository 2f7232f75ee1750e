#pragma once

#include <span>
#include <vector>

#include "models/model.h"

namespace treadle {

// The caches of the sequences that were used last. Requests that begin alike fork them, and so
// share the pages. Each counts in full towards the limit, whatever it shares with the others.
class PrefixCache {
 public:
  static constexpr size_t max_count = 256;

  // The newest is kept even if it alone takes more than `max_bytes`.
  explicit PrefixCache(int64_t max_bytes) : max_bytes_(max_bytes) {}

  // A cache of as much of the tokens' start as is known, or an empty one.
  KvCache find(const Model& model, std::span<const int32_t> tokens);
  // `cache` holds the first of `tokens`, or all of them and maybe more.
  void keep(const Model& model, std::span<const int32_t> tokens, KvCache cache);

 private:
  struct Kept {
    const Model* model;
    std::vector<int32_t> tokens;
    KvCache cache;

    int64_t bytes() const { return model->cache_bytes(cache.length()); }
    // How many of those tokens it can stand for. A recurrent state can't be cut short.
    int64_t covers(const Model& of, std::span<const int32_t> other) const;
  };

  int64_t max_bytes_;
  std::vector<Kept> kept_;  // the last used is last
};

}  // namespace treadle
