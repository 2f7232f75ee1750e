#pragma once

#include <cstdlib>
#include <map>
#include <optional>
#include <string>

namespace treadle::testing {

// Changes environment variables, and puts them back when it is destroyed.
class ScopedVariables {
 public:
  ScopedVariables() = default;
  ScopedVariables(const ScopedVariables&) = delete;
  ScopedVariables& operator=(const ScopedVariables&) = delete;
  ~ScopedVariables() {
    for (const auto& [name, value] : originals_) assign(name, value);
  }

  // No value unsets the variable.
  void set(const std::string& name, const std::optional<std::string>& value) {
    const char* current = std::getenv(name.c_str());
    originals_.emplace(name, current ? std::optional<std::string>(current) : std::nullopt);
    assign(name, value);
  }

 private:
  static void assign(const std::string& name, const std::optional<std::string>& value) {
    if (value) {
      setenv(name.c_str(), value->c_str(), /*overwrite=*/1);
    } else {
      unsetenv(name.c_str());
    }
  }

  std::map<std::string, std::optional<std::string>> originals_;
};

}  // namespace treadle::testing
