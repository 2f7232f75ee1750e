#pragma once

// What ops check their arguments with. Each error starts with the op's name.

#include <algorithm>
#include <string>
#include <string_view>

#include "core/backend.h"
#include "core/errors.h"
#include "core/op.h"
#include "treadle/views.h"

namespace treadle {

// "float32 [2, 3]"
std::string describe(const Tensor& tensor);

void require_defined(const Tensor& tensor, std::string_view op);
void require_floating(const Tensor& tensor, std::string_view op);
// Counts a negative axis from the end, and throws an IndexError if there is no such axis.
int checked_axis(int64_t axis, int rank, std::string_view op);
// A bit for each axis. Throws for a repeated one too.
uint32_t checked_axes(const Axes& axes, int rank, std::string_view op);
Shape broadcast_shapes(const Shape& left, const Shape& right, std::string_view op);

class CheckedOp : public Op {
 protected:
  // The arguments are evaluated even if all is well, so a hot op tests first and calls `refuse`.
  template <class... Args>
  void require(bool condition, fmt::format_string<Args...> format, Args&&... args) const {
    if (!condition) refuse(format, std::forward<Args>(args)...);
  }

  template <class ErrorType = ArgumentError, class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail<ErrorType>("{}: {}", name(), fmt::format(format, std::forward<Args>(args)...));
  }

  // A float32 matrix with contiguous rows. A negative size stands for any.
  void require_rows(const Tensor& tensor, std::string_view role, int64_t rows = -1,
                    int64_t columns = -1) const;
  // A contiguous vector.
  void require_vector(const Tensor& tensor, std::string_view role, int64_t size = -1,
                      DType dtype = DType::float32) const;
  // One of int32 on the CPU, wherever the op runs.
  void require_list(const Tensor& tensor, std::string_view role) const;
  // Of such a list, that its values are at least `lowest` and below `limit`. This reads them.
  void require_indices(const Tensor& tensor, std::string_view role, int64_t lowest,
                       int64_t limit) const;
};

// Views of a tensor that passed `require_rows`, or of an undefined one.
InputRows input_rows(const Tensor& tensor);
OutputRows output_rows(const Tensor& tensor);

}  // namespace treadle

// So that a message takes a shape or a dtype as it is, and formats it only on failure. These avoid
// fmt::format_to, whose symbol in a libfmt 9 that GCC built is not the one that Clang asks for.
template <>
struct fmt::formatter<treadle::Shape> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const treadle::Shape& shape, format_context& context) {
    const std::string text = treadle::to_string(shape);
    return std::copy(text.begin(), text.end(), context.out());
  }
};

template <>
struct fmt::formatter<treadle::DType> : formatter<treadle::Shape> {
  static auto format(treadle::DType dtype, format_context& context) {
    const std::string_view text = treadle::name_of(dtype);
    return std::copy(text.begin(), text.end(), context.out());
  }
};
