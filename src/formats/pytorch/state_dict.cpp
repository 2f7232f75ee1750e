// A pickled tensor is the call
//   _rebuild_tensor_v2(storage, offset, shape, strides, requires_grad, hooks[, flags])
// whose storage is a reference to ("storage", class, key, device, size[, view]). The third version
// has a storage of plain bytes, and a dtype before the flags.

#include "formats/pytorch/state_dict.h"

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "core/storage.h"
#include "formats/elements.h"
#include "formats/json.h"

namespace treadle::pytorch {
namespace {

using Kind = PickleValue::Kind;

// Classes of storages, and then the dtypes that have none.
constexpr auto dtypes = std::to_array<std::pair<std::string_view, DType>>({
    {"BoolStorage", DType::boolean},
    {"CharStorage", DType::int8},
    {"ShortStorage", DType::int16},
    {"IntStorage", DType::int32},
    {"LongStorage", DType::int64},
    {"ByteStorage", DType::uint8},
    {"UntypedStorage", DType::uint8},
    {"HalfStorage", DType::float16},
    {"BFloat16Storage", DType::bfloat16},
    {"FloatStorage", DType::float32},
    {"DoubleStorage", DType::float64},
    {"uint16", DType::uint16},
    {"uint32", DType::uint32},
    {"uint64", DType::uint64},
});

constexpr auto builders =
    std::to_array<std::string_view>({"_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3",
                                     "_rebuild_parameter", "_rebuild_parameter_with_state"});

// A tuple's items, each checked for its kind. `subject` starts an error.
class Fields {
 public:
  Fields(const PickleValue& tuple, const std::string& subject) : tuple_(tuple), subject_(subject) {}

  bool has(size_t index) const {
    return index < tuple_.items.size() && tuple_.items[index]->kind != Kind::none;
  }

  const PickleValue& at(size_t index, Kind kind, std::string_view what) const {
    if (!has(index) || tuple_.items[index]->kind != kind) reject(what);
    return *tuple_.items[index];
  }

  int64_t count(size_t index, std::string_view what) const {
    const int64_t value = at(index, Kind::integer, what).integer;
    if (value < 0) reject(what);
    return value;
  }

  Shape counts(size_t index, std::string_view what) const {
    const PickleValue& tuple = at(index, Kind::tuple, what);
    if (tuple.items.size() > Shape::max_rank) {
      fail<FormatError>("{} needs a shape of at most {} axes", subject_, Shape::max_rank);
    }
    Shape sizes;
    for (size_t axis = 0; axis < tuple.items.size(); ++axis) {
      sizes.push_back(Fields(tuple, subject_).count(axis, what));
    }
    return sizes;
  }

  DType dtype(size_t index) const {
    const std::string_view name = at(index, Kind::name, "dtype").text;
    for (const auto& [known, type] : dtypes) {
      if (known == name) return type;
    }
    fail<UnsupportedError>(
        "{} has dtype {:.80}, which Treadle can't read; use a float32, float16 or bfloat16 "
        "checkpoint",
        subject_, json_quote(name));
  }

  [[noreturn]] void reject(std::string_view what) const {
    fail<FormatError>("{} has no valid {}; the file is damaged", subject_, what);
  }

