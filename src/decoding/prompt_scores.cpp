#include "decoding/prompt_scores.h"

#include <algorithm>
#include <cmath>

#include "core/transfer.h"
#include "ops/rows.h"
#include "treadle/views.h"

namespace treadle {
namespace {

// Bounds the logits that are held at once.
constexpr int64_t scoring_rows = 128;

// A token with no chance has -infinity.
bool are_numbers(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return value < HUGE_VALF; });
}

}  // namespace

int64_t PromptScores::needed_length() const {
  const auto& wanted = request_.logits_at;
  return std::max(request_.score_from ? std::ssize(request_.prompt) - 1 : 0,
                  wanted.empty() ? 0 : wanted.back() + 1);
}

bool PromptScores::read(const Tensor& states, int64_t first_position) {
  for (int64_t row = 0; row < states.size(0); row += scoring_rows) {
    const Tensor part = slice(states, 0, row, std::min(row + scoring_rows, states.size(0)));
    const int64_t position = first_position + row;
    if (!read_logits(part, position) || !read_log_probs(part, position)) return false;
  }
  return true;
}

bool PromptScores::read_logits(const Tensor& states, int64_t first_position) {
  const int64_t end = first_position + states.size(0);
  const auto& wanted = request_.logits_at;
  const auto first = std::ranges::lower_bound(wanted, first_position);
  std::vector<int32_t> rows;
  for (auto position = first; position != wanted.end() && *position < end; ++position) {
    rows.push_back(static_cast<int32_t>(*position - first_position));
  }
  if (rows.empty()) return true;

  const int64_t size = model_.spec.vocabulary_size;
  if (!logits_.defined()) logits_ = Tensor::empty({std::ssize(wanted), size});
  const Tensor logits = model_.head(take_rows(states, Tensor::of(rows, {std::ssize(rows)})));
  const std::span target(logits_.data<float>() + (first - wanted.begin()) * size,
                         logits.element_count());
  copy_memory({std::as_writable_bytes(target).data()}, {logits.data(), logits.device()},
              static_cast<int64_t>(target.size_bytes()));
  return are_numbers(target);
}

// The row at a position predicts the token after it.
bool PromptScores::read_log_probs(const Tensor& states, int64_t first_position) {
  if (!request_.score_from) return true;
  const int64_t from = std::max(first_position, *request_.score_from - 1);
  const int64_t to = std::min(first_position + states.size(0), std::ssize(request_.prompt) - 1);
  if (from >= to) return true;

  const std::vector<float> log_probs = read_columns(
      log_softmax(model_.head(slice(states, 0, from - first_position, to - first_position))),
      std::span(request_.prompt).subspan(from + 1, to - from));
  log_probs_.insert(log_probs_.end(), log_probs.begin(), log_probs.end());
  // A logit that is NaN or +infinity makes all its row's log-probabilities NaN.
  return are_numbers(log_probs);
}

void PromptScores::add_to(Outcome& outcome) const {
  outcome.prompt_log_probs = log_probs_;
  outcome.logits = logits_;
}

}  // namespace treadle
