#include "decoding/job.h"

#include <algorithm>

#include "decoding/request_checks.h"
#include "treadle/error.h"
#include "treadle/views.h"

namespace treadle {
namespace {

std::vector<HeadIndex> attention_heads_for(const SearchOptions& options, const ModelSpec& spec) {
  if (!options.needs_attention()) return {};
  std::vector<HeadIndex> heads = options.attention_heads;
  check_heads(heads, spec);
  for (int32_t head = 0; options.attention_heads.empty() && head < spec.heads; ++head) {
    heads.push_back({static_cast<int32_t>(spec.decoder_layers - 1), head});
  }
  return heads;
}

}  // namespace

Job::Job(Request request, const Model& model)
    : request_(checked_request(std::move(request), model)),
      model_(request_.adapted != nullptr ? *request_.adapted : model),
      search_(request_, model.spec),
      attention_heads_(attention_heads_for(request_.search, model.spec)),
      generates_(search_.lengths().most > search_.length()),
      prompt_end_(search_.length()),
      usage_{.prompt_tokens = std::ssize(request_.prompt)},
      scores_(request_, model_) {
  if (generates_) return;
  prompt_end_ = scores_.needed_length();
  if (prompt_end_ == 0) search_.stop(FinishReason::length);
}

std::span<const int32_t> Job::source() const {
  return request_.memory ? std::span<const int32_t>() : request_.source;
}

std::span<const int32_t> Job::unread_static_prompt() const {
  const int64_t length = request_.static_length;
  return std::span(request_.prompt).first(prompt_read_ < length ? length : 0);
}

void Job::share_prefixes(PrefixCache& prefixes) {
  if (error_ || (!request_.reuses_prefix && request_.static_length == 0)) return;
  if (done()) return prefixes.keep(model_, search_.last().tokens, search_.last().cache);
  if (prompt_is_kept_) return;
  if (prompt_left() == 0) {
    prompt_is_kept_ = true;
    if (!request_.reuses_prefix) return;
    return search_.for_each_beam([&](const BeamSearch& /*branch*/, const Hypothesis& beam) {
      prefixes.keep(model_, beam.tokens, beam.cache);
    });
  }
  Hypothesis& start = search_.start();
  if (prompt_read_ > 0 && prompt_read_ == request_.static_length) {
    prefixes.keep(model_, start.tokens, start.cache);
  }
  // The last token is always read, for its logits.
  const int64_t most = request_.reuses_prefix ? prompt_end_ - 1 : request_.static_length;
  if (prompt_read_ >= most) return;
  KvCache found = prefixes.find(model_, std::span(start.tokens).first(most));
  if (found.length() <= prompt_read_) return;
  usage_.cached_tokens += found.length() - std::exchange(prompt_read_, found.length());
  start.cache = std::move(found);
}

void Job::preempt() {
  ++usage_.preemptions;
  search_.for_each_beam([](const BeamSearch& /*branch*/, Hypothesis& beam) { beam.cache = {}; });
  draft_.cache = {};
  behind_ = prompt_left() == 0;
  if (behind_) return;
  prompt_read_ = usage_.cached_tokens = 0;
  scores_.restart();
}

int64_t Job::unread() const {
  return behind_ ? search_.length() - 1 : prompt_left();
}

// A static prompt's pages count towards a limit of their own.
int64_t Job::cache_bytes(int64_t more) const {
  if (model_.spec.recurrent) return beams() * model_.cache_bytes(1);
  const Lengths lengths = search_.lengths();
  const int64_t end = std::min(std::max(search_.length(), lengths.prompt) + more, lengths.most);
  const int64_t own =
      generates_ ? beams() * (model_.cache_bytes(end - lengths.prompt) + model_.cache_bytes(1)) : 0;
  return model_.cache_bytes(std::ssize(request_.source)) +
         model_.cache_bytes(lengths.prompt - request_.static_length) + own +
         (request_.draft_model != nullptr ? request_.draft_model->cache_bytes(end) : 0);
}

DraftOrder Job::order_draft(int64_t most) {
  const SearchOptions& options = request_.search;
  const bool is_plain = search_.width() == 1 && options.keeps_one_candidate() &&
                        !options.observes() && !options.alternatives && options.prefix_bias == 0 &&
                        !(request_.on_token && request_.waits_for_callback);
  if (unread() > 0 || !is_plain || model_.spec.recurrent) return {};
  const int64_t length = search_.length();
  const int64_t count = std::min(
      {most, draft_.length, int64_t{request_.draft_tokens}, search_.lengths().most - length - 1});
  if (length < search_.lengths().prompt || !model_.rotates_alike(length + count)) return {};
  return {search_.start().tokens, count, &draft_};
}

int64_t Job::add_rows(Step& step, int64_t prompt_room) {
  first_row_ = step.rows();
  const int64_t pause = unread_static_prompt().empty() ? prompt_end_ : request_.static_length;
  prompt_rows_ = std::min(pause - prompt_read_, prompt_room);
  if (behind_) {
    const int64_t rows = read_again(step, prompt_room);
    if (behind_) return rows;
  }
  if (prompt_left() == 0) {
    add_beams(step);
  } else if (prompt_rows_ > 0) {
    Hypothesis& start = search_.start();
    start.cache.plan(std::ssize(start.tokens));
    step.add_continuation(std::span(start.tokens).subspan(prompt_read_, prompt_rows_), start.cache,
                          memory());
    prompt_read_ += prompt_rows_;
  }
  return prompt_rows_;
}

// Of one beam, which first takes what it has in common with the beam before.
int64_t Job::read_again(Step& step, int64_t prompt_room) {
  std::vector<Hypothesis*> beams;
  search_.for_each_beam(
      [&](const BeamSearch& /*branch*/, Hypothesis& beam) { beams.push_back(&beam); });
  const Hypothesis* before = nullptr;
  for (Hypothesis* beam : beams) {
    if (before != nullptr && beam->cache.length() == 0 && !model_.spec.recurrent) {
      beam->cache = before->cache;
      beam->cache.truncate(std::ranges::mismatch(beam->tokens, before->tokens).in1 -
                           beam->tokens.begin());
    }
    before = beam;
    const int64_t read = beam->cache.length();
    const int64_t missing = std::ssize(beam->tokens) - 1 - read;
    if (missing == 0) continue;
    const std::span chunk = std::span(beam->tokens).subspan(read, std::min(missing, prompt_room));
    if (!chunk.empty()) step.add_continuation(chunk, beam->cache, memory());
    return std::ssize(chunk);
  }
  behind_ = false;
  return 0;
}

void Job::add_beams(Step& step) {
  search_.for_each_beam([&](const BeamSearch& /*branch*/, Hypothesis& beam) {
    const std::span tokens = beam.tokens;
    if (model_.is_outgrown(beam.cache, std::ssize(tokens))) {
      beam.cache = model_.read_again(tokens.first(tokens.size() - 1), std::ssize(tokens));
    }
    if (draft_.tokens.empty()) return step.add_continuation(tokens.last(1), beam.cache, memory());
    std::vector<int32_t> guessed = draft_.tokens;
    guessed.insert(guessed.begin(), tokens.back());
    step.add_continuation(guessed, beam.cache, memory());
  });
}

void Job::read_states(const Tensor& states, std::vector<int32_t>& rows,
                      std::vector<TokenRules>& rules) {
  choosing_rows_ = 0;
  if (prompt_rows_ > 0 && !scores_.read(slice(states, 0, first_row_, first_row_ + prompt_rows_),
                                        prompt_read_ - prompt_rows_)) {
    return fail_on_numbers();
  }
  if (unread() > 0 || behind_) return;
  if (!generates_) return search_.stop(FinishReason::length);
  // Every sample draws its first token from the prompt's last row.
  if (prompt_rows_ > 0) search_.fork_samples();
  search_.for_each_beam([&](const BeamSearch& branch, Hypothesis& beam) {
    const auto add_row = [&] {
      const int64_t row = first_row_ + (prompt_rows_ > 0 ? prompt_rows_ - 1 : choosing_rows_);
      rows.push_back(static_cast<int32_t>(row));
      rules.push_back(branch.rules_for(beam));
      ++choosing_rows_;
    };
    add_row();
    // Each guess has the rules that would hold if those before it were right.
    for (const int32_t guess : draft_.tokens) {
      beam.tokens.push_back(guess);
      add_row();
    }
    beam.tokens.resize(beam.tokens.size() - draft_.tokens.size());
  });
}

int64_t Job::observe(std::span<const int32_t> rows, int64_t first, const Tensor& logits,
                     Observer& observer) {
  if (choosing_rows_ == 0 || !draft_.tokens.empty()) return first + choosing_rows_;
  const SearchOptions& options = request_.search;
  search_.for_each_beam([&](const BeamSearch& /*branch*/, Hypothesis& beam) {
    const int64_t index = first++;
    const bool needs_logits = options.return_logits || beam.biased;
    if (!needs_logits && !options.observes()) return;
    const auto observed = std::make_shared<Observation>();
    if (needs_logits) observed->logits = read_row(logits, index);
    if (options.top_log_probs > 0) {
      observed->best = likeliest(read_row(logits, index), options.top_log_probs);
    }
    if (!attention_heads_.empty()) {
      observed->attention =
          observer.attention(attention_heads_, rows[index], request_.memory->length());
    }
    beam.observed = observed;
  });
  return first;
}

std::span<const TokenChoice> Job::take_choices(std::span<const TokenChoice> choices) {
  const std::span own = choices.first(choosing_rows_);
  if (!draft_.tokens.empty()) {
    advance_through_draft(own);
  } else if (!std::ranges::all_of(own, &TokenChoice::finite)) {
    fail_on_numbers();
  } else if (!own.empty()) {
    search_.advance(own);
  }
  return choices.subspan(choosing_rows_);
}

void Job::advance_through_draft(std::span<const TokenChoice> choices) {
  const std::vector<int32_t>& guesses = draft_.tokens;
  usage_.drafted_tokens += std::ssize(guesses);
  for (size_t accepted = 0;; ++accepted, ++usage_.accepted_tokens) {
    if (!choices[accepted].finite) return fail_on_numbers();
    search_.advance(choices.subspan(accepted, 1));
    if (done()) return;
    Hypothesis& beam = search_.start();
    if (accepted < guesses.size() && beam.tokens.back() == guesses[accepted]) continue;
    beam.cache.truncate(std::ssize(beam.tokens) - 1);
    return draft_.settle(static_cast<int64_t>(accepted), std::ssize(beam.tokens));
  }
}

void Job::fail_on_numbers() {
  error_ = std::make_exception_ptr(
      NumericError("the model's logits are not finite; its weights may be damaged"));
}

Outcome Job::outcome() const {
  Outcome outcome = search_.outcome();
  outcome.usage = usage_;
  scores_.add_to(outcome);
  return outcome;
}

}  // namespace treadle
