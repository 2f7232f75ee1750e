// The commands that answer each line of text with a line, all but `rerank` in the same order.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "commands.h"
#include "console.h"
#include "core/errors.h"
#include "core/log.h"
#include "core/platform/standard_streams.h"
#include "formats/hub.h"
#include "formats/json.h"
#include "loading.h"
#include "messages.h"
#include "tasks/result_lines.h"
#include "text/line_reader.h"
#include "text/unicode.h"
#include "tokenized.h"
#include "treadle/treadle.h"

namespace treadle::cli {
namespace {

using Lines = std::vector<std::string>;
// `seconds` are as many as `lines`, and blank if there is no second file.
using Answer =
    std::function<Lines(const Lines& lines, const Lines& seconds, const Monitor& monitor)>;

// FILE, and the file whose lines go with its own, if there is one.
struct Inputs {
  LineReader lines;
  std::optional<LineReader> seconds;
  bool is_typed = false;
};

// A name with spaces and no folder may be the text itself.
LineReader open_lines(const std::string& file) {
  try {
    return LineReader(file);
  } catch (const NotFoundError& error) {
    if (file.find(' ') == std::string::npos || file.find('/') != std::string::npos) throw;
    fail<NotFoundError>("{}; if this is the text itself, pipe it in with `echo TEXT | treadle ...`",
                        error.what());
  }
}

Inputs open_inputs(const Arguments& arguments, std::string_view second_flag = {}) {
  const bool is_standard = arguments.input == standard_input;
  if (is_standard && arguments.second_input == standard_input) {
    fail<ArgumentError>("FILE and {} can't both be the standard input", second_flag);
  }
  Inputs inputs{.lines = open_lines(arguments.input),
                .is_typed = is_standard && platform::is_terminal(platform::Stream::input)};
  if (arguments.second_input) inputs.seconds.emplace(*arguments.second_input);
  return inputs;
}

// Prints the answers to all of the lines, a batch at a time.
void answer_lines(Inputs& inputs, const Answer& answer) {
  LineReader& reader = inputs.lines;
  std::optional<ProgressBar> bar;
  if (inputs.is_typed) {
    report(LogLevel::info, "type a line and press Enter; Ctrl-D ends");
  } else if (has_status_line()) {
    bar.emplace(std::filesystem::path(reader.name()).filename());
  }
  for (;;) {
    const int64_t lines_before = reader.line_number();
    const double share_before = reader.progress().value_or(0);
    const Lines lines = reader.read_lines(batch_lines);
    // After the last line, this checks that the second file has ended too.
    const Lines seconds = inputs.seconds ? matching_lines(reader, *inputs.seconds, lines.size())
                                         : Lines(lines.size());
    if (lines.empty()) return;

    const auto show_progress = [&](double done, double total) {
      if (!bar || total <= 0) return;
      std::optional<double> share = reader.progress();
      if (share) share = std::lerp(share_before, *share, done / total);
      const int64_t count = lines_before + std::llround(done / total * lines.size());
      bar->update(share, fmt::format("{} line{}", count, count == 1 ? "" : "s"));
    };
    Lines answers;
    with_rewording(naming_lines(reader.name(), lines_before),
                   [&] { answers = answer(lines, seconds, {.progress = show_progress}); });
    print(fmt::format("{}\n", fmt::join(answers, "\n")));
  }
}

// `describe(index)` for each line, but a blank for one that is blank in both files.
Lines answers_to(const Lines& lines, const Lines& seconds,
                 const std::function<std::string(size_t index)>& describe) {
  Lines answers(lines.size());
  for (size_t index = 0; index < lines.size(); ++index) {
    if (!is_blank(lines[index]) || !is_blank(seconds[index])) answers[index] = describe(index);
  }
  return answers;
}

std::string json_with_labels(const Classification& result, const Lines& labels) {
  Lines scores;
  for (const std::string& label : labels) {
    scores.push_back(fmt::format("{}:{}", json_quote(label), result.scores[scores.size()]));
  }
  return fmt::format(R"({{"label":{},"score":{},"scores":{{{}}}}})", json_quote(result.label),
                     result.score, fmt::join(scores, ","));
}

// T5 learnt several tasks. Told none, it copies its input or answers in any of its languages.
bool lacks_task(const Arguments& arguments) {
  const TranslationOptions& options = arguments.translation;
  if (!options.source_language.empty() || !options.target_language.empty() ||
      is_given(arguments, "--prompt")) {
    return false;
  }
  const std::filesystem::path folder = locate_model(arguments.model, ModelFiles::config);
  const Json tasks = Json::read_if_present(folder / "config.json")["task_specific_params"];
  return tasks.is_object() && tasks.contains("translation_en_to_de");
}

// A line may bring its own task, such as "summarize: ". Returns false if all are blank.
bool check_task_is_named(const Lines& lines) {
  const auto first = std::ranges::find_if_not(lines, is_blank);
  if (first == lines.end()) return false;
  if (first->find(": ") == std::string::npos) {
    warn("the model isn't told what to do, and may only copy the text; give --to CODE or --prompt");
  }
  return true;
}

void score_translations(const Arguments& arguments, Inputs& inputs) {
  const auto translator = load<Translator>(arguments.model, arguments.model_options);
  answer_lines(inputs, [&](const Lines& lines, const Lines& targets, const Monitor& monitor) {
    const auto scores = translator.score(lines, targets, arguments.translation, monitor);
    return answers_to(lines, targets, [&](size_t index) { return json_of(scores[index]); });
  });
}

void score_texts(const Arguments& arguments, Inputs& inputs) {
  if (inspect(arguments.model).task == "translate") {
    fail<ArgumentError>("{} scores translations: give them with --target FILE", arguments.model);
  }
  const auto generator = load<Generator>(arguments.model, arguments.model_options);
  answer_lines(inputs, [&](const Lines& lines, const Lines& blanks, const Monitor& monitor) {
    const auto scores = generator.score(lines, monitor);
    return answers_to(lines, blanks, [&](size_t index) { return json_of(scores[index]); });
  });
}

}  // namespace

ExitStatus run_translate(const Arguments& arguments) {
  if (is_tokenized(arguments)) return run_tokenized(arguments, "translate");
  Inputs inputs = open_inputs(arguments, "--target-prefixes");
  const auto translator = load<Translator>(arguments.model, arguments.model_options);
  bool checks_task = lacks_task(arguments);
  answer_lines(inputs, [&](const Lines& lines, const Lines& prefixes, const Monitor& monitor) {
    if (checks_task) checks_task = !check_task_is_named(lines);
    TranslationOptions options = arguments.translation;
    if (inputs.seconds) options.target_prefixes = prefixes;
    Lines answers;
    for (Result& result : translator.translate(lines, arguments.decoding, options, monitor)) {
      answers.push_back(on_one_line(std::move(result.text)));
      // Blank lines stand for hypotheses that the search couldn't find.
      result.others.resize(arguments.decoding.num_hypotheses - 1);
      for (Result& other : result.others) answers.push_back(on_one_line(std::move(other.text)));
    }
    return answers;
  });
  return ExitStatus::done;
}

ExitStatus run_embed(const Arguments& arguments) {
  Inputs inputs = open_inputs(arguments);
  const auto encoder = load<Encoder>(arguments.model, arguments.model_options);
  answer_lines(inputs, [&](const Lines& lines, const Lines& blanks, const Monitor& monitor) {
    const Tensor vectors = encoder.embed(lines, monitor);
    return answers_to(lines, blanks, [&](size_t index) {
      const float* row = vectors.data<float>() + index * vectors.stride(0);
      return json_numbers({row, row + vectors.size(1)});
    });
  });
  return ExitStatus::done;
}

ExitStatus run_classify(const Arguments& arguments) {
  Inputs inputs = open_inputs(arguments, "--pairs");
  const auto encoder = load<Encoder>(arguments.model, arguments.model_options);
  answer_lines(inputs, [&](const Lines& lines, const Lines& pairs, const Monitor& monitor) {
    const auto results = inputs.seconds ? encoder.classify_pairs(lines, pairs, monitor)
                                        : encoder.classify(lines, monitor);
    return answers_to(lines, pairs, [&](size_t index) {
      return json_with_labels(results[index], encoder.labels());
    });
  });
  return ExitStatus::done;
}

ExitStatus run_rerank(const Arguments& arguments) {
  LineReader reader(arguments.input);
  const auto encoder = load<Encoder>(arguments.model, arguments.model_options);
  Lines lines;
  while (std::optional<std::string> line = reader.read_line()) lines.push_back(std::move(*line));
  std::vector<Relevance> ranking;
  with_rewording(naming_lines(reader.name()),
                 [&] { ranking = encoder.rerank(arguments.query, lines); });
  for (const auto& [index, score] : ranking) {
    if (is_blank(lines[index])) continue;
    print(fmt::format("{{\"line\":{},\"score\":{},\"text\":{}}}\n", index + 1, score,
                      json_quote(lines[index])));
  }
  return ExitStatus::done;
}

ExitStatus run_score(const Arguments& arguments) {
  const bool has_pairs = arguments.second_input || !arguments.tokenized_values.empty();
  if (has_pairs && is_tokenized(arguments)) return run_tokenized(arguments, "score");
  const TranslationOptions& options = arguments.translation;
  if (!arguments.second_input &&
      !(options.source_language + options.target_language + options.prompt).empty()) {
    fail<ArgumentError>("--from, --to and --prompt need --target");
  }
  Inputs inputs = open_inputs(arguments, "--target");
  (inputs.seconds ? score_translations : score_texts)(arguments, inputs);
  return ExitStatus::done;
}

}  // namespace treadle::cli
