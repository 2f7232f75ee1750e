#include "formats/elements.h"

#include <algorithm>
#include <cstring>

#include "core/errors.h"
#include "core/storage.h"

namespace treadle {

int64_t checked_byte_count(const Shape& shape, DType dtype, std::string_view subject) {
  int64_t bytes = size_of(dtype);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      fail<FormatError>("{} has the impossible shape {}", subject, to_string(shape));
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

std::string_view bytes_of(const Tensor& tensor) {
  return {tensor.data<char>(),
          static_cast<size_t>(tensor.element_count() * size_of(tensor.dtype()))};
}

std::string_view bytes_of(const Storage& file) {
  return {reinterpret_cast<const char*>(file.data()), static_cast<size_t>(file.bytes())};
}

Tensor copy_from_file(const Tensor& view) {
  Tensor result = Tensor::empty(view.shape(), view.dtype());
  const std::string_view bytes = bytes_of(view);
  if (bytes.empty()) return result;
  if (view.dtype() == DType::boolean) {
    std::ranges::transform(bytes, result.data<bool>(), [](char byte) { return byte != 0; });
  } else {
    std::memcpy(result.data(), bytes.data(), bytes.size());
  }
  view.storage()->done_reading(view.data(), std::ssize(bytes));
  return result;
}

void swap_byte_order(const Tensor& tensor) {
  const int64_t width = size_of(tensor.dtype());
  if (width == 1) return;
  std::byte* const end = tensor.data() + tensor.element_count() * width;
  for (std::byte* element = tensor.data(); element != end; element += width) {
    std::reverse(element, element + width);
  }
}

}  // namespace treadle
