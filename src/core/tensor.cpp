#include "treadle/tensor.h"

#include <algorithm>
#include <cstring>

#include "core/errors.h"
#include "core/storage.h"

namespace treadle {
namespace {

struct DTypeFacts {
  std::string_view name;
  int64_t size;
};

// In the order of DType.
constexpr std::array<DTypeFacts, 13> dtype_facts{{{"bool", 1},
                                                  {"int8", 1},
                                                  {"int16", 2},
                                                  {"int32", 4},
                                                  {"int64", 8},
                                                  {"uint8", 1},
                                                  {"uint16", 2},
                                                  {"uint32", 4},
                                                  {"uint64", 8},
                                                  {"float16", 2},
                                                  {"bfloat16", 2},
                                                  {"float32", 4},
                                                  {"float64", 8}}};

int64_t checked_bytes(const Shape& shape, DType dtype) {
  int64_t bytes = size_of(dtype);  // of the non-empty axes, so that strides can't overflow either
  bool empty = false;
  for (const int64_t size : shape) {
    empty |= size == 0;
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      fail<ArgumentError>("shape {} is negative or too large", to_string(shape));
    }
  }
  return empty ? 0 : bytes;
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

template <class T>
Tensor copy_of(std::span<const T> values, const Shape& shape, DType dtype) {
  Tensor tensor = Tensor::empty(shape, dtype);
  if (tensor.element_count() != std::ssize(values)) {
    fail<ArgumentError>("{} values don't fill shape {}", values.size(), to_string(shape));
  }
  std::ranges::copy(values, tensor.data<T>());
  return tensor;
}

}  // namespace

int64_t size_of(DType dtype) {
  return dtype_facts[static_cast<size_t>(dtype)].size;
}

std::string_view name_of(DType dtype) {
  return dtype_facts[static_cast<size_t>(dtype)].name;
}

std::string to_string(Device device) {
  if (device.kind == Device::Kind::cpu) return "cpu";
  return fmt::format("{}:{}", device.kind == Device::Kind::cuda ? "cuda" : "hip", device.index);
}

Shape::Shape(std::initializer_list<int64_t> sizes)
    : Shape(std::span(sizes.begin(), sizes.size())) {}

Shape::Shape(std::span<const int64_t> sizes) : rank_(static_cast<int>(sizes.size())) {
  if (sizes.size() > max_rank) {
    fail<ArgumentError>("a tensor has at most {} axes, not {}", max_rank, sizes.size());
  }
  std::ranges::copy(sizes, sizes_.begin());
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  return over(Storage::allocate(checked_bytes(shape, dtype), device), 0, shape, dtype);
}

Tensor Tensor::zeros(const Shape& shape, DType dtype) {
  Tensor tensor = empty(shape, dtype);
  std::memset(tensor.data_, 0, tensor.storage_->bytes());
  return tensor;
}

Tensor Tensor::of(std::span<const float> values, const Shape& shape) {
  return copy_of(values, shape, DType::float32);
}

Tensor Tensor::of(std::span<const int32_t> values, const Shape& shape) {
  return copy_of(values, shape, DType::int32);
}

Tensor Tensor::over(std::shared_ptr<Storage> storage, int64_t byte_offset, const Shape& shape,
                    DType dtype) {
  if (byte_offset < 0 || checked_bytes(shape, dtype) > storage->bytes() - byte_offset) {
    fail<ArgumentError>("a {} tensor of shape {} at byte {} doesn't fit in {} bytes",
                        name_of(dtype), to_string(shape), byte_offset, storage->bytes());
  }
  Tensor tensor;
  tensor.data_ = storage->data() + byte_offset;
  tensor.storage_ = std::move(storage);
  tensor.shape_ = shape;
  tensor.strides_ = contiguous_strides(shape);
  tensor.dtype_ = dtype;
  return tensor;
}

Device Tensor::device() const {
  return storage_ ? storage_->device() : Device{};
}

int64_t Tensor::element_count() const {
  int64_t count = defined() ? 1 : 0;
  for (const int64_t size : shape_) count *= size;
  return count;
}

bool Tensor::is_contiguous() const {
  const Shape expected = contiguous_strides(shape_);
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] > 1 && strides_[axis] != expected[axis]) return element_count() == 0;
  }
  return true;
}

Tensor Tensor::slice(int axis, int64_t begin, int64_t end) const {
  axis = checked_axis(axis);
  if (begin < 0 || begin > end || end > shape_[axis]) {
    fail<ArgumentError>("slice: {}:{} is outside axis {} of shape {}", begin, end, axis,
                        to_string(shape_));
  }
  Tensor view = *this;
  view.shape_[axis] = end - begin;
  if (view.element_count() > 0) view.data_ = data() + begin * strides_[axis] * size_of(dtype_);
  return view;
}

Tensor Tensor::transpose(int first_axis, int second_axis) const {
  const int first = checked_axis(first_axis);
  const int second = checked_axis(second_axis);
  Tensor view = *this;
  std::swap(view.shape_[first], view.shape_[second]);
  std::swap(view.strides_[first], view.strides_[second]);
  return view;
}

Tensor Tensor::reshape(const Shape& shape) const {
  if (!defined() || !is_contiguous() ||
      checked_bytes(shape, dtype_) != element_count() * size_of(dtype_)) {
    fail<ArgumentError>("reshape: cannot view shape {} with strides {} as {}", to_string(shape_),
                        to_string(strides_), to_string(shape));
  }
  Tensor view = *this;
  view.shape_ = shape;
  view.strides_ = contiguous_strides(shape);
  return view;
}

Tensor Tensor::as_strided(const Shape& shape, const Shape& strides) const {
  bool valid = defined() && shape.rank() == strides.rank();
  if (valid && checked_bytes(shape, dtype_) > 0) {
    int64_t room = (storage_->data() + storage_->bytes() - data()) / size_of(dtype_) - 1;
    for (int axis = 0; valid && axis < shape.rank(); ++axis) {
      int64_t reach = 0;
      valid = strides[axis] >= 0 && !__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach);
      valid = valid && reach <= room;
      if (valid) room -= reach;
    }
    valid = valid && room >= 0;
  }
  if (!valid) {
    fail<ArgumentError>("as_strided: shape {} with strides {} leaves the storage", to_string(shape),
                        to_string(strides));
  }
  Tensor view = *this;
  view.shape_ = shape;
  view.strides_ = strides;
  return view;
}

int Tensor::checked_axis(int axis) const {
  if (axis < -rank() || axis >= rank()) {
    fail<ArgumentError>("axis {} is outside shape {}", axis, to_string(shape_));
  }
  return axis < 0 ? axis + rank() : axis;
}

}  // namespace treadle
