// A model.bin is little-endian, with no padding. A string is a 16-bit size, which counts its final
// NUL, and then its bytes.
//
//   u32 version
//   from version 2:  string spec, u32 revision
//   u32 count, and for each variable:
//     string name, u8 rank, u32 sizes[rank]
//     from version 4:  u8 dtype, u32 bytes       before:  u8 element size, u32 elements
//     the data
//   from version 3:  u32 count, and for each alias:  string alias, string variable

#include "formats/ctranslate2/model_file.h"

#include <array>
#include <cmath>
#include <cstring>

#include "backends/cpu/element_reader.h"
#include "core/errors.h"
#include "formats/checkpoint.h"
#include "formats/ctranslate2/legacy_names.h"
#include "formats/elements.h"
#include "formats/model_folder.h"

namespace treadle::ctranslate2 {
namespace {

// A larger number is no version, but the start of another kind of file.
constexpr uint32_t plausible_versions = 100;
constexpr size_t max_name_bytes = 512;

constexpr std::array dtypes{DType::float32, DType::int8,    DType::int16,
                            DType::int32,   DType::float16, DType::bfloat16};

class Parser {
 public:
  Parser(std::shared_ptr<Storage> storage, std::string origin)
      : storage_(std::move(storage)), rest_(bytes_of(*storage_)), file_{std::move(origin)} {}

  ModelFile parse() && {
    read_version();
    if (file_.version >= 2) {
      file_.spec = string("the spec's name");
      file_.revision = number<uint32_t>("the spec's revision");
    }
    for (uint32_t left = count("the number of variables"); left > 0; --left) read_variable();
    if (file_.version >= 3) {
      for (uint32_t left = count("the number of aliases"); left > 0; --left) read_alias();
    }
    if (!rest_.empty()) {
      fail<FormatError>("{}: {} bytes follow the model's end", file_.origin, rest_.size());
    }
    storage_->done_reading(storage_->data(), storage_->bytes());
    return std::move(file_);
  }

 private:
  int64_t offset() const { return storage_->bytes() - std::ssize(rest_); }

