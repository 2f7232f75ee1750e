// The commands that answer each line of text with a line, all but `rerank` in the same order.

#include <fmt/ranges.h>

#include <cmath>

#include "commands.h"
#include "console.h"
#include "core/errors.h"
#include "core/platform/standard_streams.h"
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
using Answer = std::function<Lines(const Lines& lines, const Monitor& monitor)>;

bool is_typed(const std::string& input) {
  return input == standard_input && platform::is_terminal(platform::Stream::input);
}

// Prints the answers to all of the reader's lines, a batch at a time.
void answer_lines(const Arguments& arguments, LineReader& reader, const Answer& answer) {
  std::optional<ProgressBar> bar;
  if (is_typed(arguments.input)) {
    report(LogLevel::info, "type a line and press Enter; Ctrl-D ends");
  } else if (has_status_line()) {
    bar.emplace(std::filesystem::path(reader.name()).filename());
  }
  for (;;) {
    const int64_t lines_before = reader.line_number();
    const double share_before = reader.progress().value_or(0);
    const Lines lines = reader.read_lines(batch_lines);
    if (lines.empty()) return;

    const auto show_progress = [&](double done, double total) {
      if (!bar || total <= 0) return;
      std::optional<double> share = reader.progress();
      if (share) share = std::lerp(share_before, *share, done / total);
      const int64_t count = lines_before + std::llround(done / total * lines.size());
      bar->update(share, fmt::format("{} line{}", count, count == 1 ? "" : "s"));
    };
    const auto name_line = [&](int64_t number) {
      return fmt::format("line {} of {}", lines_before + number, reader.name());
    };
    Lines answers;
    with_rewording([&](std::string_view message) { return with_input_named(message, name_line); },
                   [&] { answers = answer(lines, {.progress = show_progress}); });
    print(fmt::format("{}\n", fmt::join(answers, "\n")));
  }
}

std::string json_with_labels(const Classification& result, const Lines& labels) {
  Lines scores;
  for (const std::string& label : labels) {
    scores.push_back(fmt::format("{}:{}", json_quote(label), result.scores[scores.size()]));
  }
  return fmt::format(R"({{"label":{},"score":{},"scores":{{{}}}}})", json_quote(result.label),
                     result.score, fmt::join(scores, ","));
}

void score_translations(const Arguments& arguments, LineReader& sources, LineReader& targets) {
  const auto translator = load<Translator>(arguments.model, arguments.model_options);
  answer_lines(arguments, sources, [&](const Lines& lines, const Monitor& monitor) {
    const Lines translations = matching_lines(sources, targets, lines.size());
    Lines answers;
    for (const Score& score :
         translator.score(lines, translations, arguments.translation, monitor)) {
      const size_t index = answers.size();
      const bool is_gap = is_blank(lines[index]) && is_blank(translations[index]);
      answers.push_back(is_gap ? "" : json_of(score));
    }
    return answers;
  });
  matching_lines(sources, targets, 0);
}

void score_texts(const Arguments& arguments, LineReader& reader) {
  if (inspect(arguments.model).task == "translate") {
    fail<ArgumentError>("{} scores translations: give them with --target FILE", arguments.model);
  }
  const auto generator = load<Generator>(arguments.model, arguments.model_options);
  answer_lines(arguments, reader, [&](const Lines& lines, const Monitor& monitor) {
    Lines answers;
    for (const Score& score : generator.score(lines, monitor)) {
      answers.push_back(is_blank(lines[answers.size()]) ? "" : json_of(score));
    }
    return answers;
  });
}

}  // namespace

