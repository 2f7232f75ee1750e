// An npy file is a signature, a version, a header's length, the header and the elements. The header
// is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>

#include "core/errors.h"
#include "core/platform/files.h"
#include "formats/elements.h"
#include "formats/json.h"
#include "treadle/data.h"

namespace treadle::data {
namespace {

constexpr std::string_view signature = "\x93NUMPY";

constexpr auto dtypes = std::to_array<std::pair<std::string_view, DType>>({
    {"b1", DType::boolean},
    {"i1", DType::int8},
    {"i2", DType::int16},
    {"i4", DType::int32},
    {"i8", DType::int64},
    {"u1", DType::uint8},
    {"u2", DType::uint16},
    {"u4", DType::uint32},
    {"u8", DType::uint64},
    {"f2", DType::float16},
    {"f4", DType::float32},
    {"f8", DType::float64},
});

struct Header {
  std::optional<DType> dtype;
  bool big_endian = false;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

class HeaderParser {
 public:
  HeaderParser(std::string_view text, std::string origin)
      : rest_(text), origin_(std::move(origin)) {}

  Header parse() {
    Header header;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        read_type(header);
      } else if (key == "fortran_order") {
        header.fortran_order = accept("True");
        if (!*header.fortran_order) expect("False");
      } else if (key == "shape") {
        header.shape = sizes();
      } else {
        reject("descr, fortran_order or shape");
      }
      accept(",");
    }
    if (!header.dtype || !header.fortran_order || !header.shape) {
      reject("descr, fortran_order and shape");
    }
    return header;
  }

 private:
  [[noreturn]] void reject(std::string_view expected) const {
    fail<FormatError>("{}: the npy header is damaged: expected {} near {}", origin_, expected,
                      json_quote(rest_.substr(0, 20)));
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject(token);
  }

  std::string_view quoted() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  void read_type(Header& header) {
    const std::string_view written = accept("[") ? "structured" : quoted();
    header.big_endian = written.starts_with('>');
    const std::string_view code = written.substr(written.find_first_of("<>|=") == 0 ? 1 : 0);
    if (code.starts_with('O')) {
      fail<UnsupportedError>("{}: it holds pickled objects, which Treadle never loads", origin_);
    }
    const auto* found = std::ranges::find(dtypes, code, [](auto& row) { return row.first; });
    if (found == dtypes.end()) {
      fail<UnsupportedError>("{}: its dtype is {}; Treadle reads bools, integers and floats",
                             origin_, json_quote(written.substr(0, 20)));
    }
    header.dtype = found->second;
  }

  Shape sizes() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc()) reject("a size");
      if (shape.rank() == Shape::max_rank) {
        fail<FormatError>("{}: it has more than {} axes", origin_, Shape::max_rank);
      }
      shape.push_back(size);
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // as Python 2 wrote them
      if (!accept(",") && !rest_.starts_with(')')) reject("a comma");
    }
    return shape;
  }

  std::string_view rest_;
  std::string origin_;
};

std::string_view header_text(std::string_view bytes, const std::string& origin) {
  const auto take = [&](size_t count) {
    if (count > bytes.size()) {
      fail<FormatError>("{}: it ends within its header; it is truncated", origin);
    }
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  if (!signature.starts_with(bytes.substr(0, signature.size()))) {
    fail<FormatError>("{}: not an npy file{}", origin,
                      bytes.starts_with("PK") ? ": it is an archive, so unzip it first" : "");
  }
  take(signature.size());
  const int version = static_cast<uint8_t>(take(2)[0]);
  if (version < 1 || version > 3) {
    fail<UnsupportedError>("{}: its npy version is {}, and Treadle reads 1 to 3", origin, version);
  }
  const std::string_view field = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  return take(length);
}

Shape column_major_strides(const Shape& shape) {
  Shape strides;
  int64_t stride = 1;
  for (const int64_t size : shape) {
    strides.push_back(stride);
    stride *= size;
  }
  return strides;
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) {
  const std::string origin = path.string();
  const std::shared_ptr<Storage> file = platform::map_file(path);
  const std::string_view text = header_text(bytes_of(*file), origin);
  const Header header = HeaderParser(text, origin).parse();
  const Shape shape = header.shape.value();
  const DType dtype = header.dtype.value();

  const int64_t start = text.data() + text.size() - bytes_of(*file).data();
  const int64_t bytes = checked_byte_count(shape, dtype, origin);
  if (bytes > file->bytes() - start) {
    fail<FormatError>("{}: {} of shape {} takes {} bytes but it has {}; it is truncated", origin,
                      name_of(dtype), to_string(shape), bytes, file->bytes() - start);
  }
  Tensor result = copy_from_file(Tensor::over(file, start, shape, dtype));
  if (header.big_endian) swap_byte_order(result);
  if (!header.fortran_order.value() || bytes == 0) return result;
  return result.as_strided(shape, column_major_strides(shape));
}

}  // namespace treadle::data
