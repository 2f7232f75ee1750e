#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "core/platform/descriptor.h"

namespace treadle::platform {

// Reads a file, a pipe or a terminal from start to end. Failures are NotFoundError or FileError.
class InputStream {
 public:
  // "-" is the standard input.
  explicit InputStream(const std::filesystem::path& path);

  // These wait for bytes and take some. They return their number, which is zero at the end.
  size_t read(std::span<std::byte> buffer);
  int64_t append_to(std::string& bytes);
  // Whether they would return without waiting.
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
