// An IDX file is two zero bytes, a type code, a rank, a 32-bit size for each axis, and the
// elements. All is big-endian.

#include <algorithm>
#include <array>
#include <span>

#include "core/errors.h"
#include "formats/elements.h"
#include "formats/file_contents.h"
#include "treadle/data.h"

namespace treadle::data {
namespace {

constexpr auto dtypes = std::to_array<std::pair<uint8_t, DType>>({
    {0x08, DType::uint8},
    {0x09, DType::int8},
    {0x0b, DType::int16},
    {0x0c, DType::int32},
    {0x0d, DType::float32},
    {0x0e, DType::float64},
});

// Before `count` bytes are allocated.
void require_room(const FileContents& file, int64_t count, int64_t max_inflated_bytes) {
  if (file.gzipped() && count > max_inflated_bytes) {
    fail<FormatError>("{}: it declares {} bytes of elements, and max_bytes is {}", file.name(),
                      count, max_inflated_bytes);
  }
  if (count / (file.gzipped() ? max_deflate_expansion : 1) > file.file_bytes()) {
    fail<FormatError>("{}: it declares {} bytes of elements but has {} in all; it is truncated",
                      file.name(), count, file.file_bytes());
  }
}

void read(FileContents& file, std::span<uint8_t> buffer, std::string_view part) {
  while (!buffer.empty()) {
    const size_t count = file.read_some(buffer);
    if (count == 0) {
      fail<FormatError>("{}: it ends within its {}; it is truncated", file.name(), part);
    }
    buffer = buffer.subspan(count);
  }
}

// This also reaches gzip's checksum.
void require_end(FileContents& file) {
  std::array<uint8_t, 1> extra{};
  if (file.read_some(extra) > 0) fail<FormatError>("{}: more follows the elements", file.name());
}

}  // namespace

Tensor read_idx(const std::filesystem::path& path, int64_t max_bytes) {
  FileContents contents(path);
  std::array<uint8_t, 4> word{};
  read(contents, word, "header");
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
    read(contents, word, "header");
    shape.push_back(int64_t{word[0]} << 24 | word[1] << 16 | word[2] << 8 | word[3]);
  }

  const int64_t bytes = checked_byte_count(shape, type->second, path.string());
  require_room(contents, bytes, max_bytes);
  Tensor result = Tensor::empty(shape, type->second);
  read(contents, {result.data<uint8_t>(), static_cast<size_t>(bytes)}, "elements");
  require_end(contents);
  swap_byte_order(result);
  return result;
}

}  // namespace treadle::data
