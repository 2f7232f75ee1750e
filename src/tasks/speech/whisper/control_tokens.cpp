#include "tasks/speech/whisper/control_tokens.h"

#include <initializer_list>

#include "core/errors.h"
#include "ops/normalization.h"

namespace treadle {

ControlTokens find_control_tokens(const std::string& origin, const ModelSpec& spec,
                                  FunctionRef<std::optional<int32_t>(std::string_view)> find) {
  // By any of the names that Whisper's versions give it.
  const auto token = [&](std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      const std::optional<int32_t> id = find(name);
      if (id && *id < spec.vocabulary_size) return *id;
    }
    fail<FormatError>("{}: the model lacks the token {}; its tokenizer may be another model's",
                      origin, *names.begin());
  };
  const int32_t no_timestamps = token({"<|notimestamps|>"});
  return {.end = token({"<|endoftext|>"}),
          .start = token({"<|startoftranscript|>"}),
          .translate = token({"<|translate|>"}),
          .transcribe = token({"<|transcribe|>"}),
          .previous_text = token({"<|startofprev|>"}),
          .no_speech = token({"<|nospeech|>", "<|nocaptions|>"}),
          .no_timestamps = no_timestamps,
          .first_timestamp = no_timestamps + 1};
}

float probability_of(int32_t token, const Tensor& logits) {
  return softmax(logits).data<float>()[token];
}

}  // namespace treadle
