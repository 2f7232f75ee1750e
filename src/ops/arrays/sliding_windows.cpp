// A view whose elements repeat, and the sums that are its gradient.

#include <algorithm>

#include "ops/door.h"
#include "ops/products.h"
#include "ops/selection.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"
#include "treadle/values.h"

namespace treadle {
namespace {

// The sums of `overlap_add` in the same order, as one addition of views for each place in a window.
Tensor add_tap_by_tap(const Tensor& windows, const Shape& shape, int axis,
                      const WindowOptions& window) {
  Tensor sums = zeros(shape, summing_type(windows.dtype()), windows.device());
  const int64_t reach = (windows.size(axis) - 1) * window.step + 1;
  for (int64_t tap = 0; tap < window.size; ++tap) {
    const int64_t first = tap * window.dilation;
    Tensor part = slice(sums, axis, first, first + reach, window.step);
    part += select(stop_gradient(windows), -1, tap);
  }
  sums = astype(sums, windows.dtype());
  if (!tracks({windows})) return sums;
  attach_gradient("sliding_windows", {&windows, 1}, {&sums, 1}, {}, [=](const Backward& backward) {
    return Tensors{sliding_windows(backward.gradient(), axis, window)};
  });
  return sums;
}

Tensor overlap_add(const Tensor& windows, const Shape& shape, int axis,
                   const WindowOptions& window) {
  // A GPU's convolutions and pooling come here, and its scatter has to put the writes in order.
  constexpr int64_t max_taps = 32;
  const Device device = windows.device();
  if (!device.is_cpu() && window.size <= max_taps) {
    return add_tap_by_tap(windows, shape, axis, window);
  }
  // With the windows' own axis first, the kernel's runs are long.
  const Tensor values = moveaxis(windows, -1, 0);
  Shape starts;
  Shape offsets;
  for (int i = 0; i < values.rank(); ++i) {
    starts.push_back(i == axis + 1 ? values.shape()[i] : 1);
    offsets.push_back(i == 0 ? window.size : 1);
  }
  const Tensor positions =
      count_up(starts, device) * window.step + count_up(offsets, device) * window.dilation;
  const Selection selection =
      selection_along("sliding_windows", values.shape(), shape.rank(), axis, unchecked_indices, 1);
  return scatter(uniform_base(shape, 0, values.dtype(), device), selection, {positions}, values,
                 Write::add);
}

}  // namespace

Tensor sliding_windows(const Tensor& x, int axis, const WindowOptions& window) {
  require_defined(x, "sliding_windows");
  axis = checked_axis(axis, x.rank(), "sliding_windows");
  const int64_t size = x.size(axis);
  if (std::min({size, window.size, window.step, window.dilation}) < 1 ||
      window.size - 1 > (size - 1) / window.dilation) {
    fail<ArgumentError>(
        "sliding_windows: windows of size {}, step {} and dilation {} don't fit axis {} of shape "
        "{}",
        window.size, window.step, window.dilation, axis, x.shape());
  }
  Shape shape = x.shape();
  Shape strides = x.strides();
  shape[axis] = (size - 1 - (window.size - 1) * window.dilation) / window.step + 1;
  strides[axis] *= std::min(window.step, size);
  shape.push_back(window.size);
  strides.push_back(x.stride(axis) * std::min(window.dilation, size));
  Tensor windows = x.as_strided(shape, strides);
  const Inputs inputs(&x, 1);
  if (!tracks(inputs)) return windows;
  attach_gradient("sliding_windows", inputs, {&windows, 1}, {}, [=](const Backward& backward) {
    return Tensors{overlap_add(backward.gradient(), backward.input_types[0].shape, axis, window)};
  });
  return windows;
}

}  // namespace treadle
