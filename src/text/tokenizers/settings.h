#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "text/tokenizers/added_tokens.h"

namespace treadle::tokenizers {

// What a model's folder says about its tokenizer, in tokenizer_config.json, special_tokens_map.json
// and added_tokens.json.
class Settings {
 public:
  explicit Settings(const std::filesystem::path& folder);

  // From tokenizer_config.json.
  Json operator[](std::string_view key) const { return config_[key]; }

  // The token for a role such as "eos_token", or an empty string.
  std::string token(const std::string& role) const;
  // Of every role that has one.
  std::map<std::string, std::string> tokens_by_role() const;
  // Gives roles their tokens, unless the files name others or none.
  void set_default_tokens(const std::map<std::string, std::string>& tokens);
  // A token that has no role, unless the files list it.
  void add_default_token(AddedToken token) { unnamed_tokens_.push_back(std::move(token)); }

  // All of them, with those that tokenizer.json lists.
  std::vector<AddedToken> added_tokens(const Json& listed) const;

 private:
  void read_special_tokens(const Json& source);

  Json config_;
  Json added_ids_;
  std::map<std::string, AddedToken> named_tokens_;  // by role
  std::vector<AddedToken> unnamed_tokens_;
};

}  // namespace treadle::tokenizers
