#pragma once

#include <compare>
#include <map>
#include <span>
#include <vector>

#include "backends/state_space_kernels.h"
#include "core/kv_layout.h"
#include "nn/kv_cache.h"
#include "treadle/tensor.h"

namespace treadle {

struct HeadIndex {
  int32_t layer = 0;
  int32_t head = 0;

  auto operator<=>(const HeadIndex&) const = default;
};

// Asks for some heads' cross-attention scores, before the softmax.
struct CrossAttentionProbe {
  std::vector<HeadIndex> heads;  // sorted by layer
  Tensor scores;                 // [heads, rows, most keys], which the layers fill in
};

// A ragged batch of rows. Layers reach history only through this.
struct Step {
  std::vector<int32_t> tokens;
  std::vector<int32_t> positions;
  std::vector<int32_t> token_types;  // one for each row, or none if all are 0

  // With no cache, runs of these lengths attend to themselves.
  std::vector<int64_t> lengths;
  bool causal = false;  // whether a row of those sees only the rows up to itself

  KvLayout layout;  // with no cache, only its dtype counts
  std::vector<KvSpan> history;
  std::vector<KvSpan> memory;  // for cross-attention
  const CrossAttentionProbe* probe = nullptr;
  // By the index in `history`, for prompts that have more to come: their whole lengths.
  std::map<size_t, int64_t> planned_lengths;

  // A recurrent model has no history, but a state of this many floats for each sequence.
  int64_t state_size = 0;
  std::vector<StateSpan> states;

  // Its copies must be finished before the step is run.
  CacheMemory cache_memory = CacheMemory();

  int64_t rows() const { return std::ssize(positions); }

  // Adds a whole sequence that keeps no cache. The caller adds its tokens, if it has any.
  void add_sequence(int64_t length);
  // Adds tokens that continue `cache`, which grows to take them. `source` is the encoder's keys and
  // values, if any. Both must outlive the step.
  void add_continuation(std::span<const int32_t> ids, KvCache& cache, const KvCache* source);
};

}  // namespace treadle
