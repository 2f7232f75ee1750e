#include "text/tokenizers/splitters.h"

#include <fmt/core.h>

#include "text/tokenizers/growth.h"
#include "text/tokenizers/pattern.h"
#include "text/tokenizers/stages.h"
#include "text/unicode.h"

namespace treadle::tokenizers {
namespace {

// What becomes of the text that a pattern matches.
enum class Delimiter { removed, isolated, joins_previous, joins_next, contiguous };

Delimiter read_delimiter(const Json& behavior) {
  const auto name = behavior.value_or<std::string>("Isolated");
  if (name == "Removed") return Delimiter::removed;
  if (name == "Isolated") return Delimiter::isolated;
  if (name == "MergedWithPrevious") return Delimiter::joins_previous;
  if (name == "MergedWithNext") return Delimiter::joins_next;
  if (name == "Contiguous") return Delimiter::contiguous;
  behavior.reject(fmt::format("has the unknown value {}", json_quote(name)));
}

bool share_a_word(Delimiter delimiter, bool left_matches, bool right_matches) {
  switch (delimiter) {
    case Delimiter::joins_previous:
      return !left_matches && right_matches;
    case Delimiter::joins_next:
      return left_matches && !right_matches;
    case Delimiter::contiguous:
      return left_matches == right_matches;
    default:
      return false;
  }
}

// With `invert`, the text between the matches is the delimiter.
void split_at(Word word, const Pattern& pattern, Delimiter delimiter, bool invert,
              WordVisitor visit) {
  size_t begin = 0;  // the word in hand is [begin, end)
  size_t end = 0;
  bool ends_in_delimiter = false;
  const auto finish_word = [&] {
    if (begin < end && !(delimiter == Delimiter::removed && ends_in_delimiter)) {
      visit({word.text.substr(begin, end - begin), word.starts_input && begin == 0});
    }
    begin = end;
  };
  const auto advance = [&](size_t offset, bool is_delimiter) {
    if (!share_a_word(delimiter, ends_in_delimiter, is_delimiter)) finish_word();
    end = offset;
    ends_in_delimiter = is_delimiter;
  };
  pattern(word.text, [&](size_t match_begin, size_t match_end) {
    if (end < match_begin) advance(match_begin, invert);
    advance(match_end, !invert);
  });
  if (end < word.text.size()) advance(word.text.size(), invert);
  finish_word();
}

Splitter pattern_splitter(Pattern pattern, Delimiter delimiter, bool invert = false) {
  return [pattern = std::move(pattern), delimiter, invert](Word word, WordVisitor visit) {
    split_at(word, pattern, delimiter, invert, visit);
  };
}

Splitter read_splitter(const Json& stage) {
  const std::string type = type_of(stage);
  if (type == "ByteLevel") {
    return byte_level_splitter(stage["add_prefix_space"].value_or(true),
                               stage["use_regex"].value_or(true));
  }
  if (type == "Split") {
    return pattern_splitter(read_pattern(stage["pattern"]), read_delimiter(stage["behavior"]),
                            stage["invert"].value_or(false));
  }
  if (type == "Whitespace") {
    return pattern_splitter(regex_pattern(fmt::format(R"([{0}]+|[^{0}\s]+)", word_characters)),
                            Delimiter::removed, /*invert=*/true);
  }
  if (type == "Punctuation") {
    return pattern_splitter(character_pattern(is_punctuation), read_delimiter(stage["behavior"]));
  }
  if (type == "Digits") {
    const bool apart = stage["individual_digits"].value_or(false);
    return pattern_splitter(character_pattern(is_number),
                            apart ? Delimiter::isolated : Delimiter::contiguous);
  }
  if (type == "CharDelimiterSplit") {
    return pattern_splitter(literal_pattern(stage["delimiter"].as<std::string>()),
                            Delimiter::removed);
  }
  if (type == "Metaspace") return metaspace_splitter(Metaspace::from_json(stage));
  if (type == "WhitespaceSplit") return whitespace_splitter();
  if (type == "BertPreTokenizer") return bert_splitter();
  fail_on_stage(stage, "pre-tokenizer");
}

// `made` adds up the bytes that all the stages pass on, each of which may grow the `whole` text.
struct Splitting {
  std::span<const Splitter> splitters;
  size_t whole;
  WordVisitor visit;
  size_t made = 0;

  void run(size_t stage, Word word) {
    if (stage == splitters.size()) return visit(word);
    splitters[stage](word, [&](Word part) {
      made += part.text.size();
      if (made > whole) check_growth(made / splitters.size(), whole);
      run(stage + 1, part);
    });
  }
};

}  // namespace

Metaspace Metaspace::from_json(const Json& stage) {
  Metaspace options{.sign = stage["replacement"].as<std::string>(),
                    .split = stage["split"].value_or(true)};
  const auto scheme = stage["prepend_scheme"].value_or<std::string>("always");
  if (scheme == "never" || !stage["add_prefix_space"].value_or(true)) {
    options.leading_space = LeadingSpace::never;
  } else if (scheme == "first") {
    options.leading_space = LeadingSpace::first;
  } else if (scheme != "always") {
    stage["prepend_scheme"].reject(R"(must be "always", "first" or "never")");
  }
  return options;
}

Splitter whitespace_splitter() {
  return pattern_splitter(character_pattern(is_space), Delimiter::removed);
}

Splitter bert_splitter() {
  return [at_spaces = whitespace_splitter(),
          at_punctuation = pattern_splitter(character_pattern(is_punctuation),
                                            Delimiter::isolated)](Word word, WordVisitor visit) {
    at_spaces(word, [&](Word part) { at_punctuation(part, visit); });
  };
}

Splitter byte_level_splitter(bool add_leading_space, bool split) {
  constexpr std::string_view gpt2_words =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  const Pattern words = split ? regex_pattern(gpt2_words) : literal_pattern("");
  return [=](Word word, WordVisitor visit) {
    std::string spaced;
    if (add_leading_space && !word.text.starts_with(' ')) {
      word.text = spaced.append(" ").append(word.text);
    }
    split_at(word, words, Delimiter::isolated, /*invert=*/false,
             [&](Word part) { visit({spell_bytes(part.text), part.starts_input}); });
  };
}

Splitter metaspace_splitter(Metaspace options) {
  const Pattern space = literal_pattern(" ");
  const Pattern sign = literal_pattern(options.split ? options.sign : "");
  return [=, options = std::move(options)](Word word, WordVisitor visit) {
    std::string text = replace_all(word.text, space, options.sign);
    const bool leads = options.leading_space == LeadingSpace::always ||
                       (options.leading_space == LeadingSpace::first && word.starts_input);
    if (leads && !text.starts_with(options.sign)) text.insert(0, options.sign);
    split_at({text, word.starts_input}, sign, Delimiter::joins_next, /*invert=*/false, visit);
  };
}

std::vector<Splitter> read_splitters(const Json& part) {
  std::vector<Splitter> splitters;
  for (const Json& stage : list_stages(part, "pretokenizers")) {
    splitters.push_back(read_splitter(stage));
  }
  return splitters;
}

void split_words(Word word, std::span<const Splitter> splitters, WordVisitor visit) {
  Splitting{splitters, word.text.size(), visit}.run(0, word);
}

}  // namespace treadle::tokenizers