  std::string_view take(int64_t bytes, std::string_view subject) {
    if (bytes > std::ssize(rest_)) {
      fail<FormatError>(
          "{}: {} needs bytes up to {} but the file has {}; the download may be incomplete",
          file_.origin, subject, offset() + bytes, storage_->bytes());
    }
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  template <class T>
  T number(std::string_view subject) {
    T value = 0;
    const std::string_view bytes = take(sizeof value, subject);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  uint32_t count(std::string_view subject) {
    const auto value = number<uint32_t>(subject);
    if (value > max_variables) {
      fail<FormatError>("{}: {} is {}, and the limit is {}", file_.origin, subject, value,
                        max_variables);
    }
    return value;
  }

  std::string string(std::string_view subject) {
    const int64_t start = offset();
    const std::string_view bytes = take(number<uint16_t>(subject), subject);
    if (bytes.empty() || bytes.size() > max_name_bytes || bytes.find('\0') != bytes.size() - 1) {
      fail<FormatError>("{}: {}, at byte {}, is not a name; the file is damaged", file_.origin,
                        subject, start);
    }
    return std::string(bytes.substr(0, bytes.size() - 1));
  }

  void read_version() {
    if (const std::optional<std::string_view> reason = lookalike(rest_)) {
      fail<FormatError>("{}: not a CTranslate2 model: {}", file_.origin, *reason);
    }
    file_.version = number<uint32_t>("the version");
    if (file_.version == 0 || file_.version > plausible_versions) {
      fail<FormatError>("{}: not a CTranslate2 model: it doesn't start with a version",
                        file_.origin);
    }
    if (file_.version > newest_binary_version) {
      fail<UnsupportedError>("{}: binary version {} is too new; Treadle reads versions 1 to {}",
                             file_.origin, file_.version, newest_binary_version);
    }
  }

  DType read_dtype(const std::string& subject) {
    const auto code = number<uint8_t>(subject);
    for (size_t index = 0; index < dtypes.size(); ++index) {
      // Before version 4, the first dtype of each size was the only one.
      if (file_.version >= 4 ? code == index : code == size_of(dtypes[index])) return dtypes[index];
    }
    fail<FormatError>("{}: {} has the unknown {} {}", file_.origin, subject,
                      file_.version >= 4 ? "dtype" : "element size", code);
  }

  void read_variable() {
    std::string name = string("a variable's name");
    const std::string subject = "variable " + json_quote(name);
    const auto rank = number<uint8_t>(subject);
    if (rank > Shape::max_rank) {
      fail<FormatError>("{}: {} has {} axes, and the limit is {}", file_.origin, subject, rank,
                        Shape::max_rank);
    }
    Shape shape;
    for (int axis = 0; axis < rank; ++axis) shape.push_back(number<uint32_t>(subject));
    const DType dtype = read_dtype(subject);
    const int64_t stated =
        int64_t{number<uint32_t>(subject)} * (file_.version >= 4 ? 1 : size_of(dtype));
    const int64_t bytes = checked_byte_count(shape, dtype, file_.origin + ": " + subject);
    if (stated != bytes) {
      fail<FormatError>("{}: {} has {} bytes, but {} of shape {} takes {}", file_.origin, subject,
                        stated, name_of(dtype), to_string(shape), bytes);
    }
    const int64_t start = offset();
    take(bytes, subject);
    // Each header that is read brings in the pages around it, which would add up to the file.
    if (start - released_ > release_bytes) {
      storage_->done_reading(storage_->data() + released_, start - released_);
      released_ = start;
    }
    add(std::move(name), Tensor::over(storage_, start, shape, dtype));
  }

  void read_alias() {
    const std::string alias = string("an alias");
    const std::string name = string("an alias's variable");
    if (!file_.has(name)) {
      file_.reject(alias, fmt::format("is an alias of {}, which is missing", json_quote(name)));
    }
    add(alias, file_.at(name));
    for (const char* suffix : {"_scale", "_zero"}) {
      if (const Tensor* part = file_.find(name + suffix)) {
        file_.variables.try_emplace(alias + suffix, *part);
      }
    }
  }

  void add(std::string name, const Tensor& variable) {
    if (file_.has(name)) file_.reject(name, "is there twice");
    file_.variables.emplace(std::move(name), variable);
  }

  static constexpr int64_t release_bytes = int64_t{8} << 20;

  std::shared_ptr<Storage> storage_;
  std::string_view rest_;
  ModelFile file_;
  int64_t released_ = 0;
};

}  // namespace

const Tensor* ModelFile::find(std::string_view name) const {
  const auto found = variables.find(name);
  return found == variables.end() ? nullptr : &found->second;
}

const Tensor& ModelFile::at(std::string_view name) const {
  const Tensor* variable = find(name);
  if (variable == nullptr) reject(name, "is missing");
  return *variable;
}

std::optional<int64_t> ModelFile::integer(std::string_view name) const {
  const Tensor* variable = find(name);
  if (variable == nullptr) return std::nullopt;
  if (variable->element_count() != 1 || is_floating(variable->dtype())) {
    reject(name, "must be a whole number");
  }
  if (variable->dtype() == DType::int8) return cpu::read_unaligned<int8_t>(variable->data(), 0);
  if (variable->dtype() == DType::int16) return cpu::read_unaligned<int16_t>(variable->data(), 0);
  return cpu::read_unaligned<int32_t>(variable->data(), 0);
}

std::optional<float> ModelFile::number(std::string_view name) const {
  const Tensor* variable = find(name);
  if (variable == nullptr) return std::nullopt;
  if (variable->element_count() != 1) reject(name, "must be a number");
  if (!is_floating(variable->dtype())) return static_cast<float>(integer(name).value_or(0));
  float value = 0;
  cpu::with_element_reader(*variable, [&](auto read) { value = read(0); });
  if (!std::isfinite(value)) reject(name, "must be finite");
  return value;
}

std::optional<std::string> ModelFile::text(std::string_view name) const {
  const Tensor* variable = find(name);
  if (variable == nullptr) return std::nullopt;
  if (variable->rank() != 1 || variable->dtype() != DType::int8) reject(name, "must be a string");
  return std::string(bytes_of(*variable));
}

bool ModelFile::flag(std::string_view name, bool fallback) const {
  return integer(name).value_or(fallback ? 1 : 0) != 0;
}

void ModelFile::reject(std::string_view name, std::string_view complaint) const {
  fail<FormatError>("{}: {} {}", origin, json_quote(name), complaint);
}

ModelFile read_model_file(const Files& files) {
  std::shared_ptr<Storage> storage = files.open(ctranslate2_weights_file);
  if (!storage) {
    fail<NotFoundError>("{}: there is no {}, so this isn't a CTranslate2 model", files.origin(),
                        ctranslate2_weights_file);
  }
  ModelFile file = Parser(std::move(storage), files.origin(ctranslate2_weights_file)).parse();
  update_names(file);
  return file;
}

}  // namespace treadle::ctranslate2
