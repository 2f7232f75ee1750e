#include "tasks/result_lines.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>
#include <optional>
#include <string_view>

#include "core/errors.h"
#include "formats/json.h"
#include "text/unicode.h"

namespace treadle {
namespace {

std::string json_number(float value) {
  return std::isfinite(value) ? fmt::to_string(value) : "null";
}

[[noreturn]] void reject_lengths(const LineReader& shorter, const LineReader& longer) {
  fail<FormatError>("{} ends after line {}, but {} goes on; they must match line by line",
                    shorter.name(), shorter.line_number(), longer.name());
}

}  // namespace

std::string on_one_line(std::string text) {
  for (const std::string_view line_end :
       {"\r\n", "\n", "\r", "\v", "\f", "\x1c", "\x1d", "\x1e", "\u0085", "\u2028", "\u2029"}) {
    for (size_t at = 0; (at = text.find(line_end, at)) != std::string::npos;) {
      text.replace(at, line_end.size(), 1, ' ');
    }
  }
  return text;
}

std::string json_numbers(std::span<const float> values) {
  std::vector<std::string> numbers;
  for (const float value : values) numbers.push_back(json_number(value));
  return fmt::format("[{}]", fmt::join(numbers, ","));
}

std::string json_of(const Score& score) {
  const double sum = std::accumulate(score.log_probs.begin(), score.log_probs.end(), 0.0);
  const double perplexity = score.log_probs.empty() ? NAN : std::exp(-sum / score.log_probs.size());
  return fmt::format(R"({{"log_prob":{},"perplexity":{},"token_ids":[{}],"log_probs":{}}})",
                     json_number(sum), json_number(perplexity), fmt::join(score.token_ids, ","),
                     json_numbers(score.log_probs));
}

std::string json_of(const Result& result) {
  return fmt::format(R"({{"text":{},"token_ids":[{}],"score":{},"finish_reason":"{}"}})",
                     json_quote(result.text), fmt::join(result.token_ids, ","),
                     json_number(result.score), name_of(result.finish_reason));
}

std::vector<std::string> matching_lines(const LineReader& sources, LineReader& targets,
                                        size_t count) {
  std::vector<std::string> lines;
  while (lines.size() < count) {
    std::optional<std::string> line = targets.read_line();
    if (!line) reject_lengths(targets, sources);
    lines.push_back(std::move(*line));
  }
  if (count > 0) return lines;
  while (const std::optional<std::string> line = targets.read_line()) {
    if (!is_blank(*line)) reject_lengths(sources, targets);
  }
  return lines;
}

}  // namespace treadle
