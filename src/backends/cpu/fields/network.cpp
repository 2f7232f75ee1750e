#include "backends/cpu/fields/network.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/isa.h"
#include "core/arithmetic.h"
#include "core/thread_pool.h"

namespace treadle::cpu {
namespace {

using fields::Activation;
using Finish = TileProduct::Finish;

constexpr int64_t line = tile_line;
static_assert(line == panel_columns<float>);

// The weights of a unit that has died decay until their products are subnormal, and many times
// slower. They count as zero well before that.
constexpr float negligible_weight = 1e-20F;

Tensor packed(Packing<float> packing) {
  const int64_t count = packing.depth * round_up(packing.columns, line);
  Tensor panels = Tensor::empty({count});
  packing.panels = panels.data<float>();
  active_isa().general->float32.pack(packing);
  std::transform(packing.panels, packing.panels + count, packing.panels,
                 [](float weight) { return std::abs(weight) < negligible_weight ? 0 : weight; });
  return panels;
}

// `left` times packed panels.
void multiply_packed(const Activations& left, const Tensor& panels, const Activations& output,
                     Finish finish, const float* gates = nullptr) {
  multiply({.rows = left.count,
            .depth = left.width,
            .columns = output.width,
            .left = left.values,
            .left_row_stride = left.stride,
            .left_depth_stride = 1,
            .right = panels.data<float>(),
            .right_line_stride = left.width * line,
            .right_depth_stride = line,
            .output = output.values,
            .output_stride = output.stride,
            .finish = finish,
            .gates = gates});
}

void add_weight_gradients(const Activations& gradients, const Activations& inputs, float* sums) {
  multiply({.rows = gradients.width,
            .depth = inputs.count,
            .columns = inputs.width,
            .left = gradients.values,
            .left_row_stride = 1,
            .left_depth_stride = gradients.stride,
            .right = inputs.values,
            .right_line_stride = line,
            .right_depth_stride = inputs.stride,
            .output = sums,
            .output_stride = round_up(inputs.width, line),
            .finish = Finish::add});
}

Activations with_values(Activations layout, float* values) {
  layout.values = values;
  return layout;
}

Activations columns_of(const fields::Architecture& field, const EncodingTile& tile) {
  return {tile.columns, nullptr, tile.count, field.encoded_width, tile.stride};
}

}  // namespace

// Long rows get an odd number of lines, so that a column spreads over the cache's sets.
int64_t tile_stride(int64_t width) {
  const int64_t lines = divide_up(width, line);
  return (lines > 4 ? lines | 1 : lines) * line;
}

PackedNetwork::PackedNetwork(const fields::Architecture& field, const float* parameters,
                             bool backward)
    : field_(field) {
  for (const fields::Matrix& matrix : field.matrices) {
    const int64_t outputs = &matrix == &field.matrices.back() ? field.output_dims : matrix.rows;
    const int64_t inputs = matrix.columns;
    const float* weights = parameters + matrix.first;
    layers_.push_back({matrix, outputs, packed({inputs, outputs, weights, 1, inputs}),
                       backward || outputs <= narrow_outputs
                           ? packed({outputs, inputs, weights, inputs, 1})
                           : Tensor(),
                       sum_count_});
    sum_count_ += outputs * round_up(inputs, line);
  }
}

void PackedNetwork::merge(const float* sums, int64_t sets, float* gradients) const {
  for (const Layer& layer : layers_) {
    const int64_t columns = layer.matrix.columns;
    parallel_ranges(layer.matrix.rows, line, [&](int64_t begin, int64_t end) {
      float* own = gradients + layer.matrix.first;
      std::fill(own + begin * columns, own + end * columns, 0.0F);
      for (int64_t set = 0; set < sets; ++set) {
        for (int64_t row = begin; row < std::min(end, layer.outputs); ++row) {
          const float* from =
              sums + set * sum_count_ + layer.first_sum + row * round_up(columns, line);
          for (int64_t i = 0; i < columns; ++i) own[row * columns + i] += from[i];
        }
      }
    });
  }
}

NetworkTile::NetworkTile(const PackedNetwork& network, bool backward) : network_(network) {
  const fields::Architecture& field = network.field_;
  int64_t widest = 0;
  for (const auto& layer : network.layers_) widest = std::max(widest, tile_stride(layer.outputs));
  const int64_t layers = std::ssize(network.layers_);
  const bool sloped =
      backward && (needs_slopes(field.activation) || needs_slopes(field.output_activation));
  memory_ = Tensor::empty({backward ? 2 + layers * (sloped ? 2 : 1) : 2, field_tile * widest});
  const auto buffer = [&](int64_t index) {
    return memory_.data<float>() + index * memory_.size(1);
  };
  gradients_[0] = buffer(0);
  gradients_[1] = buffer(1);
  for (int64_t index = 0; index < layers; ++index) {
    const int64_t outputs = network.layers_[index].outputs;
    activations_.push_back({.values = buffer(backward ? 2 + index : index % 2),
                            .slopes = sloped ? buffer(2 + layers + index) : nullptr,
                            .width = outputs,
                            .stride = tile_stride(outputs)});
  }
  // The caller fills only the outputs that count.
  if (backward) std::fill_n(gradients_[0], memory_.size(1), 0.0F);
}

const Activations& NetworkTile::forward(const EncodingTile& tile) {
  const fields::Architecture& field = network_.field_;
  Activations input = columns_of(field, tile);
  for (size_t index = 0; index < activations_.size(); ++index) {
    Activations& output = activations_[index];
    output.count = tile.count;
    const Activation activation =
        index + 1 < activations_.size() ? field.activation : field.output_activation;
    const auto& layer = network_.layers_[index];
    const bool is_relu = activation == Activation::relu;
    if (output.width <= narrow_outputs && !is_relu) {
      multiply_narrow(input, layer.backward.data<float>(), output);
    } else {
      multiply_packed(input, layer.forward, output, is_relu ? Finish::relu : Finish::store);
    }
    activate(activation, output);
    input = output;
  }
  return activations_.back();
}

void NetworkTile::backward(const EncodingTile& tile, float* sums, bool to_columns) {
  const fields::Architecture& field = network_.field_;
  Activations gradient = with_values(activations_.back(), gradients_[0]);
  apply_slopes(field.output_activation, activations_.back(), gradient.values);
  for (int64_t index = std::ssize(activations_) - 1; index >= 0; --index) {
    const auto& layer = network_.layers_[index];
    const Activations input = index > 0 ? activations_[index - 1] : columns_of(field, tile);
    if (sums != nullptr) add_weight_gradients(gradient, input, sums + layer.first_sum);
    if (index == 0 && !to_columns) return;
    float* spare = gradients_[gradient.values == gradients_[0] ? 1 : 0];
    const Activations next = with_values(input, index > 0 ? spare : tile.gradients);
    const Activation activation = index > 0 ? field.activation : Activation::none;
    const bool fuses = activation == Activation::relu;
    multiply_packed(gradient, layer.backward, next, fuses ? Finish::gate : Finish::store,
                    input.values);
    if (!fuses) apply_slopes(activation, input, next.values);
    gradient = next;
  }
}

}  // namespace treadle::cpu
