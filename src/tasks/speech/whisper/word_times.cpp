#include "tasks/speech/whisper/word_times.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "decoding/forced_pass.h"
#include "tasks/speech/whisper/alignment.h"
#include "tasks/speech/whisper/segments.h"
#include "tasks/speech/words.h"
#include "treadle/views.h"

namespace treadle {
namespace {

struct TimedToken {
  int32_t id;
  FrameRange frames;
  float probability;
};

std::vector<TimedToken> time_tokens(const WhisperModel& model, const Memory& memory,
                                    std::vector<int32_t> prompt, std::span<const int32_t> text,
                                    int64_t frames) {
  // A token's row is the one that predicts it. The last row is the end token's.
  const int64_t first_row = std::ssize(prompt) - 1;
  prompt.insert(prompt.end(), text.begin(), text.end());
  const ForcedPass pass = forced_pass(model.runtime.model, memory, prompt, model.alignment_heads);
  const std::vector<int64_t> steps =
      align_tokens(slice(slice(pass.scores, 1, first_row, std::ssize(prompt)), 2, 0,
                         divide_up(frames, frames_per_step)));
  std::vector<TimedToken> tokens;
  for (int64_t index = 0; index < std::ssize(text); ++index) {
    tokens.push_back({text[index],
                      {steps[index] * frames_per_step, steps[index + 1] * frames_per_step},
                      pass.probabilities[first_row + index]});
  }
  return tokens;
}

struct WordDraft {
  std::string text;
  FrameRange frames;  // without its punctuation's, which stands for the pause beside it
  std::vector<float> probabilities;
};

std::vector<WordDraft> group_into_words(const WhisperModel& model,
                                        std::span<const TimedToken> tokens) {
  std::vector<WordDraft> words;
  std::vector<int32_t> held;  // until they end with a whole character
  for (size_t index = 0; index < tokens.size(); ++index) {
    held.push_back(tokens[index].id);
    const std::string piece = model.text_of(held);
    if (piece.ends_with("\uFFFD") && index + 1 < tokens.size()) continue;
    const std::span parts = tokens.subspan(index + 1 - held.size(), held.size());
    held.clear();

    if (words.empty() || starts_word(words.back().text, piece)) words.emplace_back();
    WordDraft& word = words.back();
    if (is_unspoken(word.text)) {
      word.frames.begin = parts.front().frames.begin;
      word.probabilities.clear();
    }
    if (is_unspoken(word.text) || !is_unspoken(piece)) {
      word.frames.end = parts.back().frames.end;
      for (const TimedToken& part : parts) word.probabilities.push_back(part.probability);
    }
    word.text += piece;
  }
  return words;
}

// Punctuation takes the pause before a word, and often the word's first sound with it.
int64_t start_after_pause(int64_t begin, int64_t previous_end, const Activity& activity) {
  int64_t frame = begin;
  while (frame > previous_end && activity.at(frame - 1)) --frame;
  return frame > previous_end ? frame : begin;
}

Word finish(WordDraft draft, const AudioWindow& window) {
  const FrameRange frames = fit_to_speech(draft.frames, window.activity);
  const float sum = std::reduce(draft.probabilities.begin(), draft.probabilities.end());
  return {window.seconds_at(frames.begin), window.seconds_at(frames.end), std::move(draft.text),
          sum / static_cast<float>(draft.probabilities.size())};
}

}  // namespace

void add_words(const WhisperModel& model, const Memory& memory, std::vector<int32_t> prompt,
               const AudioWindow& window, std::span<Segment> segments) {
  std::vector<int32_t> text;
  for (const Segment& segment : segments) {
    text.insert(text.end(), segment.token_ids.begin(), segment.token_ids.end());
  }
  if (text.empty()) return;
  const std::vector<TimedToken> tokens =
      time_tokens(model, memory, std::move(prompt), text, window.frames());
  std::span rest = tokens;
  int64_t previous_end = 0;
  for (Segment& segment : segments) {
    for (WordDraft& draft : group_into_words(model, rest.first(segment.token_ids.size()))) {
      draft.frames.begin = start_after_pause(draft.frames.begin, previous_end, window.activity);
      previous_end = draft.frames.end;
      segment.words.push_back(finish(std::move(draft), window));
    }
    rest = rest.subspan(segment.token_ids.size());
    segment.start = segment.words.front().start;
    segment.end = segment.words.back().end;
  }
}

}  // namespace treadle
