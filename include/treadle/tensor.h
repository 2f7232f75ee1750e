#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace treadle {

enum class DType : uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};

int64_t size_of(DType dtype);
std::string_view name_of(DType dtype);

struct Device {
  enum class Kind : uint8_t { cpu, cuda, hip };
  Kind kind = Kind::cpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

std::string to_string(Device device);

// Sizes or strides, held inline.
class Shape {
 public:
  static constexpr int max_rank = 8;

  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes);
  explicit Shape(std::span<const int64_t> sizes);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return sizes_[axis]; }
  int64_t& operator[](int axis) { return sizes_[axis]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  bool operator==(const Shape&) const = default;

 private:
  std::array<int64_t, max_rank> sizes_{};
  int rank_ = 0;
};

std::string to_string(const Shape& shape);

class Storage;

// A strided view of shared storage. Copying a Tensor copies no elements. Strides count elements.
class Tensor {
 public:
  // An undefined tensor, which stands for an absent argument.
  Tensor() = default;

  static Tensor empty(const Shape& shape, DType dtype = DType::float32, Device device = {});
  static Tensor zeros(const Shape& shape, DType dtype = DType::float32);
  // These copy `values`, whose count must match `shape`.
  static Tensor of(std::span<const float> values, const Shape& shape);
  static Tensor of(std::span<const int32_t> values, const Shape& shape);
  // A contiguous view of `storage` from `byte_offset` on.
  static Tensor over(std::shared_ptr<Storage> storage, int64_t byte_offset, const Shape& shape,
                     DType dtype);

  bool defined() const { return storage_ != nullptr; }
  DType dtype() const { return dtype_; }
  Device device() const;
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  int rank() const { return shape_.rank(); }
  // Negative axes count from the end.
  int64_t size(int axis) const { return shape_[checked_axis(axis)]; }
  int64_t stride(int axis) const { return strides_[checked_axis(axis)]; }
  int64_t element_count() const;
  bool is_contiguous() const;

  // The first element, or null if undefined. T is not checked against the dtype.
  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }
  const std::shared_ptr<Storage>& storage() const { return storage_; }

  // Views.
  Tensor slice(int axis, int64_t begin, int64_t end) const;
  Tensor transpose(int first_axis, int second_axis) const;
  // Needs a contiguous tensor.
  Tensor reshape(const Shape& shape) const;
  // Any non-negative strides that stay within the storage; elements may overlap.
  Tensor as_strided(const Shape& shape, const Shape& strides) const;

 private:
  int checked_axis(int axis) const;

  std::shared_ptr<Storage> storage_;
  void* data_ = nullptr;
  Shape shape_;
  Shape strides_;
  DType dtype_ = DType::float32;
};

}  // namespace treadle
