#pragma once

// Guesses of a sequence's next tokens. A step reads them all at once, and keeps those that it would
// have chosen itself, so they change nothing but the time.

#include <span>
#include <vector>

#include "models/model.h"

namespace treadle {

inline constexpr int max_draft_tokens = 32;

struct Draft {
  std::vector<int32_t> tokens;  // for the step under way
  int64_t length = 3;           // to try next
  KvCache cache;                // the draft model's

  // After a step that kept so many, and made the sequence that long.
  void settle(int64_t accepted, int64_t sequence_length);
};

// Up to `count` tokens that followed the last few of `context` when those last came up in it.
std::vector<int32_t> look_up(std::span<const int32_t> context, int64_t count);

struct DraftOrder {
  std::span<const int32_t> context;
  int64_t count = 0;
  Draft* draft = nullptr;
};

// Fills the drafts with a smaller model's likeliest tokens, below `vocabulary_size`. It reads up to
// `prompt_rows` tokens that it has missed, and drafts nothing for a context until it has them all.
void draft_with(const Model& model, std::vector<DraftOrder> orders, int64_t prompt_rows,
                int64_t vocabulary_size);

}  // namespace treadle
