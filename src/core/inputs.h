#pragma once

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <span>
#include <type_traits>

#include "treadle/tensor.h"

namespace treadle {

// Stands for an argument that wasn't given.
extern const Tensor absent;

// Like std::reference_wrapper, but takes temporaries too.
struct TensorReference {
  TensorReference() = default;
  TensorReference(const Tensor& referred) : tensor(&referred) {}

  const Tensor* tensor = &absent;
};

// A view of tensors that lie side by side or apart, so that calling an op copies no handle. One
// that is made from a braced list lasts until the end of that statement.
class Inputs {
 public:
  class Iterator;

  Inputs() = default;
  Inputs(const Tensor* first, size_t count) : tensors_(first), size_(count) {}
  Inputs(const TensorReference* first, size_t count) : references_(first), size_(count) {}
  Inputs(std::initializer_list<TensorReference> list) : Inputs(list.begin(), list.size()) {}
  template <class List>
    requires requires(const List& list) { Inputs(list.data(), list.size()); }
  Inputs(const List& list) : Inputs(list.data(), list.size()) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const Tensor& operator[](size_t index) const {
    return references_ != nullptr ? *references_[index].tensor : tensors_[index];
  }
  const Tensor& front() const { return (*this)[0]; }
  const Tensor& back() const { return (*this)[size_ - 1]; }
  Inputs subspan(size_t first) const {
    return references_ != nullptr ? Inputs(references_ + first, size_ - first)
                                  : Inputs(tensors_ + first, size_ - first);
  }
  Iterator begin() const;
  Iterator end() const;
  Tensors copies() const;

 private:
  const Tensor* tensors_ = nullptr;
  const TensorReference* references_ = nullptr;
  size_t size_ = 0;
};

class Inputs::Iterator {
 public:
  using iterator_category = std::forward_iterator_tag;
  using value_type = Tensor;
  using difference_type = std::ptrdiff_t;
  using pointer = const Tensor*;
  using reference = const Tensor&;

  Iterator() = default;
  Iterator(Inputs inputs, size_t index) : inputs_(inputs), index_(index) {}

  const Tensor& operator*() const { return inputs_[index_]; }
  const Tensor* operator->() const { return &inputs_[index_]; }
  Iterator& operator++() {
    ++index_;
    return *this;
  }
  Iterator operator++(int) { return {inputs_, index_++}; }
  bool operator==(const Iterator& other) const { return index_ == other.index_; }

 private:
  Inputs inputs_;
  size_t index_ = 0;
};

inline Inputs::Iterator Inputs::begin() const {
  return {*this, 0};
}

inline Inputs::Iterator Inputs::end() const {
  return {*this, size_};
}

}  // namespace treadle
