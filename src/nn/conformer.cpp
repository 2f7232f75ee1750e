#include "nn/conformer.h"

#include <cmath>

#include "ops/activate.h"
#include "ops/attention.h"
#include "ops/state_space.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"
#include "treadle/products.h"
#include "treadle/values.h"
#include "treadle/views.h"

namespace treadle {
namespace {

// The first half of the columns, times the sigmoid of the second.
Tensor gated(const Tensor& x) {
  const int64_t width = x.size(1) / 2;
  return contiguous(slice(x, 1, 0, width) * sigmoid(slice(x, 1, width, 2 * width)));
}

Tensor attend_rotated(const ConformerAttention& layer, const Tensor& x, const Step& step,
                      const Tensor& angles) {
  const AttentionShape& shape = layer.plain.shape;
  const int64_t width = x.size(1);
  const Tensor values = (*layer.values)(x);
  const Tensor projected = layer.plain.project(rotate(copy(x), width, angles));
  return attention(slice(projected, 1, 0, width), slice(projected, 1, width, 2 * width), values,
                   step.lengths, shape.head_size, {.scale = shape.scale});
}

// Head by head, since each has a score for every query and distance.
Tensor attend_by_distance(const ConformerAttention& layer, const Tensor& x,
                          const Tensor& sinusoids) {
  const AttentionShape& shape = layer.plain.shape;
  const int64_t frames = x.size(0);
  const Tensor projected = layer.plain.project(x);
  const Tensor distances = layer.distances->project(sinusoids);
  const auto head_of = [&](const Tensor& rows, int64_t head) {
    return slice(rows, 1, head * shape.head_size, (head + 1) * shape.head_size);
  };
  Tensors heads;
  for (int64_t head = 0; head < shape.heads; ++head) {
    const auto scores_for = [&](const Tensor& biases, const Tensor& keys) {
      const Tensor queries = head_of(projected, head) + slice(biases, 0, head, head + 1);
      return contiguous(matmul(queries, matrix_transpose(keys)));
    };
    // Each query's row of distances starts one column earlier than the last one's.
    const Tensor by_distance = scores_for(layer.distances->distance_bias, head_of(distances, head))
                                   .as_strided({frames, frames}, {2 * frames - 2, 1}, frames - 1);
    const Tensor by_content =
        scores_for(layer.distances->content_bias, head_of(projected, shape.heads + head));
    heads.push_back(matmul(softmax((by_content + by_distance) * shape.scale),
                           head_of(projected, 2 * shape.heads + head)));
  }
  return contiguous(concat(heads, 1));
}

}  // namespace

Tensor ConformerAttention::operator()(const Tensor& x, const Step& step, const Tensor& places,
                                      const Tensor& residual) const {
  if (!values && !distances) return plain(x, step, {}, residual);
  return plain.output(
      values ? attend_rotated(*this, x, step, places) : attend_by_distance(*this, x, places),
      {.residual = residual});
}

Tensor distance_sinusoids(int64_t frames, int64_t width) {
  Tensor table = Tensor::empty({2 * frames - 1, width});
  for (int64_t column = 0; column < width; ++column) {
    const double frequency =
        std::pow(1e4, -static_cast<double>(column - column % 2) / static_cast<double>(width));
    for (int64_t row = 0; row < table.size(0); ++row) {
      const double angle = static_cast<double>(frames - 1 - row) * frequency;
      table.data<float>()[row * width + column] =
          static_cast<float>(column % 2 == 0 ? std::sin(angle) : std::cos(angle));
    }
  }
  return table;
}

Tensor ConformerConvolution::operator()(const Tensor& x, const Step& step,
                                        const Tensor& residual) const {
  const Tensor filtered =
      causal_convolution(gated(expand(x)), {.taps = taps}, {.lengths = step.lengths});
  return contract(activate(norm(filtered), activation), {.residual = residual});
}

Tensor ConformerLayer::operator()(Tensor x, const Step& step, const Tensor& places) const {
  x = x + first_feed_forward(first_norm(x)) * 0.5F;
  x = attention(attention_norm(x), step, places, x);
  x = convolution(convolution_norm(x), step, x);
  return final_norm(x + second_feed_forward(second_norm(x)) * 0.5F);
}

int64_t ReductionLayer::frames_after(int64_t frames) const {
  const int64_t spare = frames + stride / 2 * 2 - taps;
  return frames == 0 || spare < 0 ? 0 : spare / stride + 1;
}

Tensor ReductionLayer::operator()(const Tensor& x) const {
  const auto reduce = [&](const Norm& layer_norm, const Linear& filters) {
    return gated(conv1d(layer_norm(x), filters.weight, {.stride = stride, .padding = stride / 2},
                        {.bias = filters.bias}));
  };
  const Tensor residual = reduce(residual_norm, residual_filters);
  const Tensor mixed = attention(reduce(attention_norm, attention_filters),
                                 clip_step(residual.size(0)), {}, residual);
  return feed_forward(feed_forward_norm(mixed), mixed);
}

Step clip_step(int64_t frames) {
  Step step{.layout = {.dtype = DType::float32}};
  step.add_sequence(frames);
  return step;
}

}  // namespace treadle
