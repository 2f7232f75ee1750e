#include "models/transformer.h"

#include <algorithm>

#include "ops/rows.h"
#include "treadle/elementwise.h"
#include "treadle/views.h"

namespace treadle {
namespace {

Tensor without_first_positions(const Tensor& x, const Step& step) {
  if (std::ranges::count(step.positions, 0) == 0) return x;
  const Tensor rows = Tensor::empty({step.rows()}, DType::int32);
  for (int32_t row = 0; row < step.rows(); ++row) {
    rows.data<int32_t>()[row] = step.positions[row] == 0 ? -1 : row;
  }
  return take_rows(x, rows);
}

Tensor token_type_rows(const Tensor& table, const Step& step) {
  if (step.token_types.empty()) return slice(table, 0, 0, 1);
  return take_rows(table, Tensor::of(step.token_types, {step.rows()}));
}

}  // namespace

Tensor Transformer::operator()(const Step& step) const {
  return (*this)(embed(Tensor::of(step.tokens, {step.rows()})), step);
}

Tensor Transformer::embed(const Tensor& ids) const {
  return embedding(token_table, ids, token_scale);
}

Tensor Transformer::operator()(Tensor x, const Step& step) const {
  const Tensor positions = Tensor::of(step.positions, {step.rows()});
  if (zero_first_embedding) x = without_first_positions(x, step);
  if (project_in) x = (*project_in)(x);
  if (token_type_table.defined()) x = add(x, token_type_rows(token_type_table, step));
  if (position_table.defined()) x = add(x, take_rows(position_table, positions));
  if (embedding_norm) x = (*embedding_norm)(x);

  Placement placement{.relative_bias = relative_bias, .slopes = slopes};
  for (size_t index = 0; index < rotaries.size(); ++index) {
    placement.rotary_angles.at(index) = rotaries[index].angles(positions, step);
  }
  const Tensor embeddings = layer_embeddings ? (*layer_embeddings)(x, step) : Tensor();
  for (int64_t index = 0; index < std::ssize(layers); ++index) {
    x = layers[index](std::move(x), step, placement);
    if (layer_embeddings) x = layer_embeddings->feeds[index](x, select(embeddings, 1, index));
    if (layers[index].output_scale != 1) x = x * layers[index].output_scale;
  }
  for (const MambaLayer& layer : mamba_layers) x = layer(x, step);

  if (final_norm) x = (*final_norm)(x);
  if (project_out) x = (*project_out)(x);
  return output_scale == 1 ? x : x * output_scale;
}

}  // namespace treadle
