#include "messages.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <utility>

#include "treadle/error.h"
#include "treadle/log.h"

namespace treadle::cli {
namespace {

constexpr auto flags = std::to_array<FlagName>({
    {"source_language", "--from"},
    {"target_language", "--to"},
    {"compute_type", "--compute-type"},
    {"beam_size", "--beam-size"},
    {"max_new_tokens", "--max-new-tokens"},
    {"min_new_tokens", "--min-new-tokens"},
    {"length_penalty", "--length-penalty"},
    {"repetition_penalty", "--repetition-penalty"},
    {"frequency_penalty", "--frequency-penalty"},
    {"presence_penalty", "--presence-penalty"},
    {"draft_model", "--draft-model"},
    {"draft_tokens", "--draft-tokens"},
    {"tensor_parallel", "--tensor-parallel"},
    {"chat_template", "--chat-template"},
    {"no_repeat_ngram_size", "--no-repeat-ngram-size"},
    {"suppress_tokens", "--suppress-tokens"},
    {"suppress_sequences", "--suppress-sequence"},
    {"end_tokens", "--end-tokens"},
    {"num_hypotheses", "--num-hypotheses"},
    {"target_prefixes", "--target-prefixes"},
    {"prefix_bias", "--prefix-bias"},
    {"coverage_penalty", "--coverage-penalty"},
    {"use_vocabulary_map", "--use-vocabulary-map"},
});

class ScopedLogHandler {
 public:
  explicit ScopedLogHandler(const Rewording& reword)
      : previous_(set_log_handler([this, &reword](LogLevel level, std::string_view message) {
          previous_(level, reword(message));
        })) {}
  ScopedLogHandler(const ScopedLogHandler&) = delete;
  ScopedLogHandler& operator=(const ScopedLogHandler&) = delete;
  ~ScopedLogHandler() { set_log_handler(std::move(previous_)); }

 private:
  LogHandler previous_;
};

}  // namespace

std::string with_flag_names(std::string_view message) {
  return with_flag_names(message, flags);
}

std::string with_flag_names(std::string_view message, std::span<const FlagName> names) {
  std::string text(message);
  for (const auto& [option, flag] : names) {
    for (size_t at = 0; (at = text.find(option, at)) != std::string::npos; ++at) {
      // In quotes or in a path, it is a config's key or a file's name.
      if (at == 0 || text[at - 1] == ' ' || text[at - 1] == '(') {
        text.replace(at, option.size(), flag);
      }
    }
  }
  return text;
}

std::string with_input_named(std::string_view message,
                             const std::function<std::string(int64_t number)>& name) {
  constexpr std::string_view word = "input ";
  std::string text(message);
  for (size_t at = 0; (at = message.find(word, at)) != std::string::npos; ++at) {
    int64_t number = 0;
    const auto [end, error] =
        std::from_chars(message.begin() + at + word.size(), message.end(), number);
    if (error == std::errc()) return text.replace(at, end - message.begin() - at, name(number));
  }
  return text;
}

Rewording naming_lines(const std::string& file, int64_t lines_before) {
  return [file, lines_before](std::string_view message) {
    return with_input_named(message, [&](int64_t number) {
      return fmt::format("line {} of {}", lines_before + number, file);
    });
  };
}

void with_rewording(const Rewording& reword, const std::function<void()>& work) {
  const ScopedLogHandler handler(reword);
  try {
    work();
  } catch (const ArgumentError& error) {
    throw ArgumentError(reword(error.what()));
  } catch (const Error& error) {
    throw Error(reword(error.what()));
  }
}

}  // namespace treadle::cli
