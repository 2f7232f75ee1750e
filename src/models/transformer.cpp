#include "models/transformer.h"

#include "ops/attention.h"
#include "ops/rows.h"
#include "treadle/elementwise.h"

namespace treadle {

Tensor Transformer::operator()(const Step& step) const {
  return (*this)(embed(Tensor::of(step.tokens, {step.rows()})), step);
}

Tensor Transformer::embed(const Tensor& ids) const {
  return embedding(token_table, ids, token_scale);
}

Tensor Transformer::operator()(Tensor x, const Step& step) const {
  const Tensor positions = Tensor::of(step.positions, {step.rows()});
  if (segment_row.defined()) x = add(x, segment_row);
  if (position_table.defined()) x = add(x, take_rows(position_table, positions));
  if (embedding_norm) x = (*embedding_norm)(x);

  Placement placement{.relative_bias = relative_bias};
  if (rotary_frequencies.defined()) {
    placement.rotary_angles = rotary_angles(positions, rotary_frequencies);
  }
  for (const TransformerLayer& layer : layers) x = layer(std::move(x), step, placement);
  for (const MambaLayer& layer : mamba_layers) x = layer(x, step);
  return final_norm ? (*final_norm)(x) : x;
}

}  // namespace treadle
