#pragma once

// The elements of float32 tensors on the CPU.

#include <cmath>
#include <span>
#include <vector>

#include "treadle/tensor.h"

namespace treadle::testing {

inline std::span<float> values_of(const Tensor& tensor) {
  return {tensor.data<float>(), static_cast<size_t>(tensor.element_count())};
}

inline std::vector<float> copy_of(const Tensor& tensor) {
  return {values_of(tensor).begin(), values_of(tensor).end()};
}

inline float& at(const Tensor& matrix, int64_t row, int64_t column) {
  return matrix.data<float>()[row * matrix.strides()[0] + column * matrix.strides()[1]];
}

// The norm of the difference over the norm of `expected`. NaN if the sizes differ.
inline double relative_error(const Tensor& actual, const std::vector<double>& expected) {
  if (actual.element_count() != std::ssize(expected)) return NAN;
  double difference = 0;
  double size = 1e-300;
  for (size_t index = 0; index < expected.size(); ++index) {
    difference += std::pow(actual.data<float>()[index] - expected[index], 2);
    size += std::pow(expected[index], 2);
  }
  return std::sqrt(difference / size);
}

}  // namespace treadle::testing
