// A safetensors file is a little-endian 64-bit length, a JSON header of that length, and the data.
// The header maps each name to a dtype, a shape and a range of bytes within the data.

#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "core/errors.h"
#include "core/platform/files.h"
#include "formats/json.h"

namespace treadle {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int64_t length_bytes = 8;

constexpr auto dtypes = std::to_array<std::pair<std::string_view, DType>>({
    {"BOOL", DType::boolean},
    {"I8", DType::int8},
    {"I16", DType::int16},
    {"I32", DType::int32},
    {"I64", DType::int64},
    {"U8", DType::uint8},
    {"U16", DType::uint16},
    {"U32", DType::uint32},
    {"U64", DType::uint64},
    {"F16", DType::float16},
    {"BF16", DType::bfloat16},
    {"F32", DType::float32},
    {"F64", DType::float64},
});

// What people end up with in place of weights, by its first bytes.
constexpr auto lookalikes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"version https://git-lfs", "it is a Git LFS pointer; run `git lfs pull` to get the weights"},
    {"PK\x03\x04", "it is a zip archive, such as PyTorch saves; renaming doesn't convert it"},
    {"\x80\x02", "it is a Python pickle, such as PyTorch saves; renaming doesn't convert it"},
    {"GGUF", "it is a GGUF file; use the model's Transformers checkpoint"},
    {"<", "it looks like a web page; download the file itself"},
});

[[noreturn]] void reject_file(std::string_view bytes, const std::string& origin) {
  std::string_view reason = "it doesn't start with a header";
  if (std::ssize(bytes) <= length_bytes) reason = "it is too short; the download may be incomplete";
  for (const auto& [start, description] : lookalikes) {
    if (bytes.starts_with(start)) reason = description;
  }
  fail<FormatError>("{}: not a safetensors file: {}", origin, reason);
}

std::string_view header_of(std::string_view bytes, const std::string& origin) {
  if (std::ssize(bytes) <= length_bytes || bytes[length_bytes] != '{') reject_file(bytes, origin);
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), length_bytes);
  if (length > max_safetensors_header_bytes) {
    fail<FormatError>("{}: the header claims {} bytes, and the limit is {}", origin, length,
                      max_safetensors_header_bytes);
  }
  if (length > bytes.size() - length_bytes) {
    fail<FormatError>(
        "{}: the header needs bytes up to {} but the file has {}; the download may be incomplete",
        origin, length_bytes + length, bytes.size());
  }
  return bytes.substr(length_bytes, length);
}

// In these, `subject` is the file and the tensor, to start an error with.

DType dtype_of(const Json& entry, const std::string& subject) {
  const auto code = entry["dtype"].as<std::string>();
  for (const auto& [name, dtype] : dtypes) {
    if (name == code) return dtype;
  }
  fail<UnsupportedError>(
      "{} has dtype {}, which Treadle can't read; use a float32, float16 or bfloat16 checkpoint",
      subject, json_quote(code));
}

Shape shape_of(const Json& entry, const std::string& subject) {
  const Json sizes = entry["shape"];
  if (!sizes.is_array() || sizes.size() > Shape::max_rank) {
    fail<FormatError>("{} needs a shape of at most {} axes", subject, Shape::max_rank);
  }
  return Shape(sizes.as_vector<int64_t>());
}

int64_t byte_count(const Shape& shape, DType dtype, const std::string& subject) {
  int64_t bytes = size_of(dtype);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      fail<FormatError>("{} has the impossible shape {}", subject, to_string(shape));
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

Tensor view_tensor(const std::shared_ptr<Storage>& file, int64_t data_start, const Json& entry,
                   const std::string& subject) {
  const DType dtype = dtype_of(entry, subject);
  const Shape shape = shape_of(entry, subject);
  const auto range = entry["data_offsets"].as_vector<int64_t>();
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0]) {
    fail<FormatError>("{} needs two data_offsets, in rising order", subject);
  }
  if (const int64_t bytes = byte_count(shape, dtype, subject); bytes != range[1] - range[0]) {
    fail<FormatError>("{} has {} bytes, but {} of shape {} takes {}", subject, range[1] - range[0],
                      name_of(dtype), to_string(shape), bytes);
  }
  if (range[1] > file->bytes() - data_start) {
    fail<FormatError>("{} needs bytes up to {} but the file has {}; the download may be incomplete",
                      subject, static_cast<uint64_t>(range[1]) + data_start, file->bytes());
  }
  return Tensor::over(file, data_start + range[0], shape, dtype);
}

// Overlaps would let a small file claim any amount of memory once its weights are packed.
void reject_overlaps(const Checkpoint& checkpoint) {
  std::map<const std::byte*, const std::string*> names_by_start;
  const auto reject = [&](const std::string& first, const std::string& second) {
    fail<FormatError>("{}: tensors {} and {} overlap", checkpoint.origin, json_quote(first),
                      json_quote(second));
  };
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.element_count() == 0) continue;
    const auto [earlier, is_new] = names_by_start.emplace(tensor.data(), &name);
    if (!is_new) reject(*earlier->second, name);
  }
  for (const auto& [start, name] : names_by_start) {
    const Tensor& tensor = checkpoint.tensors.at(*name);
    const std::byte* end = start + tensor.element_count() * size_of(tensor.dtype());
    const auto next = names_by_start.upper_bound(start);
    if (next != names_by_start.end() && next->first < end) reject(*name, *next->second);
  }
}

}  // namespace

Checkpoint open_safetensors(const std::filesystem::path& path) {
  Checkpoint checkpoint{.origin = path.string()};
  const std::shared_ptr<Storage> file = platform::map_file(path);
  const std::string_view header =
      header_of({reinterpret_cast<const char*>(file->data()), static_cast<size_t>(file->bytes())},
                checkpoint.origin);
  const auto add_tensor = [&](const std::string& name, const Json& entry) {
    if (name == "__metadata__") return;
    const std::string subject = fmt::format("{}: tensor {}", checkpoint.origin, json_quote(name));
    checkpoint.tensors[name] = view_tensor(file, length_bytes + std::ssize(header), entry, subject);
  };
  Json::parse(header, checkpoint.origin).for_each_member(add_tensor);
  reject_overlaps(checkpoint);
  return checkpoint;
}

}  // namespace treadle
