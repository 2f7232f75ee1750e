#include "tasks/speech/whisper/window_search.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "tasks/speech/compression.h"
#include "tasks/speech/whisper/segments.h"
#include "text/unicode.h"

namespace treadle {

WindowSearch::WindowSearch(WhisperModel& model, const WhisperSettings& settings,
                           const Activity& activity, Memory memory, std::vector<int32_t> prompt)
    : model_(model),
      settings_(settings),
      activity_(activity),
      request_{
          .memory = std::move(memory), .prompt = std::move(prompt), .search = settings.search} {
  Request first = request_;
  first.logits_at = {std::ranges::find(first.prompt, model.tokens.start) - first.prompt.begin()};
  submit(std::move(first));
}

bool WindowSearch::ready() const {
  return std::ranges::all_of(tickets_, &Ticket::done);
}

bool WindowSearch::advance() {
  if (resuming_) return !(take_continuation() && resume());
  take_attempts();
  const TranscriptionOptions& options = settings_.options;
  if (options.skip_silence && no_speech_prob_ > options.no_speech_threshold && !passes(*best_)) {
    best_ = Attempt();
    return true;
  }
  return !(retry() || resume());
}

// Each request draws its own random numbers, which depend on nothing but the user's seed.
void WindowSearch::submit(Request request) {
  request.search.seed = *settings_.search.seed + (submitted_++ << 48);
  tickets_.push_back(model_.runtime.scheduler.submit(std::move(request)));
}

bool WindowSearch::is_looping(const Attempt& attempt) const {
  return compression_ratio(trim(model_.text_of(attempt.tokens))) >
         settings_.options.compression_ratio_threshold;
}

bool WindowSearch::passes(const Attempt& attempt) const {
  return attempt.average_log_prob() >= settings_.options.log_prob_threshold && !is_looping(attempt);
}

// A loop is always likely, so any attempt without one is better.
void WindowSearch::take_attempts() {
  const auto rank = [&](const Attempt& attempt) {
    return std::tuple(!is_looping(attempt), attempt.average_log_prob());
  };
  for (Ticket& ticket : std::exchange(tickets_, {})) {
    Outcome outcome = ticket.take_outcome();
    if (!best_) no_speech_prob_ = probability_of(model_.tokens.no_speech, outcome.logits);
    Attempt attempt{std::move(outcome.tokens), outcome.log_prob,
                    request_.search.sampling.temperature, outcome.finish_reason};
    if (!best_ || rank(attempt) > rank(*best_)) best_ = std::move(attempt);
  }
}

// Draws as many samples as the search has beams.
bool WindowSearch::retry() {
  const std::vector<float>& temperatures = settings_.options.fallback_temperatures;
  if (retries_ == temperatures.size() || best_->tokens.empty() || passes(*best_)) return false;
  request_.search.beam_size = 1;
  request_.search.sampling.temperature = temperatures[retries_++];
  for (int sample = 0; sample < settings_.search.beam_size; ++sample) submit(request_);
  return true;
}

// Whisper learnt to leave a sentence that might run past the window to the next one, and only to
// mark where it starts. But this window ends in a pause, so the model is made to go on, which saves
// encoding that sentence again.
bool WindowSearch::resume() {
  if (!settings_.options.timestamps || best_->finish_reason != FinishReason::stop) return false;
  const WindowText text =
      split_at_timestamps(best_->tokens, model_.tokens.first_timestamp, activity_.frames());
  if (text.closed.empty() || !text.open || !text.open->tokens.empty() ||
      activity_.count(text.open->frames.begin, activity_.frames()) < shortest_word_frames) {
    return false;
  }
  Request request{.memory = request_.memory, .prompt = request_.prompt, .search = settings_.search};
  request.search.timestamps->timed_from = std::ssize(request.prompt);
  request.prompt.insert(request.prompt.end(), best_->tokens.begin(), best_->tokens.end());
  request.search.min_new_tokens = 1;
  if (request.search.max_new_tokens) *request.search.max_new_tokens -= std::ssize(best_->tokens);
  submit(std::move(request));
  resuming_ = true;
  return true;
}

bool WindowSearch::take_continuation() {
  Outcome outcome = std::exchange(tickets_, {}).front().take_outcome();
  Attempt longer = *best_;
  longer.tokens.insert(longer.tokens.end(), outcome.tokens.begin(), outcome.tokens.end());
  longer.log_prob += outcome.log_prob;
  if (outcome.tokens.empty() || outcome.finish_reason != FinishReason::stop || is_looping(longer) ||
      !passes({std::move(outcome.tokens), outcome.log_prob})) {
    return false;
  }
  best_ = std::move(longer);
  return true;
}

}  // namespace treadle
