#pragma once

// Text files with a sequence of tokens on each line, as ct2-translator reads and writes them.

#include "core/function_ref.h"
#include "tasks/tokens/searching.h"
#include "text/line_reader.h"

namespace treadle::tokens {

// A function that is unset splits at spaces, or joins with them.
struct LineFormat {
  std::function<Tokens(const std::string& line)> tokenize_source;
  std::function<Tokens(const std::string& line)> tokenize_target;
  std::function<std::string(const Tokens& tokens)> detokenize;
  bool with_token_scores = false;
};

struct Totals {
  int64_t tokens = 0;  // of the best hypotheses, or those that were scored
  int64_t examples = 0;
  double milliseconds = 0;
};

using Write = FunctionRef<void(std::string_view text)>;

// Both work in flat memory. Files of different lengths are a FormatError.

// Writes a line for each hypothesis, which under `return_scores` begins "SCORE ||| ". `prefixes`
// may be null.
Totals translate_lines(TokenModel& model, LineReader& sources, LineReader* prefixes, Write write,
                       const Options& options, const LineFormat& format, const Monitor& monitor);
// Writes "MEAN ||| TOKENS" for each pair, and on request " ||| " and each token's log-probability.
Totals score_lines(TokenModel& model, LineReader& sources, LineReader& targets, Write write,
                   const Options& options, const LineFormat& format, const Monitor& monitor);

}  // namespace treadle::tokens
