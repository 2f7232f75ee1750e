#pragma once

#include <algorithm>

#include "core/backend.h"

namespace treadle::cpu {

// Some of the queries that read one key head of one span. They are numbered row by row, and within
// a row over the query heads that share the key head.
struct AttentionTask {
  static constexpr int64_t max_queries = 48;

  const KvSpan* span = nullptr;
  int64_t key_head = 0;
  int64_t first_query = 0;
  int64_t queries = 0;
};

// The rows of the relative keys or values, or 0.
inline int64_t relative_distances(const AttentionArgs& args) {
  return std::max(args.relative_keys.rows, args.relative_values.rows);
}

}  // namespace treadle::cpu
