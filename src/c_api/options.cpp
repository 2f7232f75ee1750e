#include "c_api/options.h"

#include "formats/settings.h"
#include "treadle/error.h"

namespace treadle::c_api {
namespace {

template <class T>
void read(Settings& settings, std::string_view key, T& field) {
  field = settings[key].value_or(field);
}

template <class T>
void read(Settings& settings, std::string_view key, std::optional<T>& field) {
  if (const Json given = settings[key]; !given.is_null()) field = given.as<T>();
}

template <class Read>
auto parse(const char* json, std::string_view owner, Read read_all) {
  try {
    Settings settings(json == nullptr || *json == '\0' ? Json() : Json::parse(json, "options"));
    auto options = read_all(settings);
    settings.reject_unknown_keys(owner);
    return options;
  } catch (const FormatError& error) {
    throw ArgumentError(error.what());
  }
}

DecodingOptions read_decoding(Settings& settings) {
  DecodingOptions options;
  read(settings, "beam_size", options.beam_size);
  read(settings, "max_new_tokens", options.max_new_tokens);
  read(settings, "min_new_tokens", options.min_new_tokens);
  read(settings, "temperature", options.temperature);
  read(settings, "top_k", options.top_k);
  read(settings, "top_p", options.top_p);
  read(settings, "length_penalty", options.length_penalty);
  read(settings, "repetition_penalty", options.repetition_penalty);
  read(settings, "frequency_penalty", options.frequency_penalty);
  read(settings, "presence_penalty", options.presence_penalty);
  read(settings, "no_repeat_ngram_size", options.no_repeat_ngram_size);
  if (!settings["seed"].is_null()) options.seed = settings.integer("seed", 0, 0, INT64_MAX);
  return options;
}

DecodingOptions read_text_decoding(Settings& settings) {
  DecodingOptions options = read_decoding(settings);
  const Json stop = settings["stop"];
  options.stop =
      stop.is_string() ? std::vector{stop.as<std::string>()} : stop.as_vector<std::string>();
  return options;
}

}  // namespace

ModelOptions read_model_options(const char* json) {
  return parse(json, "loading", [](Settings& settings) {
    ModelOptions options;
    read(settings, "device", options.device);
    read(settings, "compute_type", options.compute_type);
    read(settings, "threads", options.threads);
    read(settings, "adapter", options.adapter);
    read(settings, "tokenizer", options.tokenizer);
    read(settings, "cache_bytes", options.cache_bytes);
    return options;
  });
}

DecodingOptions read_generation_options(const char* json) {
  return parse(json, "generating", read_text_decoding);
}

TaskOptions<ChatOptions> read_chat_options(const char* json) {
  return parse(json, "a chat", [](Settings& settings) {
    TaskOptions<ChatOptions> options{read_text_decoding(settings)};
    read(settings, "chat_template", options.own.chat_template);
    if (const Json given = settings["variables"]; !given.is_null()) {
      options.own.variables = given.dump();
    }
    return options;
  });
}

TaskOptions<TranslationOptions> read_translation_options(const char* json) {
  return parse(json, "translating", [](Settings& settings) {
    TaskOptions<TranslationOptions> options{read_text_decoding(settings)};
    read(settings, "source_language", options.own.source_language);
    read(settings, "target_language", options.own.target_language);
    read(settings, "prompt", options.own.prompt);
    read(settings, "split_sentences", options.own.split_sentences);
    return options;
  });
}

TaskOptions<SpeechOptions> read_speech_options(const char* json) {
  return parse(json, "transcribing", [](Settings& settings) {
    TaskOptions<SpeechOptions> options{read_decoding(settings)};
    auto& [transcription, format, subtitles] = options.own;
    read(settings, "language", transcription.language);
    transcription.task = settings.choice<SpeechTask>(
        "task", "transcribe",
        {{"transcribe", SpeechTask::transcribe}, {"translate", SpeechTask::translate}});
    read(settings, "prompt", transcription.prompt);
    read(settings, "timestamps", transcription.timestamps);
    read(settings, "word_timestamps", transcription.word_timestamps);
    read(settings, "skip_silence", transcription.skip_silence);
    if (const Json given = settings["format"]; !given.is_null()) {
      format = transcript_format_named(given.as<std::string>());
    }
    subtitles.max_line_width =
        settings.integer("max_line_width", subtitles.max_line_width, 0, INT32_MAX);
    subtitles.max_lines = settings.integer("max_lines", subtitles.max_lines, 0, INT32_MAX);
    return options;
  });
}

void check_embedding_options(const char* json) {
  parse(json, "embedding", [](Settings& /*settings*/) { return true; });
}

}  // namespace treadle::c_api
