#pragma once

#include <utility>

#include "tasks/speech/whisper/alignment.h"
#include "tasks/tokens/searching.h"

namespace treadle::tokens {

// The keys and values that cross-attention reads, for each window of a batch.
struct Heard {
  std::vector<Memory> windows;
};

// `features` are those that `encode_audio` takes, or what it gives.
Heard listen(const TokenModel& model, const Tensor& features, const Monitor& monitor);

int64_t count_languages(const TokenModel& model);

// Each window has a prompt: any earlier text, the task's tokens from the start token on, and any
// text that the output begins with. `max_length` counts the prompt, and half of it is the most that
// an output may take.
std::vector<Hypotheses> transcribe(TokenModel& model, const Heard& heard,
                                   std::span<const Sequence> prompts, const Options& options,
                                   const Monitor& monitor);

// The tokens of the languages with their probabilities, likeliest first.
using Languages = std::vector<std::pair<std::string, float>>;
std::vector<Languages> detect_language(TokenModel& model, const Heard& heard,
                                       const Monitor& monitor);

struct Alignment {
  AlignmentPath path;                // through the text's tokens and then the end token
  std::vector<float> probabilities;  // of each token, among those that are text
};

// Each window has a text, and a count of the features' frames that aren't padding. `start` is the
// task's tokens.
std::vector<Alignment> align(const TokenModel& model, const Heard& heard, const Ids& start,
                             std::span<const Ids> texts, std::span<const int64_t> frames,
                             int filter_width, const Monitor& monitor);

}  // namespace treadle::tokens
