#include "backends/cpu/convolution/passes.h"

#include <numeric>

#include "backends/cpu/convolution/padded_image.h"

namespace treadle::cpu::convolution {

Pass forward_pass(const ConvolutionShape& shape, const Channels& channels, const Shape& strides) {
  const WindowGeometry& windows = shape.windows;
  const Shape tap_strides = dense_strides(windows.kernel);
  Pass pass;
  pass.target_rows.add_axis(windows.batch * count_of(windows.output), shape.groups * shape.outputs);
  pass.source_rows.add_axis(windows.batch, strides[0]);
  for (int axis = 0; axis < windows.rank(); ++axis) {
    const int64_t stride = strides[axis + 1];
    // A stride or a dilation that is never taken may be too large to multiply.
    pass.source_rows.add_axis(windows.output[axis],
                              windows.output[axis] > 1 ? windows.stride[axis] * stride : 0,
                              -windows.padding[axis] * stride);
    pass.source_steps.add_axis(windows.kernel[axis],
                               windows.kernel[axis] > 1 ? windows.dilation[axis] * stride : 0);
    pass.weight_steps.add_axis(windows.kernel[axis], tap_strides[axis]);
  }
  pass.add_channels(channels);
  return pass;
}

Pass transposed_pass(const ConvolutionShape& shape, const Channels& channels, const Shape& strides,
                     const Shape& phases, int64_t phase) {
  const WindowGeometry& windows = shape.windows;
  const Shape tap_strides = dense_strides(windows.kernel);
  const Shape target_strides =
      dense_strides(image_shape(windows.batch, windows.input, shape.groups * shape.inputs));
  Pass pass;
  pass.source_rows.add_axis(windows.batch, strides[0]);
  pass.target_rows.add_axis(windows.batch, target_strides[0]);
  for (int axis = 0; axis < windows.rank(); phase /= phases[axis++]) {
    const int64_t first = phase % phases[axis];
    const int64_t stride = windows.stride[axis];
    const int64_t dilation = windows.dilation[axis];
    const int64_t start = first + windows.padding[axis];
    int64_t tap = 0;
    while (tap < windows.kernel[axis] && (start - tap * dilation) % stride != 0) ++tap;
    const int64_t common = std::gcd(stride, dilation);
    const int64_t taps = divide_up(windows.kernel[axis] - tap, stride / common);
    const int64_t positions = divide_up(windows.input[axis] - first, stride);
    pass.source_rows.add_axis(positions, strides[axis + 1],
                              taps > 0 ? (start - tap * dilation) / stride * strides[axis + 1] : 0);
    pass.target_rows.add_axis(positions, phases[axis] * target_strides[axis + 1],
                              first * target_strides[axis + 1]);
    pass.source_steps.add_axis(taps, taps > 1 ? -dilation / common * strides[axis + 1] : 0);
    pass.weight_steps.add_axis(taps, taps > 1 ? stride / common * tap_strides[axis] : 0,
                               tap * tap_strides[axis]);
  }
  pass.add_channels(channels);
  return pass;
}

}  // namespace treadle::cpu::convolution
