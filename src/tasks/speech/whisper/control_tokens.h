#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/function_ref.h"
#include "models/model.h"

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

// The probability of a token, given one row of logits.
float probability_of(int32_t token, const Tensor& logits);

}  // namespace treadle
