#include "commands.h"
#include "console.h"
#include "conversation.h"
#include "core/errors.h"
#include "core/platform/standard_streams.h"
#include "loading.h"
#include "messages.h"
#include "text/line_reader.h"
#include "text/unicode.h"
#include "treadle/generator.h"

namespace treadle::cli {
namespace {

// All of it but its last line end.
std::string read_whole(const std::string& file, std::string_view what) {
  LineReader reader(file);
  std::string text = reader.read_line().value_or("");
  while (const std::optional<std::string> line = reader.read_line()) {
    text.append("\n").append(*line);
    if (std::ssize(text) > LineReader::max_line_bytes) {
      fail<FormatError>("{} is longer than {} bytes", what, LineReader::max_line_bytes);
    }
  }
  return text;
}

std::string read_prompt() {
  if (platform::is_terminal(platform::Stream::input)) {
    report(LogLevel::info, "type the prompt, then Enter and Ctrl-D");
  }
  return read_whole(standard_input, "the prompt");
}

std::string naming_the_prompt(std::string_view message) {
  return with_input_named(message, [](int64_t /*number*/) { return "the prompt"; });
}

// Returns the text.
std::string print_stream(const std::function<TextStream()>& start,
                         const DecodingOptions& decoding) {
  Result result;
  with_rewording(naming_the_prompt, [&] {
    TextStream stream = start();
    while (const std::optional<std::string> piece = stream.next()) print(*piece);
    result = stream.result();
  });
  print("\n");
  // The library warns only of the model's own limits.
  if (result.finish_reason == FinishReason::length &&
      decoding.max_new_tokens == std::ssize(result.token_ids)) {
    report(LogLevel::warning, "the output was cut short by --max-new-tokens");
  }
  return result.text;
}

}  // namespace

ExitStatus run_generate(const Arguments& arguments) {
  if (followed_first_rank(arguments.model, arguments.model_options)) return ExitStatus::done;
  const bool is_given = arguments.prompt && arguments.prompt != standard_input;
  const std::string prompt = is_given ? *arguments.prompt : read_prompt();
  const auto generator = load<Generator>(arguments.model, arguments.model_options);
  print_stream([&] { return generator.stream(prompt, arguments.decoding); }, arguments.decoding);
  return ExitStatus::done;
}

ExitStatus run_chat(const Arguments& arguments) {
  if (followed_first_rank(arguments.model, arguments.model_options)) return ExitStatus::done;
  ChatOptions options = arguments.chat;
  if (!options.chat_template.empty()) {
    options.chat_template = read_whole(options.chat_template, "the template");
  }
  const auto generator = load<Generator>(arguments.model, arguments.model_options);
  Conversation conversation(generator, arguments.system_message, options,
                            arguments.decoding.max_new_tokens);
  const bool is_typed = platform::is_terminal(platform::Stream::input);
  if (is_typed) report(LogLevel::info, "type a message and Enter; Ctrl-D ends the chat");
  LineReader reader(standard_input);
  while (true) {
    if (is_typed) platform::write_all(platform::Stream::errors, "> ");
    const std::optional<std::string> line = reader.read_line();
    if (!line) break;
    if (is_blank(*line) || !conversation.ask(*line)) continue;
    const auto answer = [&] {
      return generator.stream_chat(conversation.messages(), arguments.decoding, options);
    };
    conversation.answer(print_stream(answer, arguments.decoding));
  }
  if (is_typed) platform::write_all(platform::Stream::errors, "\n");
  return ExitStatus::done;
}

}  // namespace treadle::cli
