#include "tasks/speech/whisper/window_result.h"

#include <algorithm>

#include "audio/units.h"
#include "tasks/speech/whisper/segments.h"
#include "tasks/speech/whisper/word_times.h"
#include "text/unicode.h"

namespace treadle {
namespace {

WindowText split(const WhisperModel& model, const Attempt& attempt, bool timestamps,
                 int64_t frames) {
  if (timestamps) return split_at_timestamps(attempt.tokens, model.tokens.first_timestamp, frames);
  return {.open = {{{0, frames}, attempt.tokens}}};
}

// Where the speech begins that has no text yet. A model that neither marked more speech nor ran out
// of tokens is believed unless much is left, because its timestamps are rough.
std::optional<int64_t> find_rest(const WindowText& text, bool ran_out, const Activity& activity) {
  constexpr int64_t least_progress = frames_per_second;
  constexpr int64_t much_speech = 3 * frames_per_second / 2;
  if (text.closed.empty() || text.closed.back().frames.end < least_progress) return std::nullopt;
  if (text.open && !text.open->tokens.empty() && !ran_out) return std::nullopt;
  const int64_t covered = text.closed.back().frames.end;
  const int64_t enough = text.open || ran_out ? shortest_word_frames : much_speech;
  if (activity.count(covered, activity.frames()) < enough) return std::nullopt;
  return std::max(covered, activity.onset(covered, activity.frames()) - AudioWindow::lead);
}

// Text for a time when nothing sounded was invented.
bool is_worth_keeping(const TimedTokens& part, const std::string& text, const Activity& activity) {
  return !is_blank(text) && activity.count(part.frames.begin, part.frames.end) > 0;
}

}  // namespace

WindowResult read_window(const WhisperModel& model, const WhisperSettings& settings,
                         const AudioWindow& window, const std::string& language,
                         const WindowSearch& search) {
  const TranscriptionOptions& options = settings.options;
  const Attempt& attempt = search.best();
  WindowText text = split(model, attempt, options.timestamps, window.frames());
  const bool ran_out = attempt.finish_reason == FinishReason::length;

  WindowResult result;
  std::vector<TimedTokens> parts = text.closed;
  if (const std::optional<int64_t> rest = find_rest(text, ran_out, window.activity)) {
    result.rest = window.slice(*rest, window.frames());
  } else {
    if (text.open && !text.open->tokens.empty()) parts.push_back(std::move(*text.open));
    result.cut_short = ran_out;
  }

  for (TimedTokens& part : parts) {
    std::string words = model.text_of(part.tokens);
    if (options.skip_silence && !is_worth_keeping(part, words, window.activity)) continue;
    const FrameRange frames = fit_to_speech(part.frames, window.activity);
    result.segments.push_back({.start = window.seconds_at(frames.begin),
                               .end = window.seconds_at(frames.end),
                               .text = std::move(words),
                               .token_ids = std::move(part.tokens),
                               .average_log_prob = attempt.average_log_prob(),
                               .no_speech_prob = search.no_speech_prob(),
                               .temperature = attempt.temperature});
  }
  if (options.word_timestamps) {
    // The words must not be stretched over speech that is left for the next window.
    const int64_t end = window.frames() - (result.rest ? result.rest->frames() : 0);
    add_words(model, search.memory(), model.task_tokens(language, options.task, false),
              window.slice(0, end), result.segments);
  }
  return result;
}

}  // namespace treadle
