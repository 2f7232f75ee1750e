#include "tasks/speech/whisper/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "tasks/translation/language_names.h"
#include "text/unicode.h"

namespace treadle {
namespace {

constexpr int default_beam_size = 5;

std::string choose_language(const WhisperModel& model, const TranscriptionOptions& options) {
  check_utf8(options.language, "the language");
  std::string code = to_lower(options.language);
  const Language* named = model.languages.contains(code) ? nullptr : find_language(code);
  if (named != nullptr) code = named->code;
  if (model.languages.empty()) {
    if (options.task == SpeechTask::transcribe && (code.empty() || code == "en")) return "en";
    fail<ArgumentError>(
        "{} knows only English; other languages and translation need a multilingual model",
        model.runtime.folder.string());
  }
  if (code.empty() || model.languages.contains(code)) return code;
  std::vector<std::string> known;
  known.reserve(model.languages.size());
  for (const auto& [name, token] : model.languages) known.push_back(name);
  fail<ArgumentError>("the model has no language {}; its codes are {}",
                      json_quote(options.language), fmt::join(known, ", "));
}

void check_fallback(const TranscriptionOptions& options) {
  for (const float temperature : options.fallback_temperatures) {
    if (!std::isfinite(temperature) || temperature <= 0) {
      fail<ArgumentError>("fallback_temperatures must be above 0, not {}", temperature);
    }
  }
  for (const auto& [name, value] :
       {std::pair{"compression_ratio_threshold", options.compression_ratio_threshold},
        {"log_prob_threshold", options.log_prob_threshold},
        {"no_speech_threshold", options.no_speech_threshold}}) {
    if (std::isnan(value)) fail<ArgumentError>("{} must be a number, not NaN", name);
  }
}

SearchOptions choose_search(const WhisperModel& model, DecodingOptions decoding, bool timestamps) {
  refuse_text_options(decoding);
  if (decoding.temperature.value_or(0) == 0) {
    decoding.temperature = 0;
    decoding.beam_size = decoding.beam_size.value_or(default_beam_size);
  }
  SearchOptions search = model.runtime.search_options(decoding);
  search.seed = search.seed.value_or(0);
  search.end_tokens = {model.tokens.end};
  search.max_length.reset();  // fine-tuned models often state half of their positions
  if (timestamps) {
    const Json latest = model.runtime.generation.json["max_initial_timestamp_index"];
    search.timestamps = {.first_timestamp = model.tokens.first_timestamp,
                         .no_timestamps = model.tokens.no_timestamps,
                         .max_initial = latest.value_or(TimestampRules().max_initial)};
  }
  return search;
}

std::vector<int32_t> encode_prompt(const WhisperModel& model, const std::string& text,
                                   int64_t room) {
  check_utf8(text, "the prompt");
  if (is_blank(text)) return {};
  std::vector<int32_t> prompt =
      model.runtime.tokenizer.encode(" " + std::string(trim(text)), {.add_special_tokens = false});
  // Text that spells a control token must not steer the model.
  std::erase_if(prompt, [&](int32_t token) { return token >= model.tokens.end; });
  if (std::ssize(prompt) > room) {
    warn("the prompt has {} tokens, and only its last {} are used", prompt.size(), room);
    prompt.erase(prompt.begin(), prompt.end() - room);
  }
  return prompt;
}

}  // namespace

WhisperSettings::WhisperSettings(const WhisperModel& model, TranscriptionOptions chosen,
                                 const DecodingOptions& decoding)
    : options(std::move(chosen)),
      search(choose_search(model, decoding, options.timestamps)),
      context_room(model.runtime.model.spec.max_positions / 2 - 1),
      prompt(encode_prompt(model, options.prompt, context_room)),
      context_mark(model.tokens.previous_text) {
  options.language = choose_language(model, options);
  check_fallback(options);
  if (decoding.temperature) options.fallback_temperatures.clear();
  if (options.word_timestamps && !model.alignment_warning.empty()) {
    warn("{}", model.alignment_warning);
  }
}

std::vector<int32_t> WhisperSettings::context(std::span<const int32_t> previous) const {
  previous = previous.last(std::min(previous.size(), context_room - prompt.size()));
  if (prompt.empty() && previous.empty()) return {};
  std::vector<int32_t> tokens{context_mark};
  tokens.insert(tokens.end(), prompt.begin(), prompt.end());
  tokens.insert(tokens.end(), previous.begin(), previous.end());
  return tokens;
}

}  // namespace treadle
