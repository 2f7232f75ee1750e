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
                    const Transformer& stack, const ModelSpec& spec, int64_t unread = 0) {
  if (tokens.empty()) fail<ArgumentError>("the {} has no tokens", what);
  if (!spec.relative_positions && std::ssize(tokens) - unread > spec.max_positions) {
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

void check_features(const Request& request, const Model& model) {
  const SearchOptions& options = request.search;
  const int64_t size = std::min(model.spec.vocabulary_size, model.decoder.token_table.outputs);
  for (const int32_t token : request.prefix) {
    if (token < 0 || token >= size) {
      fail<ArgumentError>("the prefix holds token {}, but the model's tokens are 0 to {}", token,
                          size - 1);
    }
  }
  if (request.on_token && !options.keeps_one_candidate()) {
    fail<ArgumentError>("on_token needs a beam_size of 1, and in CTranslate2's policy no bias");
  }
  if (options.needs_attention() && model.spec.encoder_layers == 0) {
    fail<ArgumentError>("attention and the coverage penalty need a model with an encoder");
  }
  if (request.static_length < 0 || request.static_length >= std::ssize(request.prompt)) {
    fail<ArgumentError>("a static prompt of {} tokens leaves nothing of a prompt of {}",
                        request.static_length, request.prompt.size());
  }
}

std::vector<HeadIndex> attention_heads_for(const SearchOptions& options, const ModelSpec& spec) {
  if (!options.needs_attention()) return {};
  std::vector<HeadIndex> heads = options.attention_heads;
  for (const auto [layer, head] : heads) {
    if (layer < 0 || layer >= spec.decoder_layers || head < 0 || head >= spec.heads) {
      fail<ArgumentError>("head [{}, {}] is outside a decoder of {} layers with {} heads", layer,
                          head, spec.decoder_layers, spec.heads);
    }
  }
  for (int32_t head = 0; options.attention_heads.empty() && head < spec.heads; ++head) {
    heads.push_back({static_cast<int32_t>(spec.decoder_layers - 1), head});
  }
  return heads;
}

Request checked(Request request, const Model& model) {
  check_options(request.search, model.spec.vocabulary_size);
  const bool last_is_unread = request.search.follows_ctranslate2() && request.logits_at.empty();
  check_sequence(request.prompt, "prompt", model.decoder, model.spec, last_is_unread ? 1 : 0);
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
  check_features(request, model);
  // A kept cache gives no states to score, knows no source, and is rotated as a short sequence is.
  const bool is_long = std::ranges::any_of(model.decoder.rotaries, [&](const Rotary& rotary) {
    return rotary.longer && std::ssize(request.prompt) + std::ssize(request.prefix) > rotary.reach;
  });
  if (request.score_from || !wanted.empty() || model.spec.encoder_layers > 0 || is_long) {
    request.static_length = 0;
  }
  return request;
}

}  // namespace

Job::Job(Request request, const Model& model)
    : request_(checked(std::move(request), model)),
      model_(model),
      search_(request_, model.spec),
      attention_heads_(attention_heads_for(request_.search, model.spec)),
      generates_(search_.lengths().most > search_.length()),
      prompt_end_(search_.length()) {
  if (generates_) return;
  const auto& wanted = request_.logits_at;
  prompt_end_ = std::max(request_.score_from ? std::ssize(request_.prompt) - 1 : 0,
                         wanted.empty() ? 0 : wanted.back() + 1);
  if (prompt_end_ == 0) search_.stop(FinishReason::length);
}

std::span<const int32_t> Job::source() const {
  return request_.memory ? std::span<const int32_t>() : request_.source;
}

std::span<const int32_t> Job::unread_static_prompt() const {
  const int64_t length = request_.static_length;
  return std::span(request_.prompt).first(prompt_read_ < length ? length : 0);
}

void Job::share_static_prompt(StaticPrompts& prompts) {
  const int64_t length = request_.static_length;
  if (length == 0 || prompt_read_ > length || done()) return;
  const std::span tokens = std::span(request_.prompt).first(length);
  if (prompt_read_ == length) return prompts.keep(tokens, search_.start().cache, bytes_for(length));
  if (const KvCache* kept = prompts.find(tokens)) {
    search_.start().cache = *kept;
    prompt_read_ = length;
  }
}

int64_t Job::bytes_for(int64_t positions) const {
  if (model_.spec.recurrent) return model_.state_size * size_of(DType::float32);
  return divide_up(positions, KvLayout::page_positions) * model_.cache_layout.page_bytes();
}

// A static prompt's pages count towards a limit of their own.
int64_t Job::cache_bytes(int64_t more) const {
  if (model_.spec.recurrent) return beams() * bytes_for(1);
  const Lengths lengths = search_.lengths();
  const int64_t end = std::min(std::max(search_.length(), lengths.prompt) + more, lengths.most);
  const int64_t own = generates_ ? beams() * (bytes_for(end - lengths.prompt) + bytes_for(1)) : 0;
  return bytes_for(std::ssize(request_.source)) +
         bytes_for(lengths.prompt - request_.static_length) + own;
}

int64_t Job::add_rows(Step& step, int64_t prompt_room) {
  const KvCache* memory = request_.memory ? &*request_.memory : nullptr;
  first_row_ = step.rows();
  const int64_t pause = unread_static_prompt().empty() ? prompt_end_ : request_.static_length;
  prompt_rows_ = std::min(pause - prompt_read_, prompt_room);
  if (prompt_left() == 0) {
    search_.for_each_beam([&](const BeamSearch& /*branch*/, Hypothesis& beam) {
      const std::span tokens = beam.tokens;
      if (model_.is_outgrown(beam.cache, std::ssize(tokens))) {
        beam.cache = model_.read_again(tokens.first(tokens.size() - 1), std::ssize(tokens));
      }
      step.add_continuation(tokens.last(1), beam.cache, memory);
    });
  } else if (prompt_rows_ > 0) {
    Hypothesis& start = search_.start();
    start.cache.plan(std::ssize(start.tokens));
    step.add_continuation(std::span(start.tokens).subspan(prompt_read_, prompt_rows_), start.cache,
                          memory);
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
  if (!generates_) return search_.stop(FinishReason::length);
  // Every sample draws its first token from the prompt's last row.
  if (prompt_rows_ > 0) search_.fork_samples();
  search_.for_each_beam([&](const BeamSearch& branch, const Hypothesis& beam) {
    rows.push_back(
        static_cast<int32_t>(first_row_ + (prompt_rows_ > 0 ? prompt_rows_ - 1 : choosing_rows_)));
    rules.push_back(branch.rules_for(beam));
    ++choosing_rows_;
  });
}

int64_t Job::observe(std::span<const int32_t> rows, int64_t first, const Tensor& logits,
                     Observer& observer) {
  if (choosing_rows_ == 0) return first;
  search_.for_each_beam([&](const BeamSearch& /*branch*/, Hypothesis& beam) {
    const int64_t index = first++;
    const bool needs_logits = request_.search.return_logits || beam.biased;
    if (!needs_logits && attention_heads_.empty()) return;
    const auto observed = std::make_shared<Observation>();
    if (needs_logits) observed->logits = read_row(logits, index);
    if (!attention_heads_.empty()) {
      observed->attention =
          observer.attention(attention_heads_, rows[index], request_.memory->length());
    }
    beam.observed = observed;
  });
  return first;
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
  Outcome outcome = search_.outcome();
  outcome.prompt_log_probs = prompt_log_probs_;
  outcome.logits = logits_;
  return outcome;
}

}  // namespace treadle
