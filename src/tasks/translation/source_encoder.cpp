#include "tasks/translation/source_encoder.h"

#include "core/errors.h"
#include "core/log.h"
#include "text/sentences.h"
#include "text/unicode.h"

namespace treadle {
namespace {

// Where to halve a text: between sentences, else between words, else between characters. 0 if it
// is a single character.
size_t middle_of(std::string_view text) {
  const std::vector<std::string_view> sentences = split_sentences(text);
  if (sentences.size() > 1) return sentences[sentences.size() / 2].data() - text.data();
  size_t middle = text.size() / 2;
  if (const size_t space = text.find(' ', middle); space < middle + middle / 2) return space;
  while (middle > 0 && (text[middle] & 0xC0) == 0x80) --middle;
  return middle;
}

}  // namespace

SourceEncoder::SourceEncoder(const Runtime& runtime, const TranslationOptions& options)
    : tokenizer_(runtime.tokenizer),
      marks_(runtime, options),
      capacity_(runtime.model.spec.max_positions),
      always_split_(options.split_sentences && marks_.splits_sentences()),
      translating_(options.prompt.empty() && !options.target_language.empty()) {}

std::vector<Source> SourceEncoder::parts(std::string_view text, size_t index,
                                         bool keep_whole) const {
  std::vector<Source> sources;
  if (is_blank(text)) return sources;
  const bool splits = always_split_ && !keep_whole;
  if (!splits) {
    Source source = whole(text);
    if (std::ssize(source.tokens) <= capacity_) return {std::move(source)};
  }
  // Translation goes best sentence by sentence; a summary needs all the text that fits.
  std::string prefix = marks_.prefix();
  if (const std::string_view tag = always_split_ ? marian_tag(text) : ""; !tag.empty()) {
    prefix = std::string(tag) + " ";
    text = trim(text).substr(tag.size());
  }
  const auto pieces = always_split_ || translating_ ? split_sentences(text) : std::vector{text};
  for (const std::string_view piece : pieces) add_fitting(prefix, piece, sources);
  if (!splits || sources.size() > pieces.size()) {
    warn("input {} is longer than the {} tokens that the model takes; it was split into {} parts",
         index + 1, capacity_, sources.size());
  }
  return sources;
}

Source SourceEncoder::encoded(const std::string& prefix, std::string_view text) const {
  Source source{prefix + std::string(text)};
  source.tokens = marks_.source(tokenizer_.encode(source.text));
  return source;
}

void SourceEncoder::add_fitting(const std::string& prefix, std::string_view text,
                                std::vector<Source>& sources) const {
  text = trim(text);
  Source source = encoded(prefix, text);
  if (std::ssize(source.tokens) <= capacity_) return sources.push_back(std::move(source));
  const size_t middle = middle_of(text);
  if (middle == 0) {
    fail<ArgumentError>("the prompt leaves no room in the {} tokens that the model takes",
                        capacity_);
  }
  add_fitting(prefix, text.substr(0, middle), sources);
  add_fitting(prefix, text.substr(middle), sources);
}

}  // namespace treadle
