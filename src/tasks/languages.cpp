#include "tasks/languages.h"

#include <algorithm>

#include "core/errors.h"
#include "core/log.h"
#include "text/unicode.h"

namespace treadle {
namespace {

struct Language {
  std::string_view code;       // ISO 639-1
  std::string_view long_code;  // ISO 639-3
  std::string_view name;
  std::string_view usual_form = long_code;  // where OPUS-MT names one variety or script
};

constexpr Language languages[] = {{"ar", "ara", "Arabic"},
                                  {"bg", "bul", "Bulgarian"},
                                  {"bn", "ben", "Bengali"},
                                  {"ca", "cat", "Catalan"},
                                  {"cs", "ces", "Czech"},
                                  {"da", "dan", "Danish"},
                                  {"de", "deu", "German"},
                                  {"el", "ell", "Greek"},
                                  {"en", "eng", "English"},
                                  {"es", "spa", "Spanish"},
                                  {"et", "est", "Estonian"},
                                  {"fa", "fas", "Persian", "pes"},
                                  {"fi", "fin", "Finnish"},
                                  {"fr", "fra", "French"},
                                  {"gl", "glg", "Galician"},
                                  {"he", "heb", "Hebrew"},
                                  {"hi", "hin", "Hindi"},
                                  {"hr", "hrv", "Croatian"},
                                  {"hu", "hun", "Hungarian"},
                                  {"id", "ind", "Indonesian"},
                                  {"it", "ita", "Italian"},
                                  {"ja", "jpn", "Japanese"},
                                  {"ko", "kor", "Korean"},
                                  {"lt", "lit", "Lithuanian"},
                                  {"lv", "lav", "Latvian"},
                                  {"nl", "nld", "Dutch"},
                                  {"no", "nor", "Norwegian", "nob"},
                                  {"pl", "pol", "Polish"},
                                  {"pt", "por", "Portuguese"},
                                  {"ro", "ron", "Romanian"},
                                  {"ru", "rus", "Russian"},
                                  {"sk", "slk", "Slovak"},
                                  {"sl", "slv", "Slovenian"},
                                  {"sr", "srp", "Serbian", "srp_Cyrl"},
                                  {"sv", "swe", "Swedish"},
                                  {"sw", "swa", "Swahili"},
                                  {"ta", "tam", "Tamil"},
                                  {"th", "tha", "Thai"},
                                  {"tr", "tur", "Turkish"},
                                  {"uk", "ukr", "Ukrainian"},
                                  {"ur", "urd", "Urdu"},
                                  {"vi", "vie", "Vietnamese"},
                                  {"zh", "zho", "Chinese", "cmn_Hans"}};

// By either code or by name, in any case. A region, as in "pt-BR", is ignored.
const Language* find_language(const std::string& text) {
  const std::string wanted = to_lower(text.substr(0, text.find_first_of("-_")));
  const auto* found = std::ranges::find_if(languages, [&](const Language& language) {
    return wanted == language.code || wanted == language.long_code ||
           wanted == to_lower(language.name);
  });
  return found == std::end(languages) ? nullptr : found;
}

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

std::string task_prefix(const Runtime& runtime, const TranslationOptions& options) {
  check_utf8(options.prompt, "the prompt");
  const std::string& family = runtime.model.spec.family;
  if (options.prompt.empty() && family == "t5") return t5_prefix(runtime, options);
  if (options.prompt.empty() && family == "marian") return marian_prefix(runtime, options);
  if (!options.source_language.empty() || !options.target_language.empty()) {
    warn("the languages are ignored: {}",
         options.prompt.empty() ? "a " + family + " model takes none" : "the prompt replaces them");
  }
  return options.prompt;
}

}  // namespace treadle
