#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tasks/speech/whisper/model.h"

namespace treadle {

// One call's options, checked, and in the form that its windows need.
struct WhisperSettings {
  // Throws an ArgumentError that names the option.
  WhisperSettings(const WhisperModel& model, TranscriptionOptions chosen,
                  const DecodingOptions& decoding);

  // What comes before the start token: the user's prompt, then as much of the end of `previous` as
  // fits in half of the model's positions.
  std::vector<int32_t> context(std::span<const int32_t> previous) const;

  // The language is empty only if it is to be detected, and the fallback's temperatures if it is
  // off.
  TranscriptionOptions options;
  SearchOptions search;  // for a window's first attempt
  int64_t context_room;  // in tokens, without the one that marks them
  std::vector<int32_t> prompt;
  int32_t context_mark;
};

}  // namespace treadle