ExitStatus run_translate(const Arguments& arguments) {
  if (is_tokenized(arguments)) return run_tokenized(arguments, "translate");
  if (arguments.input == standard_input && arguments.target == standard_input) {
    fail<ArgumentError>("FILE and --prefixes can't both be the standard input");
  }
  LineReader reader(arguments.input);
  std::optional<LineReader> prefixes;
  if (arguments.target) prefixes.emplace(*arguments.target);
  const auto translator = load<Translator>(arguments.model, arguments.model_options);
  answer_lines(arguments, reader, [&](const Lines& lines, const Monitor& monitor) {
    TranslationOptions options = arguments.translation;
    if (prefixes) options.target_prefixes = matching_lines(reader, *prefixes, lines.size());
    Lines answers;
    for (Result& result : translator.translate(lines, arguments.decoding, options, monitor)) {
      answers.push_back(on_one_line(std::move(result.text)));
      // Blank lines stand for hypotheses that the search couldn't find.
      result.others.resize(arguments.decoding.num_hypotheses - 1);
      for (Result& other : result.others) answers.push_back(on_one_line(std::move(other.text)));
    }
    return answers;
  });
  if (prefixes) matching_lines(reader, *prefixes, 0);
  return ExitStatus::done;
}

ExitStatus run_embed(const Arguments& arguments) {
  LineReader reader(arguments.input);
  const auto encoder = load<Encoder>(arguments.model, arguments.model_options);
  answer_lines(arguments, reader, [&](const Lines& lines, const Monitor& monitor) {
    const Tensor vectors = encoder.embed(lines, monitor);
    Lines answers;
    for (const std::string& line : lines) {
      const float* row = vectors.data<float>() + answers.size() * vectors.stride(0);
      answers.push_back(is_blank(line) ? "" : json_numbers({row, row + vectors.size(1)}));
    }
    return answers;
  });
  return ExitStatus::done;
}

ExitStatus run_classify(const Arguments& arguments) {
  if (arguments.input == standard_input && arguments.target == standard_input) {
    fail<ArgumentError>("FILE and --pairs can't both be the standard input");
  }
  LineReader reader(arguments.input);
  std::optional<LineReader> seconds;
  if (arguments.target) seconds.emplace(*arguments.target);
  const auto encoder = load<Encoder>(arguments.model, arguments.model_options);
  answer_lines(arguments, reader, [&](const Lines& lines, const Monitor& monitor) {
    const Lines pairs =
        seconds ? matching_lines(reader, *seconds, lines.size()) : Lines(lines.size());
    Lines answers;
    for (const Classification& result : seconds ? encoder.classify_pairs(lines, pairs, monitor)
                                                : encoder.classify(lines, monitor)) {
      const bool is_gap = is_blank(lines[answers.size()]) && is_blank(pairs[answers.size()]);
      answers.push_back(is_gap ? "" : json_with_labels(result, encoder.labels()));
    }
    return answers;
  });
  if (seconds) matching_lines(reader, *seconds, 0);
  return ExitStatus::done;
}

ExitStatus run_rerank(const Arguments& arguments) {
  LineReader reader(arguments.input);
  const auto encoder = load<Encoder>(arguments.model, arguments.model_options);
  Lines lines;
  while (std::optional<std::string> line = reader.read_line()) lines.push_back(std::move(*line));
  const auto name_line = [&](int64_t number) {
    return fmt::format("line {} of {}", number, reader.name());
  };
  std::vector<Relevance> ranking;
  with_rewording([&](std::string_view message) { return with_input_named(message, name_line); },
                 [&] { ranking = encoder.rerank(*arguments.prompt, lines); });
  for (const auto& [index, score] : ranking) {
    if (is_blank(lines[index])) continue;
    print(fmt::format("{{\"line\":{},\"score\":{},\"text\":{}}}\n", index + 1, score,
                      json_quote(lines[index])));
  }
  return ExitStatus::done;
}

ExitStatus run_score(const Arguments& arguments) {
  const bool has_pairs = arguments.target || !arguments.tokenized_values.empty();
  if (has_pairs && is_tokenized(arguments)) return run_tokenized(arguments, "score");
  const TranslationOptions& options = arguments.translation;
  if (!arguments.target &&
      !(options.source_language + options.target_language + options.prompt).empty()) {
    fail<ArgumentError>("--from, --to and --prompt need --target");
  }
  if (arguments.input == standard_input && arguments.target == standard_input) {
    fail<ArgumentError>("FILE and --target can't both be the standard input");
  }
  LineReader reader(arguments.input);
  if (arguments.target) {
    LineReader targets(*arguments.target);
    score_translations(arguments, reader, targets);
  } else {
    score_texts(arguments, reader);
  }
  return ExitStatus::done;
}

}  // namespace treadle::cli
