#include "commands.h"
#include "console.h"
#include "core/errors.h"
#include "core/platform/standard_streams.h"
#include "loading.h"
#include "messages.h"
#include "text/line_reader.h"
#include "treadle/generator.h"

namespace treadle::cli {
namespace {

// All of stdin but its last line end.
std::string read_prompt() {
  if (platform::is_terminal(platform::Stream::input)) {
    report(LogLevel::info, "type the prompt, then Enter and Ctrl-D");
  }
  LineReader reader(standard_input);
  std::string prompt = reader.read_line().value_or("");
  while (const std::optional<std::string> line = reader.read_line()) {
    prompt.append("\n").append(*line);
    if (std::ssize(prompt) > LineReader::max_line_bytes) {
      fail<FormatError>("the prompt is longer than {} bytes", LineReader::max_line_bytes);
    }
  }
  return prompt;
}

std::string naming_the_prompt(std::string_view message) {
  return with_input_named(message, [](int64_t /*number*/) { return "the prompt"; });
}

}  // namespace

ExitStatus run_generate(const Arguments& arguments) {
  const bool is_given = arguments.prompt && arguments.prompt != standard_input;
  const std::string prompt = is_given ? *arguments.prompt : read_prompt();
  const auto generator = load<Generator>(arguments.model, arguments.model_options);
  Result result;
  with_rewording(naming_the_prompt, [&] {
    TextStream stream = generator.stream(prompt, arguments.decoding);
    while (const std::optional<std::string> piece = stream.next()) print(*piece);
    result = stream.result();
  });
  print("\n");
  // The library warns only of the model's own limits.
  if (result.finish_reason == FinishReason::length &&
      arguments.decoding.max_new_tokens == std::ssize(result.token_ids)) {
    report(LogLevel::warning, "the output was cut short by --max-new-tokens");
  }
  return ExitStatus::done;
}

}  // namespace treadle::cli
