#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tasks/runtime.h"
#include "tasks/speech/whisper/control_tokens.h"
#include "treadle/transcriber.h"

namespace treadle {

// A loaded Whisper model, and what its files say of its prompts.
struct WhisperModel {
  WhisperModel(const FoundModel& found, const std::string& name, const ModelOptions& options,
               Device device);

  // What follows the earlier text in a prompt, from the start token on.
  std::vector<int32_t> task_tokens(const std::string& language, SpeechTask task,
                                   bool timestamps) const;
  // Leaves out control tokens and timestamps.
  std::string text_of(std::span<const int32_t> ids) const;
  // Runs the encoder on the first window of `samples`.
  Memory listen(std::span<const float> samples) const;

  Runtime runtime;
  ControlTokens tokens;
  std::map<std::string, int32_t> languages;  // by code; empty if the model knows only English
  std::vector<HeadIndex> alignment_heads;
  std::string alignment_warning;  // why those are a guess, if they are
};

}  // namespace treadle
