#include "tasks/translation/language_tokens.h"

#include <algorithm>
#include <map>

#include "core/errors.h"
#include "formats/json.h"
#include "tasks/translation/language_names.h"

namespace treadle {
namespace {

using Form = LanguageTokens::Form;

// Languages come last in a vocabulary, but for the tokens that fine-tuning has added.
constexpr int64_t searched_tokens = 4096;

Form form_of(std::string token) {
  for (char& letter : token) {
    if (letter >= 'a' && letter <= 'z') letter = 'a';
    if (letter >= 'A' && letter <= 'Z') letter = 'A';
  }
  if (token == "__aa__" || token == "__aaa__") return Form::m2m;
  if (token == "aaa_Aaaa") return Form::nllb;
  return token == "aa_AA" ? Form::mbart : Form::none;
}

// By their codes, which are M2M-100's tokens without the underscores.
std::map<std::string, int32_t> list_languages(const Tokenizer& tokenizer, Form form) {
  std::map<std::string, int32_t> languages;
  const int64_t size = tokenizer.vocabulary_size();
  for (auto id = static_cast<int32_t>(std::max<int64_t>(size - searched_tokens, 0)); id < size;
       ++id) {
    const std::string token = tokenizer.id_to_token(id).value_or("");
    if (form_of(token) != form) continue;
    languages[form == Form::m2m ? token.substr(2, token.size() - 4) : token] = id;
  }
  return languages;
}

// Whole codes and first parts of codes that the text may stand for, the closest first.
std::vector<std::string> spellings_of(std::string text, Form form) {
  std::ranges::replace(text, '-', '_');
  const Language* language = find_language(text);
  if (language == nullptr) return {text};
  if (form != Form::nllb) return {text, std::string(language->code)};
  const std::string usual(language->nllb_form);
  const size_t script = std::min(text.find('_'), text.size());
  return {text, usual.substr(0, 3) + text.substr(script), usual};
}

}  // namespace

LanguageTokens::LanguageTokens(Tokenizer tokenizer, Form form, bool lead)
    : tokenizer_(std::move(tokenizer)), form_(form), lead_(lead) {}

std::optional<LanguageTokens> LanguageTokens::of(const Tokenizer& tokenizer) {
  const std::vector<int32_t> frame = tokenizer.encode("");
  for (size_t index = 0; frame.size() == 2 && index < 2; ++index) {
    const Form form = form_of(tokenizer.id_to_token(frame[index]).value_or(""));
    if (form != Form::none) return LanguageTokens(tokenizer, form, index == 0);
  }
  return std::nullopt;
}

bool LanguageTokens::has(int32_t id) const {
  return form_of(tokenizer_.id_to_token(id).value_or("")) == form_;
}

std::optional<int32_t> LanguageTokens::usual_target() const {
  const std::vector<int32_t> frame = tokenizer_.encode("", {.target = true});
  if (frame == tokenizer_.encode("")) return std::nullopt;
  return lead_ ? frame.front() : frame.back();
}

int32_t LanguageTokens::find(const std::string& language) const {
  if (const auto id = tokenizer_.token_to_id(language); id && has(*id)) return *id;
  const std::map<std::string, int32_t> languages = list_languages(tokenizer_, form_);
  for (const std::string& spelling : spellings_of(language, form_)) {
    const auto matches = [&](const auto& entry) {
      return entry.first == spelling || entry.first.starts_with(spelling + "_");
    };
    // A language that is written in two scripts needs its whole code.
    if (std::ranges::count_if(languages, matches) == 1) {
      return std::ranges::find_if(languages, matches)->second;
    }
  }
  std::string known;
  for (const auto& [code, id] : languages) known += " " + code;
  fail<ArgumentError>("this model has no language {:.80}; it has:{}", json_quote(language), known);
}

}  // namespace treadle
