#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "core/platform/descriptor.h"

namespace treadle::platform {

// Reads a file, a pipe or a terminal from start to end. Failures are NotFoundError or FileError.
class InputStream {
 public:
  // "-" is the standard input.
  explicit InputStream(const std::filesystem::path& path);

  // Waits for bytes, and appends some. Returns their number, which is zero at the end.
  int64_t append_to(std::string& bytes);
  // Whether `append_to` would return without waiting.
  bool ready() const;

  // The path, or "standard input".
  const std::string& name() const { return name_; }
  // In bytes, for a regular file.
  std::optional<int64_t> size() const;

 private:
  std::string name_;
  Descriptor descriptor_;
};

}  // namespace treadle::platform
