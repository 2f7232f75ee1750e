#pragma once

#include <span>
#include <vector>

#include "nn/kv_cache.h"

namespace treadle {

// The caches of the static prompts that were used last. Requests fork them, and so share the pages.
class StaticPrompts {
 public:
  static constexpr size_t max_count = 16;

  // The newest is kept even if it alone takes more than `max_bytes`.
  explicit StaticPrompts(int64_t max_bytes) : max_bytes_(max_bytes) {}

  // Null if there is none. It lasts until the next call.
  const KvCache* find(std::span<const int32_t> tokens);
  void keep(std::span<const int32_t> tokens, const KvCache& cache, int64_t bytes);

 private:
  struct Kept {
    std::vector<int32_t> tokens;
    KvCache cache;
    int64_t bytes = 0;
  };

  int64_t max_bytes_;
  int64_t bytes_ = 0;
  std::vector<Kept> kept_;  // the last used is last
};

}  // namespace treadle
