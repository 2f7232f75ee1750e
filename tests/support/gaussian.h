#pragma once

#include <random>

#include "treadle/tensor.h"

namespace treadle::testing {

// float32, on the CPU.
inline Tensor gaussian(const Shape& shape, unsigned seed, float deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  Tensor tensor = Tensor::empty(shape);
  float* values = tensor.data<float>();
  for (int64_t left = tensor.element_count(); left > 0; --left) *values++ = normal(random);
  return tensor;
}

}  // namespace treadle::testing
