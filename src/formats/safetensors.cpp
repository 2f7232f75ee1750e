// A safetensors file is a little-endian 64-bit length, a JSON header of that length, and the data.
// The header maps each name to a dtype, a shape and a range of bytes within the data.

#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/platform/files.h"
#include "formats/elements.h"
#include "formats/json_size.h"

namespace treadle {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int64_t length_bytes = 8;
constexpr int64_t written_alignment = 64;
constexpr const char* metadata_key = "__metadata__";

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

// By their first bytes.
constexpr auto pytorch_layouts = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"PK\x03\x04", "it is a zip archive, such as PyTorch saves; renaming doesn't convert it"},
    {"\x80\x02", "it is a Python pickle, such as PyTorch saves; renaming doesn't convert it"},
});

[[noreturn]] void reject_file(std::string_view bytes, const std::string& origin) {
  std::string_view reason = "it doesn't start with a header";
  if (std::ssize(bytes) <= length_bytes) reason = "it is too short; the download may be incomplete";
  for (const auto& [start, description] : pytorch_layouts) {
    if (bytes.starts_with(start)) reason = description;
  }
  fail<FormatError>("{}: not a safetensors file: {}", origin, lookalike(bytes).value_or(reason));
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

Tensor view_tensor(const std::shared_ptr<Storage>& file, int64_t data_start, const Json& entry,
                   const std::string& subject) {
  const DType dtype = dtype_of(entry, subject);
  const Shape shape = shape_of(entry, subject);
  const auto range = entry["data_offsets"].as_vector<int64_t>();
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0]) {
    fail<FormatError>("{} needs two data_offsets, in rising order", subject);
  }
  if (const int64_t bytes = checked_byte_count(shape, dtype, subject);
      bytes != range[1] - range[0]) {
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

// The format allows only strings here. Other values are passed over, since no tensor needs them.
void read_metadata(const Json& entry, Checkpoint& checkpoint) {
  if (!entry.is_object()) return;
  entry.for_each_member([&](const std::string& key, const Json& value) {
    if (value.is_string()) checkpoint.metadata[key] = value.as<std::string>();
  });
}

// The format allows no gaps, so order alone aligns the tensors.
std::vector<std::string> names_by_alignment(const Checkpoint& checkpoint) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : checkpoint.tensors) names.push_back(name);
  std::ranges::sort(names, {}, [&](const std::string& name) {
    const size_t bytes = bytes_of(checkpoint.tensors.at(name)).size();
    return std::pair(-std::countr_zero(bytes | written_alignment), std::string_view(name));
  });
  return names;
}

std::string header_for(const Checkpoint& checkpoint, const std::vector<std::string>& names) {
  std::string metadata;
  for (const auto& [key, value] : checkpoint.metadata) {
    metadata += (metadata.empty() ? "" : ",") + json_quote(key) + ":" + json_quote(value);
  }
  std::string header = fmt::format(R"({{"{}":{{{}}})", metadata_key, metadata);
  size_t offset = 0;
  for (const std::string& name : names) {
    if (name == metadata_key) {
      fail<ArgumentError>("{}: a tensor can't be named {}", checkpoint.origin, metadata_key);
    }
    const Tensor& tensor = checkpoint.tensors.at(name);
    const auto* code =
        std::ranges::find(dtypes, tensor.dtype(), [](auto& row) { return row.second; });
    const size_t end = offset + bytes_of(tensor).size();
    header += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                          json_quote(name), code->first, to_string(tensor.shape()), offset, end);
    offset = end;
  }
  header += '}';
  header.resize(round_up(length_bytes + std::ssize(header), written_alignment) - length_bytes, ' ');
  if (std::ssize(header) > max_safetensors_header_bytes) {
    fail<ArgumentError>("{}: the names and metadata take {} bytes, and the limit is {}",
                        checkpoint.origin, header.size(), max_safetensors_header_bytes);
  }
  return header;
}

}  // namespace

Checkpoint open_safetensors(const std::filesystem::path& path) {
  Checkpoint checkpoint{.origin = path.string()};
  const std::shared_ptr<Storage> file = platform::map_file(path);
  const std::string_view header = header_of(bytes_of(*file), checkpoint.origin);
  const auto add_tensor = [&](const std::string& name, const Json& entry) {
    if (name == metadata_key) return read_metadata(entry, checkpoint);
    const std::string subject = fmt::format("{}: tensor {}", checkpoint.origin, json_quote(name));
    checkpoint.tensors[name] = view_tensor(file, length_bytes + std::ssize(header), entry, subject);
  };
  check_json_size(header, max_json_text_values, checkpoint.origin);
  Json::parse(header, checkpoint.origin).for_each_member(add_tensor);
  reject_overlaps(checkpoint);
  return checkpoint;
}

void check_format_version(const Checkpoint& file, const std::string& key, int64_t newest,
                          std::string_view advice) {
  const auto found = file.metadata.find(key);
  const Json value = Json::parse(found == file.metadata.end() ? "" : found->second,
                                 file.origin + ": the format version");
  const auto version = value.as<int64_t>();
  if (version < 1) value.reject("must be at least 1");
  if (version > newest) {
    fail<UnsupportedError>("{}: the format version is {}, and this Treadle reads up to {}; {}",
                           file.origin, version, newest, advice);
  }
}

void write_safetensors(const Checkpoint& checkpoint, FunctionRef<void(std::string_view)> append) {
  constexpr size_t piece = size_t{8} << 20;
  const std::vector<std::string> names = names_by_alignment(checkpoint);
  const std::string header = header_for(checkpoint, names);
  const uint64_t length = header.size();
  append({reinterpret_cast<const char*>(&length), length_bytes});
  append(header);
  for (const std::string& name : names) {
    const std::string_view bytes = bytes_of(checkpoint.tensors.at(name));
    for (size_t start = 0; start < bytes.size(); start += piece) append(bytes.substr(start, piece));
  }
}

}  // namespace treadle
