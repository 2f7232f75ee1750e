#pragma once

// General matrix products of float or double. Each sum is taken in an order that depends on the
// depth alone, so strides, packing, threads and the other rows and columns never change its bits.

#include <cstdint>
#include <memory>

#include "core/function_ref.h"

namespace treadle {
class Storage;
}

namespace treadle::cpu {

// Strides count elements, and may be anything. A matrix is read fastest if one of them is 1.
template <class T>
struct StridedMatrix {
  const T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

// A copy of a right side as the kernels read it, for one that several products share.
template <class T>
class PackedRight {
 public:
  PackedRight(StridedMatrix<T> right, int64_t depth, int64_t columns);
  const T* panels() const;

 private:
  std::shared_ptr<Storage> memory_;
};

// output[rows][columns] = left[rows][depth] × right[depth][columns]. Any size may be 0.
template <class T>
struct Gemm {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  StridedMatrix<T> left;
  StridedMatrix<T> right;
  const PackedRight<T>* packed_right = nullptr;  // stands in for `right`; of the same depth
  T* output = nullptr;                           // overlaps no input
  int64_t output_stride = 0;                     // between rows
  const T* bias = nullptr;                       // `columns` values, added to each row
  bool accumulate = false;                       // adds to what the output holds
};

// On the calling thread.
template <class T>
void gemm(const Gemm<T>& product);

// On the thread pool, if it is large enough.
template <class T>
void parallel_gemm(const Gemm<T>& product);

// The same for `count` products of one size.
template <class T>
void parallel_gemm(int64_t count, FunctionRef<Gemm<T>(int64_t index)> product_at);

}  // namespace treadle::cpu
