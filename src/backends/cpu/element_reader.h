#pragma once

#include <cstring>

#include "core/float16.h"
#include "treadle/tensor.h"

namespace treadle::cpu {

template <class T>
T read_unaligned(const std::byte* data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof value, sizeof value);
  return value;
}

// Calls `use(read)`, where `read(offset)` gives an element of a floating-point tensor as a float.
// The data may have any alignment, as in a mapped file.
template <class Use>
void with_element_reader(const Tensor& tensor, const Use& use) {
  const std::byte* data = tensor.data();
  switch (tensor.dtype()) {
    case DType::float16:
      return use([=](int64_t at) { return float16_to_float(read_unaligned<uint16_t>(data, at)); });
    case DType::bfloat16:
      return use([=](int64_t at) { return bfloat16_to_float(read_unaligned<uint16_t>(data, at)); });
    case DType::float64:
      return use([=](int64_t at) { return static_cast<float>(read_unaligned<double>(data, at)); });
    default:
      return use([=](int64_t at) { return read_unaligned<float>(data, at); });
  }
}

}  // namespace treadle::cpu
