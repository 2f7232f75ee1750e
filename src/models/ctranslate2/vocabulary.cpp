#include "models/ctranslate2/vocabulary.h"

#include <algorithm>

#include "core/errors.h"
#include "formats/elements.h"
#include "text/tokenizers/vocabulary.h"

namespace treadle::ctranslate2 {
namespace {

using Table = tokenizers::Vocabulary;

// The most source tokens in a map's rule.
constexpr size_t max_run = 64;

// Nothing follows a last separator.
void for_each_part(std::string_view text, char separator, FunctionRef<void(std::string_view)> use) {
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    use(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

void check_count(int64_t count, const std::string& origin) {
  if (count < Table::max_size) return;
  fail<FormatError>("{}: there are more tokens than the limit of {}", origin, Table::max_size - 1);
}

// A token may end in a carriage return, so those go only if every line has one.
std::vector<std::string> tokens_by_line(std::string_view text, const std::string& origin) {
  check_count(std::ranges::count(text, '\n') + 1, origin);
  std::vector<std::string> tokens;
  for_each_part(text, '\n', [&](std::string_view line) { tokens.emplace_back(line); });
  if (std::ranges::all_of(tokens, [](const std::string& line) { return line.ends_with('\r'); })) {
    for (std::string& token : tokens) token.pop_back();
  }
  return tokens;
}

void sort_and_merge(std::vector<int32_t>& ids) {
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
}

}  // namespace

std::optional<Vocabulary> Vocabulary::read(const Files& files, const std::string& name,
                                           const SpecialTokens& special) {
  std::vector<std::string> tokens;
  std::string origin = files.origin(name + ".json");
  if (const Json list = files.json(name + ".json"); !list.is_null()) {
    check_count(list.size(), origin);
    tokens = list.as_vector<std::string>();
  } else if (const std::shared_ptr<Storage> file = files.open_text(name + ".txt")) {
    origin = files.origin(name + ".txt");
    tokens = tokens_by_line(bytes_of(*file), origin);
  } else {
    return std::nullopt;
  }
  if (std::ranges::count(tokens, special.unknown) == 0) tokens.push_back(special.unknown);
  const auto table = std::make_shared<Table>(origin);
  // From the end, since the table keeps the id that a token was given last.
  for (auto id = static_cast<int32_t>(tokens.size()) - 1; id >= 0; --id) table->add(tokens[id], id);

  Vocabulary vocabulary;
  vocabulary.table_ = table;
  vocabulary.unknown_id_ = table->at(special.unknown);
  vocabulary.begin_id_ = vocabulary.id(special.begin);
  vocabulary.end_id_ = vocabulary.id(special.end);
  return vocabulary;
}

const std::string& Vocabulary::origin() const {
  return table_->origin();
}

int32_t Vocabulary::size() const {
  return table_ ? table_->size() : 0;
}

std::optional<int32_t> Vocabulary::find(std::string_view token) const {
  const int32_t id = table_ ? table_->find(token) : tokenizers::no_id;
  return id == tokenizers::no_id ? std::nullopt : std::optional(id);
}

std::string_view Vocabulary::token(int32_t id) const {
  const std::optional<std::string_view> found = table_ ? table_->token(id) : std::nullopt;
  if (!found) fail<IndexError>("token id {} is outside the vocabulary of {}", id, size());
  return *found;
}

std::optional<VocabularyMap> VocabularyMap::read(const Files& files, const Vocabulary& target) {
  const std::shared_ptr<Storage> file = files.open_text("vmap.txt");
  if (!file || file->bytes() == 0) return std::nullopt;
  VocabularyMap map;
  int64_t line_number = 0;
  for_each_part(bytes_of(*file), '\n', [&](std::string_view line) {
    ++line_number;
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty()) return;
    const size_t tab = line.find('\t');
    const std::string_view source = line.substr(0, tab);
    const size_t run = std::ranges::count(source, ' ') + 1;
    if (tab == std::string_view::npos || run > max_run) {
      fail<FormatError>("{}: line {} must be up to {} source tokens, a tab, and target tokens",
                        files.origin("vmap.txt"), line_number, max_run);
    }
    std::vector<int32_t> ids;
    for_each_part(line.substr(tab + 1), ' ',
                  [&](std::string_view token) { ids.push_back(target.id(token)); });
    sort_and_merge(ids);
    (source.empty() ? map.always_ : map.targets_[std::string(source)]) = std::move(ids);
    map.longest_run_ = std::max(map.longest_run_, run);
  });
  map.always_.insert(map.always_.end(), {target.unknown_id(), target.begin_id(), target.end_id()});
  return map;
}

std::vector<int32_t> VocabularyMap::candidates(std::span<const std::string> source) const {
  std::vector<int32_t> ids = always_;
  for (size_t first = 0; first < source.size(); ++first) {
    std::string run;
    for (size_t last = first; last < std::min(first + longest_run_, source.size()); ++last) {
      run.append(last > first ? " " : "").append(source[last]);
      const auto found = targets_.find(run);
      if (found == targets_.end()) continue;
      ids.insert(ids.end(), found->second.begin(), found->second.end());
    }
  }
  sort_and_merge(ids);
  return ids;
}

}  // namespace treadle::ctranslate2
