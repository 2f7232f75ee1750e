#include "tasks/translation/task_marks.h"

#include <algorithm>

#include "core/errors.h"
#include "core/log.h"
#include "tasks/translation/language_names.h"
#include "text/unicode.h"

namespace treadle {
namespace {

const Language& known_language(const std::string& text) {
  if (const Language* language = find_language(text)) return *language;
  fail<ArgumentError>(
      "unknown language {}; give a code such as \"de\", or write the prompt yourself",
      json_quote(text));
}

std::string t5_prefix(const Runtime& runtime, const TranslationOptions& options) {
  if (options.target_language.empty()) {
    if (options.source_language.empty()) return "";
    fail<ArgumentError>("a source language needs a target language too");
  }
  const Language& from =
      known_language(options.source_language.empty() ? "en" : options.source_language);
  const Language& to = known_language(options.target_language);
  const Json tasks = runtime.config["task_specific_params"];
  const Json prefix = tasks[fmt::format("translation_{}_to_{}", from.code, to.code)]["prefix"];
  if (prefix.is_string()) return prefix.as<std::string>();
  if (!tasks.is_null()) {
    warn("the model's config lists no translation from {} to {}; it may answer in another language",
         from.name, to.name);
  }
  return fmt::format("translate {} to {}: ", from.name, to.name);
}

bool is_madlad(const Tokenizer& tokenizer) {
  return tokenizer.token_to_id("<2en>").has_value();
}

// It is told only the target.
std::string madlad_prefix(const Tokenizer& tokenizer, const TranslationOptions& options) {
  const std::string& target = options.target_language;
  if (target.empty()) return "";
  std::string own = target;
  std::ranges::replace(own, '-', '_');
  const Language* language = find_language(target);
  for (const std::string_view code :
       {std::string_view(own), language != nullptr ? language->code : std::string_view(own)}) {
    const std::string token = fmt::format("<2{}>", code);
    if (tokenizer.token_to_id(token)) return token + " ";
  }
  fail<ArgumentError>("this model has no target language {}; give the \"xx\" of a token <2xx>",
                      json_quote(target));
}

// Refuses a language when the model is known to have just one on that side, and it is another.
void check_marian_side(const Json& declared, const std::string& chosen, std::string_view side) {
  const Language* own = find_language(declared.is_string() ? declared.as<std::string>() : "");
  const Language* wanted = find_language(chosen);
  if (own != nullptr && wanted != nullptr && own != wanted) {
    fail<ArgumentError>("this model translates {} {}, not {}", side, own->name, wanted->name);
  }
}

std::string marian_prefix(const Runtime& runtime, const TranslationOptions& options) {
  if (options.source_language.empty() && options.target_language.empty()) return "";
  const Json settings = Json::read_if_present(runtime.folder / "tokenizer_config.json");
  check_marian_side(settings["source_lang"], options.source_language, "from");
  const std::string& target = options.target_language;
  if (target.empty()) return "";
  std::vector<std::string_view> codes{target};
  if (const Language* language = find_language(target)) {
    codes.insert(codes.end(), {language->code, language->long_code, language->usual_form});
  }
  for (const std::string_view code : codes) {
    const std::string token = fmt::format(">>{}<<", code);
    if (runtime.tokenizer.token_to_id(token)) return token + " ";
  }
  std::string known;
  for (const std::string& code : marian_targets(runtime.tokenizer)) known += " " + code;
  if (!known.empty()) {
    fail<ArgumentError>("this model has no target language {}; it has:{}", json_quote(target),
                        known);
  }
  check_marian_side(settings["target_lang"], target, "to");
  return "";
}

}  // namespace

std::string_view marian_tag(std::string_view text) {
  text = trim(text);
  const size_t end = text.substr(0, text.find(' ')).find("<<");
  return text.starts_with(">>") && end != std::string_view::npos ? text.substr(0, end + 2) : "";
}

std::vector<std::string> marian_targets(const Tokenizer& tokenizer) {
  std::vector<std::string> targets;
  for (int32_t id = 0; id < tokenizer.vocabulary_size(); ++id) {
    const std::string token = tokenizer.id_to_token(id).value_or("");
    if (!token.empty() && marian_tag(token) == token) {
      targets.push_back(token.substr(2, token.size() - 4));
    }
  }
  return targets;
}

TaskMarks::TaskMarks(const Runtime& runtime, const TranslationOptions& options)
    : prefix_(options.prompt) {
  check_utf8(options.prompt, "the prompt");
  const std::string& family = runtime.model.spec.family;
  const bool is_t5 = family == "t5" || family == "mt5";
  if (!is_t5 && family != "marian" && family != "bart") {
    tokens_ = LanguageTokens::of(runtime.tokenizer);
  }
  splits_sentences_ = family == "marian" || (tokens_ && !tokens_->are_mbarts());
  if (tokens_) {
    choose_languages(runtime, options, *tokens_);
  } else if (options.prompt.empty() && is_t5) {
    prefix_ = is_madlad(runtime.tokenizer) ? madlad_prefix(runtime.tokenizer, options)
                                           : t5_prefix(runtime, options);
  } else if (options.prompt.empty() && family == "marian") {
    prefix_ = marian_prefix(runtime, options);
  } else if (!options.source_language.empty() || !options.target_language.empty()) {
    warn("the languages are ignored: {}",
         options.prompt.empty() ? "a " + family + " model takes none" : "the prompt replaces them");
  }
}

void TaskMarks::choose_languages(const Runtime& runtime, const TranslationOptions& options,
                                 const LanguageTokens& tokens) {
  if (!options.source_language.empty()) source_ = tokens.find(options.source_language);
  starts_decoder_ = tokens.are_mbarts() && !tokens.lead();
  const std::optional<int32_t> configured = starts_decoder_
                                                ? runtime.generation.start_token
                                                : runtime.generation.defaults.forced_first_token;
  if (!options.target_language.empty()) {
    target_ = tokens.find(options.target_language);
  } else if (configured && tokens.has(*configured)) {
    target_ = configured;
  } else {
    target_ = tokens.usual_target();
  }
  if (!target_) warn("there is no target language, and this model has several");
}

TaskMarks::Tokens TaskMarks::source(Tokens encoded) const {
  if (tokens_ && source_) (tokens_->lead() ? encoded.front() : encoded.back()) = *source_;
  return encoded;
}

TaskMarks::Tokens TaskMarks::target(Tokens encoded) const {
  if (!tokens_) return encoded;
  const auto place = tokens_->lead() ? encoded.begin() : encoded.end() - 1;
  const int32_t language = target_.value_or(*place);
  encoded.erase(place);
  if (!starts_decoder_) encoded.insert(encoded.begin(), language);
  return encoded;
}

int32_t TaskMarks::start_token(int32_t usual) const {
  return starts_decoder_ ? target_.value_or(usual) : usual;
}

void TaskMarks::force_language(SearchOptions& search) const {
  if (target_ && !starts_decoder_) search.forced_first_token = target_;
}

}  // namespace treadle
