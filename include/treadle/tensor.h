#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/dtype.h"

// Internal: the engine's own, and free to change.
namespace treadle {

class Storage;

namespace autograd {
class Node;
}

}  // namespace treadle

#pragma GCC visibility push(default)
namespace treadle {

std::string_view name_of(DType dtype);

struct Device {
  enum class Kind : uint8_t { cpu, cuda, hip };
  Kind kind = Kind::cpu;
  int index = 0;

  bool is_cpu() const { return kind == Kind::cpu; }
  bool operator==(const Device&) const = default;
};

std::string to_string(Device device);

// Sizes or strides, held inline.
class Shape {
 public:
  static constexpr int max_rank = 10;

  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes);
  explicit Shape(std::span<const int64_t> sizes);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return sizes_[axis]; }
  int64_t& operator[](int axis) { return sizes_[axis]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  void push_back(int64_t size);
  bool operator==(const Shape& other) const;

 private:
  int rank_ = 0;
  std::array<int64_t, max_rank> sizes_{};
};

std::string to_string(const Shape& shape);

// A strided view of shared storage. Copying a Tensor copies no elements. Strides count elements,
// and may be zero or negative. Make tensors and views with the functions of treadle/values.h,
// treadle/creation.h and treadle/views.h.
class Tensor {
 public:
  // An undefined tensor, which stands for an absent argument.
  Tensor() = default;

  // A view of someone else's memory, aligned to the dtype's size. `owner` is kept as long as any
  // view of it lives.
  static Tensor wrap(void* data, const Shape& shape, const Shape& strides, DType dtype,
                     std::shared_ptr<void> owner, bool writable = true, Device device = {});

  bool defined() const { return storage_ != nullptr; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  int rank() const { return shape_.rank(); }
  // Negative axes count from the end.
  int64_t size(int axis) const { return shape_[checked_axis(axis)]; }
  int64_t stride(int axis) const { return strides_[checked_axis(axis)]; }
  int64_t element_count() const;
  bool is_contiguous() const;

  // The first element, or null if undefined. T is not checked against the dtype. Throws for a
  // tensor that has been recorded but not yet computed. Of a tensor on a GPU it is an address
  // there.
  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(defined() && address_ != nullptr ? address_ : address());
  }

  // Internal: the rest is the engine's own, and free to change. It deals with memory alone, is
  // never recorded, and drops the history.

  // Where a tensor came from, for gradients. Empty unless the tensor needs one.
  struct History {
    std::shared_ptr<autograd::Node> node;
    int output = 0;
  };

  static Tensor empty(const Shape& shape, DType dtype = DType::float32, Device device = {});
  static Tensor zeros(const Shape& shape, DType dtype = DType::float32, Device device = {});
  // These copy `values`, whose count must match `shape`.
  static Tensor of(std::span<const float> values, const Shape& shape);
  static Tensor of(std::span<const int32_t> values, const Shape& shape);
  // A contiguous view of `storage` from `byte_offset` on.
  static Tensor over(std::shared_ptr<Storage> storage, int64_t byte_offset, const Shape& shape,
                     DType dtype);

  const std::shared_ptr<Storage>& storage() const { return storage_; }
  int64_t byte_offset() const { return byte_offset_; }

  // Any strides that stay within the storage, from `shift` elements after this view's first.
  // Elements may overlap.
  Tensor as_strided(const Shape& shape, const Shape& strides, int64_t shift = 0) const;

  const History& history() const { return history_; }
  void set_history(History history) { history_ = std::move(history); }

 private:
  Tensor(std::shared_ptr<Storage> storage, int64_t byte_offset, const Shape& shape,
         const Shape& strides, DType dtype);

  int checked_axis(int axis) const;
  void* address() const;

  // What every op reads comes first. A step's weights have left the cache by the next step.
  std::shared_ptr<Storage> storage_;
  void* address_ = nullptr;  // null if the storage had no memory when this view was made
  int64_t byte_offset_ = 0;
  History history_;
  Device device_;
  DType dtype_ = DType::float32;
  Shape shape_;
  Shape strides_;
};

using Tensors = std::vector<Tensor>;
using NamedTensors = std::map<std::string, Tensor>;

}  // namespace treadle
#pragma GCC visibility pop
