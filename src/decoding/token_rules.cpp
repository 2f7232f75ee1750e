#include "decoding/token_rules.h"

#include <algorithm>

namespace treadle {
namespace {

using Tokens = std::span<const int32_t>;

void ban(Tokens tokens, TokenRules& rules) {
  for (const int32_t token : tokens) rules.banned.push_back({token, token + 1});
}

// Bans the last token of `sequence` if `tokens` ends with all the others.
void ban_completion(Tokens sequence, Tokens tokens, TokenRules& rules) {
  if (sequence.empty()) return;
  const Tokens start = sequence.first(sequence.size() - 1);
  if (start.size() <= tokens.size() && std::ranges::equal(start, tokens.last(start.size()))) {
    ban(sequence.last(1), rules);
  }
}

void apply_timestamp_rules(Tokens timed, const TimestampRules& limits, int32_t text_end,
                           int32_t vocabulary_size, TokenRules& rules) {
  const int32_t first = limits.first_timestamp;
  const auto is_timestamp = [&](int32_t token) { return token >= first; };
  rules.prefer_from = first;
  if (timed.empty()) {
    const int32_t allowed = std::min(limits.max_initial, vocabulary_size - first - 1) + 1;
    rules.banned.push_back({0, first});
    rules.banned.push_back({first + allowed, vocabulary_size});
    return;
  }
  const bool after_text = timed.size() >= 2 && !is_timestamp(timed[timed.size() - 2]);
  const bool just_closed = is_timestamp(timed.back()) && after_text;
  if (just_closed) {
    rules.banned.push_back({0, text_end});
  } else if (is_timestamp(timed.back())) {
    rules.banned.push_back({first, vocabulary_size});
  }
  // A segment may open when the last one closed, but must close later than it opened.
  const auto latest = std::find_if(timed.rbegin(), timed.rend(), is_timestamp);
  if (latest != timed.rend()) rules.banned.push_back({first, *latest + (just_closed ? 0 : 1)});
}

std::vector<TokenShift> shifts_after(Tokens generated, const SearchOptions& options) {
  std::map<int32_t, float> amounts;
  if (options.frequency_penalty != 0 || options.presence_penalty != 0) {
    for (const int32_t token : generated) {
      amounts.try_emplace(token, -options.presence_penalty).first->second -=
          options.frequency_penalty;
    }
  }
  for (const auto& [token, bias] : options.logit_bias) amounts[token] += bias;
  std::vector<TokenShift> shifts;
  for (const auto& [token, amount] : amounts) shifts.push_back({token, amount});
  return shifts;
}

}  // namespace

TokenRules rules_after(Tokens tokens, const SearchOptions& options, Lengths lengths,
                       int32_t vocabulary_size) {
  const int64_t length = std::ssize(tokens);
  const Tokens seen = tokens.subspan(std::min(lengths.seen, length));
  TokenRules rules;
  if (options.repetition_penalty != 1) {
    rules.penalty = options.repetition_penalty;
    rules.penalized.assign(seen.begin(), seen.end());
    std::ranges::sort(rules.penalized);
    rules.penalized.erase(std::ranges::unique(rules.penalized).begin(), rules.penalized.end());
  }
  rules.shifts = shifts_after(tokens.subspan(std::min(lengths.prompt, length)), options);
  if (const int64_t size = options.no_repeat_ngram_size; size > 0) {
    for (int64_t start = 0; start + size <= std::ssize(seen); ++start) {
      ban_completion(seen.subspan(start, size), seen, rules);
    }
  }
  for (const auto& word : options.bad_words) ban_completion(word, seen, rules);
  if (length < lengths.least) ban(options.end_tokens, rules);
  ban(options.suppress_tokens, rules);

  const bool forces_first = options.forced_first_token && lengths.prompt == 1;
  if (length == lengths.prompt + (forces_first ? 1 : 0)) ban(options.begin_suppress_tokens, rules);
  rules.forced = forced_after(length, options, lengths);

  if (const auto& limits = options.timestamps) {
    ban({&limits->no_timestamps, 1}, rules);
    // The text of a prefix may go on, with no timestamp in between.
    if (lengths.prompt > lengths.output && length <= lengths.prompt) return rules;
    const int64_t start =
        std::clamp<int64_t>(limits->timed_from.value_or(lengths.prompt), 0, length);
    apply_timestamp_rules(tokens.subspan(start), *limits, options.end_tokens.front(),
                          vocabulary_size, rules);
  }
  return rules;
}

int32_t forced_after(int64_t length, const SearchOptions& options, Lengths lengths) {
  if (length == lengths.most - 1 && options.forced_last_token) return *options.forced_last_token;
  return length == 1 ? options.forced_first_token.value_or(-1) : -1;
}

std::vector<TokenRange> ranges_without(std::vector<int32_t> tokens, int32_t vocabulary_size) {
  if (tokens.empty()) return {};
  std::ranges::sort(tokens);
  tokens.push_back(vocabulary_size);
  std::vector<TokenRange> ranges;
  int32_t begin = 0;
  for (const int32_t token : tokens) {
    if (token > begin) ranges.push_back({begin, token});
    begin = token + 1;
  }
  return ranges;
}

}  // namespace treadle
