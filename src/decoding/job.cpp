#include "decoding/job.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/transfer.h"
#include "ops/rows.h"
#include "treadle/views.h"

namespace treadle {
namespace {

// Bounds the logits that are held at once while a prompt is scored.
constexpr int64_t scoring_rows = 128;

void check_sequence(std::span<const int32_t> tokens, std::string_view what,
                    const Transformer& stack, const ModelSpec& spec) {
  if (tokens.empty()) fail<ArgumentError>("the {} has no tokens", what);
  if (!spec.relative_positions && std::ssize(tokens) > spec.max_positions) {
    fail<ArgumentError>("the {} has {} tokens, but the model takes at most {}", what, tokens.size(),
                        spec.max_positions);
  }
  for (const int32_t token : tokens) {
    if (token < 0 || token >= stack.token_table.outputs) {
      fail<ArgumentError>("the {} holds token {}, but the model's tokens are 0 to {}", what, token,
                          stack.token_table.outputs - 1);
    }
  }
}

Request checked(Request request, const Model& model) {
  check_options(request.search, model.spec.vocabulary_size);
  check_sequence(request.prompt, "prompt", model.decoder, model.spec);
  if (model.spec.encoder_layers > 0 && !request.memory) {
    check_sequence(request.source, "source", model.encoder, model.spec);
  }
  const auto& wanted = request.logits_at;
  if (request.score_from.value_or(1) < 1 ||
      std::ranges::adjacent_find(wanted, std::greater_equal()) != wanted.end() ||
      (!wanted.empty() && (wanted.front() < 0 || wanted.back() >= std::ssize(request.prompt)))) {
    fail<ArgumentError>("scores or logits are wanted outside a prompt of {} tokens",
                        request.prompt.size());
  }
  return request;
}

}  // namespace

Job::Job(Request request, const Model& model)
    : request_(checked(std::move(request), model)),
      model_(model),
      search_(request_, model.spec),
      prompt_end_(std::ssize(request_.prompt)) {
  if (generates()) return;
  const auto& wanted = request_.logits_at;
  prompt_end_ =
      std::max(request_.score_from ? prompt_end_ - 1 : 0, wanted.empty() ? 0 : wanted.back() + 1);
  if (prompt_end_ == 0) search_.stop(FinishReason::length);
}

std::span<const int32_t> Job::source() const {
  return request_.memory ? std::span<const int32_t>() : request_.source;
}

int64_t Job::cache_bytes(int64_t more) const {
  const auto pages = [](int64_t length) { return divide_up(length, KvLayout::page_positions); };
  if (model_.spec.recurrent) return beam_size() * model_.state_size * size_of(DType::float32);
  const Lengths lengths = search_.lengths();
  const int64_t generated = std::min(search_.length() + more, lengths.most) - lengths.prompt;
  const int64_t own = generates() ? beam_size() * (pages(generated) + 1) : 0;
  return (pages(std::ssize(request_.source)) + pages(lengths.prompt) + own) *
         model_.cache_layout.page_bytes();
}

int64_t Job::add_rows(Step& step, int64_t prompt_room) {
  const KvCache* memory = request_.memory ? &*request_.memory : nullptr;
  first_row_ = step.rows();
  prompt_rows_ = std::min(prompt_left(), prompt_room);
  if (prompt_left() == 0) {
    for (Hypothesis& beam : search_.beams()) {
      step.add_continuation(std::span(beam.tokens).last(1), beam.cache, memory);
    }
  } else if (prompt_rows_ > 0) {
    step.add_continuation(std::span(request_.prompt).subspan(prompt_read_, prompt_rows_),
                          search_.beams().front().cache, memory);
    prompt_read_ += prompt_rows_;
  }
  return prompt_rows_;
}

void Job::read_states(const Tensor& states, std::vector<int32_t>& rows,
                      std::vector<TokenRules>& rules) {
  choosing_rows_ = 0;
  for (int64_t row = 0; row < prompt_rows_; row += scoring_rows) {
    const int64_t end = std::min(row + scoring_rows, prompt_rows_);
    read_prompt_states(slice(states, 0, first_row_ + row, first_row_ + end),
                       prompt_read_ - prompt_rows_ + row);
  }
  if (prompt_left() > 0) return;
  if (!generates()) return search_.stop(FinishReason::length);
  const int64_t first = first_row_ + std::max<int64_t>(prompt_rows_ - 1, 0);
  for (const Hypothesis& beam : search_.beams()) {
    rows.push_back(static_cast<int32_t>(first + choosing_rows_++));
    rules.push_back(search_.rules_for(beam));
  }
}

void Job::read_prompt_states(const Tensor& states, int64_t first_position) {
  const int64_t end = first_position + states.size(0);
  const int64_t size = model_.spec.vocabulary_size;
  const auto check_numbers = [&](std::span<const float> values) {
    if (!std::ranges::all_of(values, [](float value) { return value < HUGE_VALF; })) {
      fail_on_numbers();
    }
  };

  const auto& wanted = request_.logits_at;
  const auto first = std::ranges::lower_bound(wanted, first_position);
  std::vector<int32_t> rows;
  for (auto position = first; position != wanted.end() && *position < end; ++position) {
    rows.push_back(static_cast<int32_t>(*position - first_position));
  }
  if (!rows.empty()) {
    if (!logits_.defined()) logits_ = Tensor::empty({std::ssize(wanted), size});
    const Tensor logits = model_.head(take_rows(states, Tensor::of(rows, {std::ssize(rows)})));
    const std::span target(logits_.data<float>() + (first - wanted.begin()) * size,
                           logits.element_count());
    copy_memory({std::as_writable_bytes(target).data()}, {logits.data(), logits.device()},
                static_cast<int64_t>(target.size_bytes()));
    check_numbers(target);
  }

  // The row at a position predicts the token after it.
  const int64_t from = std::max(first_position, request_.score_from.value_or(end + 1) - 1);
  const int64_t to = std::min(end, std::ssize(request_.prompt) - 1);
  if (from >= to) return;
  // A logit that is NaN or +infinity makes all its row's log-probabilities NaN.
  const std::vector<float> log_probs = read_columns(
      log_softmax(model_.head(slice(states, 0, from - first_position, to - first_position))),
      std::span(request_.prompt).subspan(from + 1, to - from));
  check_numbers(log_probs);
  prompt_log_probs_.insert(prompt_log_probs_.end(), log_probs.begin(), log_probs.end());
}

std::span<const TokenChoice> Job::take_choices(std::span<const TokenChoice> choices) {
  const std::span own = choices.first(choosing_rows_);
  if (!std::ranges::all_of(own, &TokenChoice::finite)) {
    fail_on_numbers();
  } else if (!own.empty()) {
    search_.advance(own);
  }
  return choices.subspan(choosing_rows_);
}

void Job::fail_on_numbers() {
  error_ = std::make_exception_ptr(
      NumericError("the model's logits are not finite; its weights may be damaged"));
}

Outcome Job::outcome() const {
  Outcome outcome = search_.best();
  outcome.prompt_log_probs = prompt_log_probs_;
  outcome.logits = logits_;
  return outcome;
}

}  // namespace treadle
