#include "treadle/tensor.h"

#include <algorithm>

#include "core/errors.h"
#include "core/layout.h"
#include "core/storage.h"
#include "core/transfer.h"

namespace treadle {
namespace {

// In the order of DType.
constexpr std::array<std::string_view, 13> dtype_names{
    "bool",   "int8",   "int16",   "int32",    "int64",   "uint8",  "uint16",
    "uint32", "uint64", "float16", "bfloat16", "float32", "float64"};

class ForeignStorage final : public Storage {
 public:
  ForeignStorage(std::byte* data, int64_t bytes, std::shared_ptr<void> owner, bool writable,
                 Device device)
      : Storage(data, bytes, device, writable), owner_(std::move(owner)) {
    expose();
  }

 private:
  std::shared_ptr<void> owner_;
};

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

std::string_view name_of(DType dtype) {
  return dtype_names[static_cast<size_t>(dtype)];
}

std::string to_string(Device device) {
  if (device.is_cpu()) return "cpu";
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

void Shape::push_back(int64_t size) {
  if (rank_ == max_rank) {
    fail<ArgumentError>("a tensor has at most {} axes, not {}", max_rank, max_rank + 1);
  }
  sizes_[rank_++] = size;
}

bool Shape::operator==(const Shape& other) const {
  if (rank_ != other.rank_) return false;
  for (int axis = 0; axis < rank_; ++axis) {
    if (sizes_[axis] != other.sizes_[axis]) return false;
  }
  return true;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

Tensor::Tensor(std::shared_ptr<Storage> storage, int64_t byte_offset, const Shape& shape,
               const Shape& strides, DType dtype)
    : storage_(std::move(storage)),
      address_(storage_->data() == nullptr ? nullptr : storage_->data() + byte_offset),
      byte_offset_(byte_offset),
      device_(storage_->device()),
      dtype_(dtype),
      shape_(shape),
      strides_(strides) {}

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  return {Storage::allocate(bytes_of(shape, dtype), device), 0, shape, dense_strides(shape), dtype};
}

Tensor Tensor::zeros(const Shape& shape, DType dtype, Device device) {
  Tensor tensor = empty(shape, dtype, device);
  zero_memory({tensor.data(), device}, tensor.storage_->bytes());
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
  if (byte_offset < 0 || bytes_of(shape, dtype) > storage->bytes() - byte_offset) {
    fail<ArgumentError>("a {} tensor of shape {} at byte {} doesn't fit in {} bytes",
                        name_of(dtype), to_string(shape), byte_offset, storage->bytes());
  }
  return {std::move(storage), byte_offset, shape, dense_strides(shape), dtype};
}

Tensor Tensor::wrap(void* data, const Shape& shape, const Shape& strides, DType dtype,
                    std::shared_ptr<void> owner, bool writable, Device device) {
  const Extent extent = extent_of(shape, strides, dtype);
  if (extent.end == 0) return empty(shape, dtype, device);
  if (data == nullptr || reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0) {
    fail<ArgumentError>("wrap: the address {} is null, or not aligned for {}", data,
                        name_of(dtype));
  }
  auto storage = std::make_shared<ForeignStorage>(static_cast<std::byte*>(data) + extent.begin,
                                                  extent.end - extent.begin, std::move(owner),
                                                  writable, device);
  return over(std::move(storage), -extent.begin, {}, dtype).as_strided(shape, strides);
}

int64_t Tensor::element_count() const {
  return defined() ? count_of(shape_) : 0;
}

bool Tensor::is_contiguous() const {
  int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape_[axis] > 1 && strides_[axis] != expected) return element_count() == 0;
    expected *= shape_[axis];
  }
  return true;
}

Tensor Tensor::as_strided(const Shape& shape, const Shape& strides, int64_t shift) const {
  if (!defined()) fail<ArgumentError>("as_strided: the tensor is undefined");
  const Extent extent = extent_of(shape, strides, dtype_);
  int64_t offset = byte_offset_;
  if (extent.end > 0 && (__builtin_mul_overflow(shift, size_of(dtype_), &shift) ||
                         __builtin_add_overflow(byte_offset_, shift, &offset) ||
                         offset < -extent.begin || extent.end > storage_->bytes() - offset)) {
    fail<ArgumentError>("as_strided: shape {} with strides {} leaves the storage", to_string(shape),
                        to_string(strides));
  }
  return {storage_, offset, shape, strides, dtype_};
}

int Tensor::checked_axis(int axis) const {
  if (axis < -rank() || axis >= rank()) {
    fail<IndexError>("axis {} is outside shape {}", axis, to_string(shape_));
  }
  return axis < 0 ? axis + rank() : axis;
}

void* Tensor::address() const {
  if (!defined()) return nullptr;
  if (storage_->pending()) fail_on_pending(*this);
  return storage_->data() + byte_offset_;
}

}  // namespace treadle