 private:
  const PickleValue& tuple_;
  const std::string& subject_;
};

// Where a tensor's elements lie in its storage.
struct Placed {
  StorageReference storage;
  DType dtype = DType::float32;
  int64_t offset = 0;
  Shape shape;
  Shape strides;
};

Placed read_call(const PickleValue& value, const std::string& subject) {
  const PickleValue* call = &value;
  if (call->items[0]->text.starts_with("_rebuild_parameter")) {
    call = &Fields(*call->items[1], subject).at(0, Kind::call, "tensor");
  }
  const Fields arguments(*call->items[1], subject);
  const std::string_view builder = call->items[0]->text;
  if (!builder.starts_with("_rebuild_tensor")) arguments.reject("tensor");
  const StorageReference storage =
      read_reference(arguments.at(0, Kind::reference, "storage"), subject);
  const bool untyped = builder.ends_with("v3");
  const Placed placed{.storage = storage,
                      .dtype = untyped ? arguments.dtype(6) : storage.dtype,
                      .offset = arguments.count(1, "offset"),
                      .shape = arguments.counts(2, "shape"),
                      .strides = arguments.counts(3, "strides")};
  if (placed.strides.rank() != placed.shape.rank()) arguments.reject("strides");
  const size_t flags = untyped ? 7 : 6;
  if (arguments.has(flags) && !arguments.at(flags, Kind::dict, "flags").items.empty()) {
    fail<UnsupportedError>("{} is a negated or conjugated view; save a clone of it", subject);
  }
  return placed;
}

// Of a tensor that isn't empty.
void check_within(const Placed& placed, int64_t storage_bytes, const std::string& subject) {
  int64_t last = 0;
  bool overflows = __builtin_add_overflow(placed.offset, placed.storage.skipped, &last);
  for (int axis = 0; axis < placed.shape.rank(); ++axis) {
    int64_t reach = 0;
    overflows = overflows ||
                __builtin_mul_overflow(placed.shape[axis] - 1, placed.strides[axis], &reach) ||
                __builtin_add_overflow(last, reach, &last);
  }
  if (!overflows && last < storage_bytes / size_of(placed.dtype)) return;
  fail<FormatError>("{} of shape {}, with strides {} from element {}, leaves its {} bytes", subject,
                    to_string(placed.shape), to_string(placed.strides), placed.offset,
                    storage_bytes);
}

// Goes by bytes, since the view may have any alignment. Returns the end of what it wrote.
std::byte* gather(const Tensor& view, int axis, const std::byte* from, std::byte* to) {
  const int64_t width = size_of(view.dtype());
  if (axis == view.rank()) return std::copy_n(from, width, to);
  const int64_t size = view.shape()[axis];
  const int64_t stride = view.strides()[axis];
  if (axis + 1 == view.rank() && stride == 1) return std::copy_n(from, size * width, to);
  for (int64_t index = 0; index < size; ++index) {
    to = gather(view, axis + 1, from + index * stride * width, to);
  }
  return to;
}

Tensor tensor_at(const Placed& placed, const StorageSource& source, const std::string& subject) {
  const std::string_view bytes = source.find(placed.storage.key);
  if (std::ssize(bytes) != placed.storage.bytes) {
    fail<FormatError>("{} needs a storage of {} bytes, but the file's has {}", subject,
                      placed.storage.bytes, bytes.size());
  }
  if (std::ranges::count(placed.shape, 0) > 0) return Tensor::empty(placed.shape, placed.dtype);
  check_within(placed, std::ssize(bytes), subject);
  const int64_t start = bytes.begin() - bytes_of(*source.file).begin() +
                        (placed.offset + placed.storage.skipped) * size_of(placed.dtype);
  Shape strides = placed.strides;
  for (int axis = 0; axis < strides.rank(); ++axis) {
    if (placed.shape[axis] == 1) strides[axis] = 0;  // any number may stand there
  }
  const Tensor view =
      Tensor::over(source.file, start, {}, placed.dtype).as_strided(placed.shape, strides);
  if (view.is_contiguous() && !source.big_endian) {
    return Tensor::over(source.file, start, placed.shape, placed.dtype);
  }
  Tensor copy = Tensor::empty(placed.shape, placed.dtype);
  gather(view, 0, view.data(), copy.data());
  source.file->done_reading(source.file->data() + start, copy.storage()->bytes());
  if (source.big_endian) swap_byte_order(copy);
  return copy;
}

}  // namespace

bool is_tensor_name(std::string_view module, std::string_view name) {
  if (module == "torch._utils") return std::ranges::count(builders, name) > 0;
  if (module != "torch" && module != "torch.cuda" && module != "torch.storage") return false;
  // Those that can't be read are refused along with their tensor's name.
  return name.ends_with("Storage") || name.starts_with("uint") || name.starts_with("float");
}

StorageReference read_reference(const PickleValue& reference, const std::string& origin) {
  const Fields fields(*reference.items[0], origin);
  if (fields.at(0, Kind::text, "storage").text != "storage") fields.reject("storage");
  StorageReference storage{.key = fields.at(2, Kind::text, "storage").text,
                           .dtype = fields.dtype(1)};
  if (storage.key.size() > max_name_bytes) fields.reject("storage");
  storage.bytes = checked_byte_count({fields.count(4, "storage size")}, storage.dtype, origin);
  if (fields.has(5)) {
    storage.skipped = Fields(fields.at(5, Kind::tuple, "view"), origin).count(1, "view");
  }
  return storage;
}

Checkpoint read_state_dict(const PickleValue& dict, const StorageSource& source,
                           const std::string& origin) {
  const auto subject_of = [&](std::string_view name) {
    return fmt::format("{}: tensor {}", origin, json_quote(name));
  };
  // Every limit is checked before the first tensor is copied.
  std::map<std::string_view, Placed> places;
  int64_t room = max_sharing * source.file->bytes();
  for (size_t index = 0; dict.kind == Kind::dict && index < dict.items.size(); index += 2) {
    const PickleValue& key = *dict.items[index];
    const PickleValue& value = *dict.items[index + 1];
    if (value.kind != Kind::call) continue;
    if (key.kind != Kind::text || key.text.size() > max_name_bytes ||
        json_quote(key.text).find("\uFFFD") != std::string::npos) {
      fail<FormatError>("{}: a tensor's name must be UTF-8 of at most {} bytes", origin,
                        max_name_bytes);
    }
    if (places.size() == max_tensors) {
      fail<FormatError>("{}: the file is over the limit of {} tensors", origin, max_tensors);
    }
    const std::string subject = subject_of(key.text);
    const Placed placed = read_call(value, subject);
    room -= checked_byte_count(placed.shape, placed.dtype, subject);
    if (room < 0) {
      fail<FormatError>("{} of shape {} brings the tensors to over {} times the file's size",
                        subject, to_string(placed.shape), max_sharing);
    }
    places[key.text] = placed;
  }
  if (places.empty()) {
    fail<FormatError>("{}: it isn't a dict of tensors; save the model's state_dict() alone",
                      origin);
  }
  Checkpoint checkpoint{.origin = origin};
  for (const auto& [name, placed] : places) {
    checkpoint.tensors.emplace(name, tensor_at(placed, source, subject_of(name)));
  }
  return checkpoint;
}

}  // namespace treadle::pytorch
