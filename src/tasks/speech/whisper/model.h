#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/function_ref.h"
#include "tasks/runtime.h"
#include "treadle/transcriber.h"

namespace treadle {

// Whisper's vocabulary is text, then `end`, then these and the languages, then the timestamps.
struct ControlTokens {
  int32_t end = 0;
  int32_t start = 0;
  int32_t translate = 0;
  int32_t transcribe = 0;
  int32_t previous_text = 0;
  int32_t no_speech = 0;
  int32_t no_timestamps = 0;
  int32_t first_timestamp = 0;
};

// `find` gives a token's id. One that the model lacks is a FormatError, which names `origin`.
ControlTokens find_control_tokens(const std::string& origin, const ModelSpec& spec,
                                  FunctionRef<std::optional<int32_t>(std::string_view)> find);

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
