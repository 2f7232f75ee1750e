#include "tasks/speech/ctc/segmenter.h"

#include <cmath>
#include <utility>

#include "tasks/speech/words.h"
#include "text/unicode.h"

namespace treadle {
namespace {

// In seconds.
constexpr double segment_pause = 0.5;
constexpr double unspaced_pause = 1.5;  // where the model has not ended the word
constexpr double longest_word = 5;
constexpr double longest_segment = 15;
constexpr double longest_untimed_segment = 30;

}  // namespace

CtcSegmenter::CtcSegmenter(const Alphabet& alphabet, const TranscriptionOptions& options)
    : alphabet_(alphabet),
      splits_at_pauses_(options.timestamps),
      keeps_words_(options.word_timestamps) {}

void CtcSegmenter::add(const CtcFrame& frame) {
  const bool repeats = frame.id == std::exchange(previous_id_, frame.id);
  const std::string text = frame.id == CtcFrame::silence ? "" : alphabet_.text(frame.id);
  if (is_blank(text)) {
    if (!text.empty() && !space_ && started_) space_ = frame;
    const double pause = words_.empty() ? 0 : frame.end - words_.back().word.end;
    if (splits_at_pauses_ && pause > (space_ ? segment_pause : unspaced_pause)) flush();
  } else if (repeats) {
    words_.back().word.end = frame.end;
  } else {
    add_token(frame, space_ && !text.starts_with(' ') ? " " + text : text);
  }
}

void CtcSegmenter::add_token(const CtcFrame& frame, const std::string& text) {
  if (words_.empty() || starts_word(words_.back().word.text, text) ||
      frame.end - words_.back().word.start > longest_word) {
    words_.emplace_back().word.start = frame.start;
  }
  OpenWord& open = words_.back();
  for (const std::optional<CtcFrame>& token : {std::exchange(space_, {}), std::optional(frame)}) {
    if (!token) continue;
    open.token_ids.push_back(token->id);
    open.log_prob += token->log_prob;
  }
  open.word.text += text;
  open.word.end = frame.end;
  started_ = true;
  const double longest = splits_at_pauses_ ? longest_segment : longest_untimed_segment;
  while (words_.size() > 1 && frame.end - words_.front().word.start > longest) {
    finish(splits_at_pauses_ ? longest_pause() : words_.size() - 1);
  }
}

size_t CtcSegmenter::longest_pause() const {
  const auto pause_before = [&](size_t index) {
    return words_[index].word.start - words_[index - 1].word.end;
  };
  // Only the later half counts, so that the segment isn't a word or two.
  size_t best = words_.size() - 1;
  for (size_t index = best; 2 * index >= words_.size(); --index) {
    if (pause_before(index) > pause_before(best)) best = index;
  }
  return best;
}

void CtcSegmenter::finish(size_t count) {
  if (count == 0) return;
  Segment segment{.start = words_.front().word.start, .end = words_[count - 1].word.end};
  double log_prob = 0;
  for (auto& [word, token_ids, sum] : std::span(words_).first(count)) {
    segment.text += word.text;
    segment.token_ids.insert(segment.token_ids.end(), token_ids.begin(), token_ids.end());
    log_prob += sum;
    word.probability = static_cast<float>(std::exp(sum / static_cast<double>(token_ids.size())));
    if (keeps_words_) segment.words.push_back(std::move(word));
  }
  segment.average_log_prob =
      static_cast<float>(log_prob / static_cast<double>(segment.token_ids.size()));
  words_.erase(words_.begin(), words_.begin() + static_cast<ptrdiff_t>(count));
  finished_.push_back(std::move(segment));
}

std::optional<Segment> CtcSegmenter::take() {
  if (finished_.empty()) return std::nullopt;
  Segment segment = std::move(finished_.front());
  finished_.pop_front();
  return segment;
}

}  // namespace treadle
