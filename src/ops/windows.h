#pragma once

// What convolution and pooling share: their geometry, their layout, and their decomposition.

#include <cstdint>
#include <string_view>

#include "backends/window_geometry.h"
#include "core/layout.h"
#include "treadle/functional.h"

namespace treadle {

// Two axes go to the batch and the channels, and a decomposition needs one more.
inline constexpr int max_spatial_axes = Shape::max_rank - 3;
// Of a spatial axis, a kernel, a stride and so on, so that no arithmetic on them overflows.
inline constexpr int64_t max_window_number = int64_t{1} << 30;

// A number from `least` on for each of `rank` axes.
Shape for_each_axis(std::string_view op, std::string_view option, const nn::PerAxis& numbers,
                    int rank, int64_t least);
// The sizes after the first two, of an input or a weight.
Shape spatial_sizes(std::string_view op, std::string_view role, const Tensor& x);
// Fills in `output`: the windows that fit, with `end_padding` more after each axis.
void count_windows(std::string_view op, WindowGeometry& windows, const Shape& end_padding,
                   bool ceil_mode = false);

// Float32 [batch, channels, spatial...], with the channels innermost.
TensorType channels_last_type(int64_t batch, int64_t channels, const Shape& spatial);
// `x` itself if it is dense in that order, else such a copy.
Tensor channels_last(const Tensor& x);
// A vector with a number for each channel, shaped to broadcast to a tensor of that rank.
Tensor along_channels(const Tensor& vector, int rank);
// All but the channels'.
Axes other_axes(int rank);

// Spatial axis `axis` of `x` then counts the windows, and a new last axis runs through each.
Tensor windows_along(const Tensor& x, const WindowGeometry& windows, int axis, double filler);

}  // namespace treadle
