// An IDX file is two zero bytes, a type code, a rank, a 32-bit size for each axis, and the
// elements. All is big-endian.

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <span>

#include "core/errors.h"
#include "core/platform/files.h"
#include "formats/elements.h"
#include "treadle/data.h"

namespace treadle::data {
namespace {

// The most that deflate can expand.
constexpr int64_t max_expansion = 1032;

constexpr auto dtypes = std::to_array<std::pair<uint8_t, DType>>({
    {0x08, DType::uint8},
    {0x09, DType::int8},
    {0x0b, DType::int16},
    {0x0c, DType::int32},
    {0x0d, DType::float32},
    {0x0e, DType::float64},
});

// A file's bytes in order, inflated if it is gzipped.
class Contents {
 public:
  explicit Contents(const std::filesystem::path& path)
      : name_(path.string()),
        file_(platform::map_file(path)),
        rest_(bytes_of(*file_)),
        gzipped_(rest_.starts_with("\x1f\x8b")) {
    constexpr int gzip_window = 16 + MAX_WBITS;
    if (gzipped_ && inflateInit2(&stream_, gzip_window) != Z_OK) {
      fail<OutOfMemoryError>("{}: no memory to inflate it", name_);
    }
  }
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;
  ~Contents() {
    if (gzipped_) inflateEnd(&stream_);
  }

  // Before `count` bytes are allocated.
  void require_room(int64_t count, int64_t max_inflated_bytes) const {
    if (gzipped_ && count > max_inflated_bytes) {
      fail<FormatError>("{}: it declares {} bytes of elements, and max_bytes is {}", name_, count,
                        max_inflated_bytes);
    }
    if (gzipped_ ? count / max_expansion > file_->bytes() : count > std::ssize(rest_)) {
      fail<FormatError>("{}: it declares {} bytes of elements but has {} in all; it is truncated",
                        name_, count, file_->bytes());
    }
  }

  void read(std::span<uint8_t> buffer, std::string_view part) {
    while (!buffer.empty()) {
      const size_t count = read_some(buffer);
      if (count == 0) fail<FormatError>("{}: it ends within its {}; it is truncated", name_, part);
      buffer = buffer.subspan(count);
    }
  }

  // This also reaches gzip's checksum.
  void require_end() {
    std::array<uint8_t, 1> extra{};
    if (read_some(extra) > 0) fail<FormatError>("{}: more follows the elements", name_);
  }

 private:
  // Zero only at the end.
  size_t read_some(std::span<uint8_t> buffer) {
    if (gzipped_) return inflate_some(buffer);
    const size_t count = rest_.copy(reinterpret_cast<char*>(buffer.data()), buffer.size());
    rest_.remove_prefix(count);
    return count;
  }

  size_t inflate_some(std::span<uint8_t> buffer) {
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

  std::string name_;
  std::shared_ptr<Storage> file_;
  std::string_view rest_;
  bool gzipped_;
  z_stream stream_{};
  bool member_ended_ = false;
};

}  // namespace

Tensor read_idx(const std::filesystem::path& path, int64_t max_bytes) {
  Contents contents(path);
  std::array<uint8_t, 4> word{};
  contents.read(word, "header");
  const auto* type = std::ranges::find(dtypes, word[2], [](auto& row) { return row.first; });
  if (word[0] != 0 || word[1] != 0 || type == dtypes.end()) {
    fail<FormatError>("{}: not an IDX file: it starts with the bytes {:02x} {:02x} {:02x}",
                      path.string(), word[0], word[1], word[2]);
  }
  const int rank = word[3];
  if (rank > Shape::max_rank) {
    fail<FormatError>("{}: it has {} axes, and the limit is {}", path.string(), rank,
                      Shape::max_rank);
  }
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    contents.read(word, "header");
    shape.push_back(int64_t{word[0]} << 24 | word[1] << 16 | word[2] << 8 | word[3]);
  }

  const int64_t bytes = checked_byte_count(shape, type->second, path.string());
  contents.require_room(bytes, max_bytes);
  Tensor result = Tensor::empty(shape, type->second);
  contents.read({result.data<uint8_t>(), static_cast<size_t>(bytes)}, "elements");
  contents.require_end();
  swap_byte_order(result);
  return result;
}

}  // namespace treadle::data
