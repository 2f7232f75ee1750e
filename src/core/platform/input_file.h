#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "core/function_ref.h"
#include "core/platform/descriptor.h"

namespace treadle::platform {

// An open file that can be read at any offset. What can't, such as a pipe, is first copied to a
// temporary file that has no name, so that nothing is left behind however the process ends.
class InputFile {
 public:
  static InputFile open(const std::filesystem::path& path);
  // Calls `read` until it returns 0.
  static InputFile copy_of(FunctionRef<size_t(std::span<std::byte> buffer)> read, std::string name);

  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }
  // Fewer than `count` bytes only at the end of the file.
  std::string read_at(int64_t offset, size_t count) const;
  // For a library or a program to read from the start. The file still owns it.
  int rewound_descriptor() const;

 private:
  InputFile(Descriptor descriptor, std::string name, int64_t size)
      : descriptor_(std::move(descriptor)), name_(std::move(name)), size_(size) {}

  Descriptor descriptor_;
  std::string name_;
  int64_t size_;
};

}  // namespace treadle::platform
