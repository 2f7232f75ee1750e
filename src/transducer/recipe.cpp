#include "transducer/recipe.h"

#include <algorithm>
#include <cmath>

#include "ops/layer_checks.h"

namespace treadle::transducer {
namespace {

constexpr int64_t longest_duration = 1'000'000;
constexpr double largest_option = 1e6;

void check_durations(std::string_view op, std::string_view option,
                     const std::vector<int64_t>& durations, int64_t least) {
  if (std::ssize(durations) > Symbols::max_durations) {
    fail<ArgumentError>("{}: {} has {} entries, and the limit is {}", op, option, durations.size(),
                        Symbols::max_durations);
  }
  for (const int64_t duration : durations) {
    if (duration < least || duration > longest_duration) {
      fail<ArgumentError>("{}: {} must be from {} to {}, not {}", op, option, least,
                          longest_duration, duration);
    }
    if (std::ranges::count(durations, duration) > 1) {
      fail<ArgumentError>("{}: {} has {} twice", op, option, duration);
    }
  }
}

Alphabet alphabet_of(std::string_view op, int64_t columns, const Symbols& symbols) {
  check_durations(op, "big_blank_durations", symbols.big_blank_durations, 2);
  check_durations(op, "durations", symbols.durations, 0);
  if (symbols.durations == std::vector<int64_t>{0}) {
    fail<ArgumentError>("{}: durations needs one that is positive, for the blank", op);
  }
  if (!symbols.durations.empty() && !symbols.big_blank_durations.empty()) {
    fail<ArgumentError>("{}: give durations or big_blank_durations, not both", op);
  }
  const int64_t tokens = columns - std::ssize(symbols.durations);
  if (tokens < 1) {
    fail<ArgumentError>("{}: rows of {} logits, {} of them for durations, leave none for the blank",
                        op, columns, symbols.durations.size());
  }
  if (symbols.blank < -tokens || symbols.blank >= tokens) {
    fail<IndexError>("{}: blank is {}, but there are {} tokens", op, symbols.blank, tokens);
  }
  const int64_t blank = symbols.blank < 0 ? symbols.blank + tokens : symbols.blank;
  const int64_t big_blanks = std::ssize(symbols.big_blank_durations);
  if (blank < big_blanks) {
    fail<IndexError>("{}: the {} big blanks are the tokens before the blank, but that is token {}",
                     op, big_blanks, blank);
  }
  return {columns, tokens, blank - big_blanks, blank};
}

std::vector<Arc> arcs_of(const Alphabet& alphabet, const Symbols& symbols) {
  std::vector<Arc> arcs;
  int64_t column = alphabet.tokens;
  for (const int64_t frames : symbols.durations) {
    if (frames > 0) arcs.push_back({frames, alphabet.last_blank, column});
    arcs.push_back({frames, none, column++});
  }
  if (!arcs.empty()) return arcs;
  column = alphabet.last_blank;
  arcs = {{1, column}, {0, none}};
  for (const int64_t frames : symbols.big_blank_durations) arcs.push_back({frames, --column});
  return arcs;
}

}  // namespace

Recipe Recipe::of(std::string_view op, int64_t columns, const LossOptions& options) {
  require_between(op, "fastemit_lambda", options.fastemit_lambda, 0, largest_option);
  require_between(op, "delay_penalty", options.delay_penalty, 0, largest_option);
  require_between(op, "sigma", options.sigma, 0, largest_option);
  if (std::isnan(options.clamp)) fail<ArgumentError>("{}: clamp is NaN", op);
  Alphabet alphabet = alphabet_of(op, columns, options.symbols);
  alphabet.normalized = !options.fused_log_softmax;
  return {op,
          alphabet,
          arcs_of(alphabet, options.symbols),
          options.fastemit_lambda,
          options.delay_penalty,
          options.sigma,
          options.clamp};
}

}  // namespace treadle::transducer
