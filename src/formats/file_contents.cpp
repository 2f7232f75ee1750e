#include "formats/file_contents.h"

#include <algorithm>
#include <vector>

#include "core/errors.h"
#include "core/platform/files.h"
#include "formats/elements.h"

namespace treadle {

FileContents::FileContents(const std::filesystem::path& path)
    : name_(path.string()),
      file_(platform::map_file(path)),
      rest_(bytes_of(*file_)),
      gzipped_(rest_.starts_with("\x1f\x8b")) {
  constexpr int gzip_window = 16 + MAX_WBITS;
  if (gzipped_ && inflateInit2(&stream_, gzip_window) != Z_OK) {
    fail<OutOfMemoryError>("{}: no memory to inflate it", name_);
  }
}

FileContents::~FileContents() {
  if (gzipped_) inflateEnd(&stream_);
}

size_t FileContents::read_some(std::span<uint8_t> buffer) {
  if (gzipped_) return inflate_some(buffer);
  const size_t count = rest_.copy(reinterpret_cast<char*>(buffer.data()), buffer.size());
  rest_.remove_prefix(count);
  return count;
}

std::string_view FileContents::read_all(int64_t max_bytes) {
  constexpr int64_t max_expansion = 64;
  constexpr int64_t spare_bytes = int64_t{16} << 20;
  if (gzipped_) max_bytes = std::min(max_bytes, max_expansion * file_bytes() + spare_bytes);
  const int64_t size = gzipped_ ? count_inflated(max_bytes) : std::ssize(rest_);
  if (size > max_bytes) {
    fail<FormatError>("{}: it holds more than the {} bytes that it may", name_, max_bytes);
  }
  if (!gzipped_) return rest_;
  inflated_.resize(size);
  std::span unread(reinterpret_cast<uint8_t*>(inflated_.data()), inflated_.size());
  while (!unread.empty()) {
    const size_t count = read_some(unread);
    if (count == 0) fail<FileError>("{}: it changed while it was read", name_);
    unread = unread.subspan(count);
  }
  return inflated_;
}

int64_t FileContents::count_inflated(int64_t most) {
  std::vector<uint8_t> piece(size_t{64} << 10);
  int64_t size = 0;
  while (size <= most) {
    const size_t count = inflate_some(piece);
    if (count == 0) break;
    size += static_cast<int64_t>(count);
  }
  rest_ = bytes_of(*file_);
  member_ended_ = true;
  return size;
}

size_t FileContents::inflate_some(std::span<uint8_t> buffer) {
  constexpr size_t piece = size_t{1} << 30;
  stream_.next_out = buffer.data();
  stream_.avail_out = std::min(buffer.size(), piece);
  while (stream_.next_out == buffer.data()) {
    // Gzip files may be joined end to end.
    if (member_ended_ && rest_.empty()) break;
    if (member_ended_) inflateReset(&stream_);
    const size_t offered = std::min(rest_.size(), piece);
    stream_.next_in = reinterpret_cast<const Bytef*>(rest_.data());
    stream_.avail_in = offered;
    const int status = inflate(&stream_, Z_NO_FLUSH);
    rest_.remove_prefix(offered - stream_.avail_in);
    member_ended_ = status == Z_STREAM_END;
    if (status == Z_BUF_ERROR) fail<FormatError>("{}: the gzip stream is truncated", name_);
    if (status != Z_OK && !member_ended_) {
      fail<FormatError>("{}: the gzip stream is damaged: {}", name_,
                        stream_.msg != nullptr ? stream_.msg : zError(status));
    }
  }
  return stream_.next_out - buffer.data();
}

}  // namespace treadle
