#include "ops/windows.h"

#include <algorithm>

#include "ops/checks.h"
#include "treadle/manipulation.h"

namespace treadle {

Shape for_each_axis(std::string_view op, std::string_view option, const nn::PerAxis& numbers,
                    int rank, int64_t least) {
  const Shape& given = numbers.values();
  if (given.rank() != 1 && given.rank() != rank) {
    fail<ArgumentError>("{}: {} must be one number or {}, not {}", op, option, rank, given);
  }
  Shape each;
  for (int axis = 0; axis < rank; ++axis) {
    each.push_back(given[given.rank() == 1 ? 0 : axis]);
    if (each[axis] < least || each[axis] > max_window_number) {
      fail<ArgumentError>("{}: {} must be from {} to {}, not {}", op, option, least,
                          max_window_number, given);
    }
  }
  return each;
}

Shape spatial_sizes(std::string_view op, std::string_view role, const Tensor& x) {
  const int rank = x.rank() - 2;
  const auto fits = [](int64_t size) { return size > 0 && size <= max_window_number; };
  if (rank < 1 || rank > max_spatial_axes ||
      !std::all_of(x.shape().begin() + 2, x.shape().end(), fits)) {
    fail<ArgumentError>(
        "{}: after its first two axes, {} needs 1 to {} more, of sizes from 1 to {}; its shape is "
        "{}",
        op, role, max_spatial_axes, max_window_number, x.shape());
  }
  return Shape(std::span(x.shape().begin() + 2, rank));
}

void count_windows(std::string_view op, WindowGeometry& windows, const Shape& end_padding,
                   bool ceil_mode) {
  for (int axis = 0; axis < windows.rank(); ++axis) {
    const int64_t stride = windows.stride[axis];
    const int64_t end = windows.padding[axis] + windows.input[axis];
    const int64_t room = end + windows.padding[axis] + end_padding[axis] - windows.span(axis) +
                         (ceil_mode ? stride - 1 : 0);
    if (room < 0) {
      fail<ArgumentError>("{}: kernel {} with dilation {} doesn't fit in sizes {} with padding {}",
                          op, windows.kernel, windows.dilation, windows.input, windows.padding);
    }
    const bool last_starts_outside = ceil_mode && room / stride * stride >= end;
    windows.output.push_back(room / stride + (last_starts_outside ? 0 : 1));
  }
}

TensorType channels_last_type(int64_t batch, int64_t channels, const Shape& spatial) {
  TensorType type{.shape = {batch, channels}};
  for (const int64_t size : spatial) {
    type.order = type.order << 4 | type.shape.rank();
    type.shape.push_back(size);
  }
  type.order = type.order << 4 | 1;
  return type;
}

Tensor channels_last(const Tensor& x) {
  const Shape spatial(std::span(x.shape().begin() + 2, x.rank() - 2));
  const Shape strides =
      dense_strides(x.shape(), channels_last_type(x.size(0), x.size(1), spatial).order);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) > 1 && x.stride(axis) != strides[axis]) {
      return moveaxis(copy(moveaxis(x, 1, -1)), -1, 1);
    }
  }
  return x;
}

Tensor along_channels(const Tensor& vector, int rank) {
  if (!vector.defined()) return vector;
  Shape shape = vector.shape();
  while (shape.rank() < rank - 1) shape.push_back(1);
  return reshape(vector, shape);
}

Axes other_axes(int rank) {
  Shape axes{0};
  for (int axis = 2; axis < rank; ++axis) axes.push_back(axis);
  return Axes(axes);
}

Tensor windows_along(const Tensor& x, const WindowGeometry& windows, int axis, double filler) {
  std::vector<std::array<int64_t, 2>> widths(x.rank());
  widths[2 + axis] = {windows.padding[axis], std::max<int64_t>(windows.overhang(axis), 0)};
  const Tensor all =
      sliding_windows(pad(x, widths, filler), 2 + axis,
                      {windows.kernel[axis], windows.stride[axis], windows.dilation[axis]});
  return slice(all, 2 + axis, 0, windows.output[axis]);
}

}  // namespace treadle
