#pragma once

#include <algorithm>
#include <cassert>
#include <initializer_list>
#include <type_traits>

namespace treadle {

// A short list that uses no heap, and costs nothing for its unused room. The caller keeps within
// the capacity.
template <class T, int Capacity>
  requires std::is_trivially_copyable_v<T>
class InlineVector {
 public:
  static constexpr int capacity = Capacity;

  InlineVector() {}
  InlineVector(const T& item) { push_back(item); }
  InlineVector(std::initializer_list<T> items) {
    for (const T& item : items) push_back(item);
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* data() const { return items_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T& operator[](int index) const { return items_[index]; }
  T& operator[](int index) { return items_[index]; }
  const T& back() const { return items_[size_ - 1]; }

  // Returns the item's index.
  int push_back(const T& item) {
    assert(size_ < Capacity);
    items_[size_] = item;
    return size_++;
  }

  bool operator==(const InlineVector& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  int size_ = 0;
  union {
    T items_[Capacity];
  };
};

}  // namespace treadle
