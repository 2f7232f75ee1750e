#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/storage.h"

namespace treadle {

// The most that deflate can expand.
inline constexpr int64_t max_deflate_expansion = 1032;

// A file's bytes in order, inflated if it is gzipped.
class FileContents {
 public:
  explicit FileContents(const std::filesystem::path& path);
  FileContents(const FileContents&) = delete;
  FileContents& operator=(const FileContents&) = delete;
  ~FileContents();

  const std::string& name() const { return name_; }
  bool gzipped() const { return gzipped_; }
  int64_t file_bytes() const { return file_->bytes(); }

  // Zero only at the end.
  size_t read_some(std::span<uint8_t> buffer);
  // In place of `read_some`. More than `max_bytes`, or than 16 MiB and 64 times the file's size, is
  // a FormatError, before any of it is held. The bytes last as long as this object.
  std::string_view read_all(int64_t max_bytes);

 private:
  size_t inflate_some(std::span<uint8_t> buffer);
  // Stops once it is past `most`, and goes back to the file's start.
  int64_t count_inflated(int64_t most);

  std::string name_;
  std::shared_ptr<Storage> file_;
  std::string_view rest_;
  bool gzipped_;
  z_stream stream_{};
  bool member_ended_ = false;
  std::string inflated_;
};

}  // namespace treadle
