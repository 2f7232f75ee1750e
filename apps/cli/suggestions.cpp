#include "suggestions.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <vector>

#include "messages.h"

namespace treadle::cli {
namespace {

// What Python and other programs call a flag, where spelling gives no clue.
constexpr auto other_names = std::to_array<FlagName>({
    {"--source-language", "--from"},
    {"--source", "--from"},
    {"--target-language", "--to"},
    {"--target", "--to"},
    {"--language", "--to"},
    {"--num-beams", "--beam-size"},
    {"--max-length", "--max-new-tokens"},
});

// The fewest characters to insert, delete or replace.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const size_t replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = row[at];
      row[at] = std::min({replaced, row[at] + 1, row[at - 1] + 1});
    }
  }
  return row.back();
}

std::set<std::string_view> words_of(std::string_view name) {
  std::set<std::string_view> words;
  for (size_t start = 0; start < name.size();) {
    const size_t end = std::min(name.find('-', start), name.size());
    if (end > start) words.insert(name.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

// As --max-tokens and --max-new-tokens do.
bool differ_by_whole_words(std::string_view typed, std::string_view name) {
  const auto own = words_of(typed);
  const auto other = words_of(name);
  return !own.empty() && (std::ranges::includes(own, other) || std::ranges::includes(other, own));
}

}  // namespace

std::optional<std::string> likely_meant(std::string_view typed,
                                        std::span<const std::string> names) {
  std::string wanted(typed.substr(0, typed.find('=')));
  std::ranges::replace(wanted, '_', '-');
  const auto* known = std::ranges::find(other_names, wanted, &FlagName::first);
  if (known != other_names.end() && std::ranges::count(names, known->second) > 0) {
    return std::string(known->second);
  }
  constexpr size_t least_abbreviation = 6;
  const size_t most_slips = wanted.size() > 6 ? 2 : 1;
  std::optional<std::string> best;
  size_t least = 0;
  for (const std::string& name : names) {
    const size_t distance = edit_distance(wanted, name);
    const bool is_short_for = wanted.size() >= least_abbreviation && name.starts_with(wanted);
    if (distance > most_slips && !is_short_for && !differ_by_whole_words(wanted, name)) continue;
    if (wanted.starts_with("--no-") && !name.starts_with("--no-")) continue;
    if (best && distance >= least) continue;
    best = name;
    least = distance;
  }
  return best;
}

}  // namespace treadle::cli
