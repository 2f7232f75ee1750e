#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/settings.h"
#include "treadle/chat.h"
#include "treadle/images.h"
#include "treadle/options.h"
#include "treadle/transcriber.h"
#include "treadle/translator.h"

namespace treadle::cli {

enum class ExitStatus { done = 0, failed = 1, wrong_usage = 2, interrupted = 130 };

// As a file's name, the standard input.
inline constexpr const char* standard_input = "-";

struct ImageSize {
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const ImageSize&) const = default;
};

// For `fit` and `render`.
struct FieldArguments {
  fields::FitOptions fit;  // its config may be a file's name
  std::optional<std::string> model;
  std::optional<std::string> picture;
  std::optional<ImageSize> size;
};

// What the command line asks for. Each command reads the fields that it has flags for.
struct Arguments {
  ExitStatus (*command)(const Arguments& arguments) = nullptr;
  bool quiet = false;
  bool json = false;
  bool profile = false;
  std::string trace = "treadle-trace.json";

  std::string model;
  ModelOptions model_options;
  DecodingOptions decoding;

  std::string input = standard_input;
  // A file whose lines go with the input's: targets, prefixes or the second texts of pairs.
  std::optional<std::string> second_input;
  std::string query;
  TranslationOptions translation;
  // For `tokenized.h`: the long names of all the flags that are given, and its own with their text.
  std::vector<std::string> given_flags;
  std::vector<std::pair<std::string, std::string>> tokenized_values;

  std::vector<std::string> recordings;
  TranscriptionOptions transcription;
  std::vector<TranscriptFormat> formats;  // each at most once
  SubtitleOptions subtitles;
  std::optional<std::string> output_folder;
  bool skip_existing = false;

  std::optional<std::string> prompt;
  std::optional<std::string> system_message;
  ChatOptions chat;  // its template is a file's name

  FieldArguments field;
  server::Settings server;  // but for its options
};

// `flag` is a long name, such as "--prompt".
inline bool is_given(const Arguments& arguments, std::string_view flag) {
  return std::ranges::find(arguments.given_flags, flag) != arguments.given_flags.end();
}

// Nothing if the command line asked for help or the version, which has then been printed. Wrong
// usage is an ArgumentError.
std::optional<Arguments> parse_arguments(int count, const char* const* values);

}  // namespace treadle::cli
