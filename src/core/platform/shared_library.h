#pragma once

#include <string>

namespace treadle::platform {

// A library that is loaded on demand, and stays loaded. Its symbols don't become visible to others.
class SharedLibrary {
 public:
  // A name with no slash is looked for where the system keeps libraries.
  explicit SharedLibrary(const std::string& name);

  // Why it couldn't be loaded, or empty.
  const std::string& failure() const { return failure_; }
  // Null unless it, or a library that it needs, has the symbol.
  void* find(const std::string& symbol) const;

 private:
  void* handle_;
  std::string failure_;
};

}  // namespace treadle::platform
