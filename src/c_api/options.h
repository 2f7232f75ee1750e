#pragma once

// The options of each call, from JSON or null. Any fault, an unknown key too, is an ArgumentError.

#include "treadle/chat.h"
#include "treadle/options.h"
#include "treadle/transcriber.h"
#include "treadle/translator.h"

namespace treadle::c_api {

template <class Own>
struct TaskOptions {
  DecodingOptions decoding;
  Own own;
};

struct SpeechOptions {
  TranscriptionOptions transcription;
  std::optional<TranscriptFormat> format;  // of the result's text
  SubtitleOptions subtitles;
};

ModelOptions read_model_options(const char* json);
DecodingOptions read_generation_options(const char* json);
TaskOptions<ChatOptions> read_chat_options(const char* json);
TaskOptions<TranslationOptions> read_translation_options(const char* json);
TaskOptions<SpeechOptions> read_speech_options(const char* json);
// There are none yet.
void check_embedding_options(const char* json);

}  // namespace treadle::c_api
