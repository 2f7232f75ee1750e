#include "tasks/tokens/lines.h"

#include <fmt/ranges.h>

#include <chrono>
#include <numeric>

#include "tasks/result_lines.h"
#include "tasks/tokens/translation.h"

namespace treadle::tokens {
namespace {

struct Examples {
  std::vector<Tokens> sources;
  std::vector<Tokens> targets;
};

// Empty at the end of the files.
Examples read_examples(LineReader& sources, LineReader* targets, const LineFormat& format) {
  const auto tokenized = [](const std::string& line, const auto& tokenize) {
    return tokenize ? tokenize(line) : split_at(line, " ");
  };
  Examples examples;
  for (const std::string& line : sources.read_lines(batch_lines)) {
    examples.sources.push_back(tokenized(line, format.tokenize_source));
  }
  if (targets == nullptr) return examples;
  for (const std::string& line : matching_lines(sources, *targets, examples.sources.size())) {
    examples.targets.push_back(tokenized(line, format.tokenize_target));
  }
  return examples;
}

std::string text_of(const Tokens& tokens, const LineFormat& format) {
  return format.detokenize ? format.detokenize(tokens) : fmt::format("{}", fmt::join(tokens, " "));
}

// `answer` gives the text for some examples, and adds their tokens to the totals.
Totals answer_all(LineReader& sources, LineReader* targets, Write write, Options options,
                  const LineFormat& format,
                  FunctionRef<std::string(const Examples&, const Options&, Totals&)> answer) {
  const auto start = std::chrono::steady_clock::now();
  Totals totals;
  for (;;) {
    const Examples examples = read_examples(sources, targets, format);
    if (examples.sources.empty()) break;
    write(answer(examples, options, totals));
    totals.examples += std::ssize(examples.sources);
    options.inputs_before += examples.sources.size();
  }
  const auto elapsed = std::chrono::steady_clock::now() - start;
  totals.milliseconds = std::chrono::duration<double, std::milli>(elapsed).count();
  return totals;
}

}  // namespace

Totals translate_lines(TokenModel& model, LineReader& sources, LineReader* prefixes, Write write,
                       const Options& options, const LineFormat& format, const Monitor& monitor) {
  const auto answer = [&](const Examples& examples, const Options& current, Totals& totals) {
    std::string text;
    for (const Hypotheses& result :
         translate(model, examples.sources, examples.targets, current, monitor)) {
      totals.tokens += std::ssize(result.tokens.front());
      for (size_t rank = 0; rank < result.tokens.size(); ++rank) {
        if (options.return_scores) text += fmt::format("{:g} ||| ", result.scores[rank]);
        text += text_of(result.tokens[rank], format) + '\n';
      }
    }
    return text;
  };
  return answer_all(sources, prefixes, write, options, format, answer);
}

Totals score_lines(TokenModel& model, LineReader& sources, LineReader& targets, Write write,
                   const Options& options, const LineFormat& format, const Monitor& monitor) {
  const auto answer = [&](const Examples& examples, const Options& current, Totals& totals) {
    std::string text;
    for (const auto& [tokens, log_probs] :
         score_pairs(model, examples.sources, examples.targets, current, monitor)) {
      totals.tokens += std::ssize(tokens);
      const double sum = std::accumulate(log_probs.begin(), log_probs.end(), 0.0);
      const double mean = tokens.empty() ? 0 : sum / static_cast<double>(tokens.size());
      text += fmt::format("{:g} ||| {}", mean, text_of(tokens, format));
      if (format.with_token_scores) {
        text += " |||";
        for (const float log_prob : log_probs) text += fmt::format(" {:g}", log_prob);
      }
      text += '\n';
    }
    return text;
  };
  return answer_all(sources, &targets, write, options, format, answer);
}

}  // namespace treadle::tokens
