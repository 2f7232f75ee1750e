#pragma once

#include <cstdint>

#include "core/rows.h"

namespace treadle::gpu::tokens {

inline constexpr int block_threads = 256;
inline constexpr int per_thread = 16;
// A block holds this many tokens of a row in its registers.
inline constexpr int part_size = block_threads * per_thread;
// The most of a row's best tokens that are found without sorting it.
inline constexpr int most_kept = 128;

struct List {
  int64_t first = 0;
  int64_t count = 0;
};

// TokenRules. It has no padding, since tables are compared by their bytes.
struct RowRules {
  // In the batch's `lists`. A range is its beginning and then its end.
  List penalized;
  List shifts;  // pairs of a token and a float's bits
  List banned_tokens;
  List banned_ranges;
  List results;  // there are none for a forced token, and kernels skip that row
  double uniform = 0;
  float penalty = 1;
  float temperature = 0;
  float top_p = 1;
  int32_t top_k = 0;
  int32_t normalize_first = 0;
  int32_t prefer_from = 0;  // a part starts here
  int32_t ranks = 0;        // how many of the best tokens may matter; none if it samples from all
  int32_t kept = 0;         // how many of those are found without sorting

  constexpr bool samples() const { return temperature > 0; }
  // Whether an edit depends on the whole row's normalizer.
  constexpr bool needs_origin() const { return normalize_first != 0 && penalized.count > 0; }
};

// Of some logits: the sum of exp(logit − shift). The shift is the largest, but never -infinity.
struct Mass {
  float shift;
  float sum;
};

// Of a part, or of a row.
struct Masses {
  Mass before;  // the edits, under `normalize_first`
  Mass after;
  float weight;  // the sum of `after` at the temperature, when sampling with no top-k
};

struct Result {
  static constexpr int32_t none = -1;
  static constexpr int32_t not_finite = -2;

  int32_t token;
  float log_prob;
  float score;
};

struct Batch {
  OutputRows logits;
  const RowRules* rules = nullptr;
  const int32_t* lists = nullptr;
  int32_t parts = 0;           // of each row; the last may be empty
  int32_t kept = 0;            // the most of any row
  Masses* of_parts = nullptr;  // [rows, parts]
  uint64_t* best = nullptr;    // [rows, kept, parts]
  Masses* of_rows = nullptr;
  uint8_t* unsettled = nullptr;  // whether each row needs sorting
  Result* results = nullptr;
};

// A block for each part: its mass before the edits, for the rows whose edits need that.
struct WeighParts {
  static constexpr const char* kernel = "weigh_token_parts";
  Batch batch;
};

// A block for each part: edits it, and finds its masses and its best tokens.
struct SurveyParts {
  static constexpr const char* kernel = "survey_token_parts";
  Batch batch;
};

// A block for each row: merges its parts, and gives the results if those settle them.
struct ChooseFromParts {
  static constexpr const char* kernel = "choose_from_token_parts";
  Batch batch;
};

// A block for each row from `first_row` on: gives the results of an unsettled one.
struct ChooseFromSorted {
  static constexpr const char* kernel = "choose_from_sorted_tokens";
  Batch batch;
  int64_t first_row = 0;
  Rows<const int64_t> sorted;
};

}  // namespace treadle::gpu::tokens
