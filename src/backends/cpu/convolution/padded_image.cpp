#include "backends/cpu/convolution/padded_image.h"

#include <algorithm>

#include "backends/cpu/for_rows.h"
#include "backends/cpu/vector/gathered_product.h"
#include "core/layout.h"

namespace treadle::cpu::convolution {
namespace {

// A line runs along the last spatial axis.
void copy_lines(const float* image, const Shape& shape, const Shape& padded, const Shape& before,
                float* copy) {
  const int last = before.rank();
  const int64_t channels = shape[last + 1];
  const int64_t length = shape[last] * channels;
  const int64_t padded_length = padded[last] * channels;
  for_rows(count_of(padded) / padded_length, padded_length, [&](int64_t line) {
    float* to = copy + line * padded_length;
    float* const end = to + padded_length;
    int64_t offset = 0;
    int64_t stride = length;
    bool inside = true;
    for (int axis = last - 1; axis > 0; --axis) {
      const int64_t position = line % padded[axis] - before[axis - 1];
      inside &= position >= 0 && position < shape[axis];
      offset += position * stride;
      stride *= shape[axis];
      line /= padded[axis];
    }
    if (inside) {
      to = std::fill_n(to, before[last - 1] * channels, 0.0F);
      to = std::copy_n(image + offset + line * stride, length, to);
    }
    std::fill(to, end, 0.0F);
  });
}

}  // namespace

Shape image_shape(int64_t batch, const Shape& spatial, int64_t channels) {
  Shape shape{batch};
  for (const int64_t size : spatial) shape.push_back(size);
  shape.push_back(channels);
  return shape;
}

PaddedImage::PaddedImage(const float* image, const Shape& shape, const Shape& before,
                         const Shape& after, bool slack)
    : data_(image) {
  Shape padded = shape;
  for (int axis = 0; axis < before.rank(); ++axis) padded[axis + 1] += before[axis] + after[axis];
  const int64_t count = bytes_of(padded, DType::float32) / size_of(DType::float32);
  strides_ = dense_strides(padded);
  if (count == 0 || (padded == shape && !slack)) return;
  memory_ = Tensor::empty({count + max_gathered_width});
  float* copy = memory_.data<float>();
  std::fill_n(copy + count, max_gathered_width, 0.0F);
  copy_lines(image, shape, padded, before, copy);
  data_ = copy;
  for (int axis = 0; axis < before.rank(); ++axis) data_ += before[axis] * strides_[axis + 1];
}

PaddedImage padded_input(const ConvolutionShape& shape, const float* input, bool slack) {
  const WindowGeometry& windows = shape.windows;
  Shape after;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    after.push_back(std::max<int64_t>(windows.overhang(axis), 0));
  }
  return {input, image_shape(windows.batch, windows.input, shape.groups * shape.inputs),
          windows.padding, after, slack};
}

PaddedImage padded_output(const ConvolutionShape& shape, const float* output, bool slack) {
  const WindowGeometry& windows = shape.windows;
  Shape before;
  Shape after;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    const int64_t lowest = (windows.padding[axis] + 1 - windows.span(axis)) / windows.stride[axis];
    const int64_t highest =
        (windows.input[axis] - 1 + windows.padding[axis]) / windows.stride[axis];
    before.push_back(std::max<int64_t>(-lowest, 0));
    after.push_back(std::max<int64_t>(highest + 1 - windows.output[axis], 0));
  }
  return {output, image_shape(windows.batch, windows.output, shape.groups * shape.outputs), before,
          after, slack};
}

}  // namespace treadle::cpu::convolution
