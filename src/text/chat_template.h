#pragma once

#include <exception>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace treadle {

namespace jinja {
class Template;
}
namespace tokenizers {
class Settings;
}

// A model's chat template, and the special tokens that templates know by name. Thread-safe.
class ChatTemplate {
 public:
  // Reads the files now, since they may not stay, but leaves every error in them to `parsed`.
  ChatTemplate(const std::filesystem::path& folder, const tokenizers::Settings& settings);

  // Null if the model has none.
  std::shared_ptr<const jinja::Template> parsed() const;
  // By role, such as "eos_token".
  const std::map<std::string, std::string>& tokens() const { return tokens_; }

 private:
  void read(const std::filesystem::path& folder, const tokenizers::Settings& settings);

  std::map<std::string, std::string> tokens_;
  std::string source_;
  std::string origin_;
  std::exception_ptr error_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const jinja::Template> parsed_;
};

}  // namespace treadle
