#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include <filesystem>
#include <span>
#include <string>

#include "core/storage.h"

namespace treadle {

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
  // More than `max_bytes` is a FormatError.
  std::string read_all(int64_t max_bytes);

 private:
  size_t inflate_some(std::span<uint8_t> buffer);

  std::string name_;
  std::shared_ptr<Storage> file_;
  std::string_view rest_;
  bool gzipped_;
  z_stream stream_{};
  bool member_ended_ = false;
};

}  // namespace treadle
