#include "text/alphabet.h"

#include "core/errors.h"
#include "text/tokenizers/settings.h"
#include "text/unicode.h"

namespace treadle {
namespace {

bool is_silent(std::string_view token) {
  return token.empty() || token == "<pad>" || token == "[PAD]" || token == "<s>" || token == "</s>";
}

}  // namespace

Alphabet::Alphabet(const std::filesystem::path& folder, int64_t outputs) {
  const Json ids = Json::read_if_present(folder / "vocab.json");
  if (ids.is_null()) {
    fail<NotFoundError>("{}: no vocab.json; copy the tokenizer's files from the original model",
                        folder.string());
  }
  const auto vocabulary = tokenizers::Vocabulary::from_json(ids);
  tokenizers::Settings settings(folder);
  settings.set_default_tokens({{"word_delimiter_token", "|"}});
  const tokenizers::AddedTokens added(settings.added_tokens({}), vocabulary, {}, true);
  const bool lowercase = settings["do_lower_case"].value_or(false);
  const bool phonemes =
      settings["tokenizer_class"].value_or<std::string>("").starts_with("Wav2Vec2Phoneme");
  const auto space = settings["replace_word_delimiter_char"].value_or<std::string>(" ");
  for (int32_t id = 0; id < outputs; ++id) {
    const std::string token(
        vocabulary.token(id).value_or(added.vocabulary().token(id).value_or("")));
    const auto is = [&](const char* role) { return token == settings.token(role); };
    if (is_silent(token) || is("pad_token") || is("bos_token") || is("eos_token")) {
      texts_.emplace_back();
    } else if (is("word_delimiter_token")) {
      texts_.push_back(space);
    } else {
      texts_.push_back((phonemes ? " " : "") + (lowercase ? to_lower(token) : token));
    }
  }
}

Alphabet::Alphabet(const tokenizers::Vocabulary& vocabulary, int64_t outputs) {
  for (int32_t id = 0; id < outputs; ++id) {
    const std::string_view token = vocabulary.token(id).value_or("");
    texts_.emplace_back(is_silent(token) ? "" : token == "|" ? " " : token);
  }
}

}  // namespace treadle
