#include "text/tokenizers/settings.h"

#include <array>
#include <charconv>
#include <set>

namespace treadle::tokenizers {
namespace {

// Tokens that are new to the vocabulary are numbered in this order.
constexpr std::array<std::string_view, 7> standard_roles = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

// From an object that maps ids to tokens.
void append_numbered_tokens(const Json& numbered, std::vector<AddedToken>& tokens) {
  numbered.for_each_member([&](const std::string& number, const Json& value) {
    AddedToken token = AddedToken::from_json(value, /*special=*/false);
    const char* end = number.data() + number.size();
    const auto parsed = std::from_chars(number.data(), end, token.id);
    if (parsed.ptr != end || parsed.ec != std::errc()) value.reject("is not a token id");
    tokens.push_back(std::move(token));
  });
}

}  // namespace

Settings::Settings(const std::filesystem::path& folder)
    : config_(Json::read_if_present(folder / "tokenizer_config.json")) {
  read_special_tokens(config_);
  if (config_.contains("added_tokens_decoder")) return;  // it replaces the two older files
  read_special_tokens(Json::read_if_present(folder / "special_tokens_map.json"));
  added_ids_ = Json::read_if_present(folder / "added_tokens.json");
}

void Settings::read_special_tokens(const Json& source) {
  source.for_each_member([&](const std::string& key, const Json& value) {
    if (key == "additional_special_tokens" || key == "extra_special_tokens") {
      if (value.is_object()) {
        read_special_tokens(value);
        return;
      }
      for (const Json& token : value.elements()) {
        unnamed_tokens_.push_back(AddedToken::from_json(token, /*special=*/true));
      }
    } else if (key.ends_with("_token") && (value.is_string() || value.is_object())) {
      named_tokens_[key] = AddedToken::from_json(value, /*special=*/true);
    } else if (key.ends_with("_token") && value.is_null()) {
      named_tokens_[key] = {};
    }
  });
}

std::string Settings::token(const std::string& role) const {
  const auto entry = named_tokens_.find(role);
  return entry == named_tokens_.end() ? "" : entry->second.content;
}

std::map<std::string, std::string> Settings::tokens_by_role() const {
  std::map<std::string, std::string> tokens;
  for (const auto& [role, token] : named_tokens_) {
    if (!token.content.empty()) tokens[role] = token.content;
  }
  return tokens;
}

void Settings::set_default_tokens(const std::map<std::string, std::string>& tokens) {
  for (const auto& [role, content] : tokens) named_tokens_.insert({role, {.content = content}});
}

std::vector<AddedToken> Settings::added_tokens(const Json& listed) const {
  std::vector<AddedToken> implied;
  for (const std::string_view role : standard_roles) {
    const auto entry = named_tokens_.find(std::string(role));
    if (entry != named_tokens_.end()) implied.push_back(entry->second);
  }
  std::set<std::string> named;
  for (const auto& [role, token] : named_tokens_) {
    named.insert(token.content);
    implied.push_back(token);
  }
  implied.insert(implied.end(), unnamed_tokens_.begin(), unnamed_tokens_.end());
  std::set<std::string> special;
  for (const AddedToken& token : implied) {
    if (token.special) special.insert(token.content);
  }

  std::vector<AddedToken> tokens;
  added_ids_.for_each_member([&](const std::string& content, const Json& id) {
    const bool is_special = special.contains(content);
    tokens.push_back({content, id.as<int32_t>(), is_special, /*normalized=*/!is_special});
  });
  for (const Json& token : listed.elements()) {
    tokens.push_back(AddedToken::from_json(token, /*special=*/false));
  }
  append_numbered_tokens(config_["added_tokens_decoder"], tokens);

  std::set<std::string> present;
  for (const AddedToken& token : tokens) present.insert(token.content);
  for (const AddedToken& token : implied) {
    if (present.insert(token.content).second) tokens.push_back(token);
  }
  for (AddedToken& token : tokens) token.special = token.special || named.contains(token.content);
  return tokens;
}

}  // namespace treadle::tokenizers
