#include "nn/layers.h"

#include "ops/attention.h"
#include "treadle/functional.h"
#include "treadle/manipulation.h"
#include "treadle/values.h"

namespace treadle {

Tensor LowRankUpdate::operator()(const Tensor& x) const {
  const Tensor kept = dropout ? nn::dropout(x, dropout->probability, dropout->training) : x;
  return nn::linear(nn::linear(kept, down) * scale, up);
}

Tensor Linear::update(const Tensor& x) const {
  Tensors pieces;
  int64_t end = 0;
  const auto fill_up_to = [&](int64_t column) {
    if (column > end) pieces.push_back(zeros({x.size(0), column - end}, x.dtype(), x.device()));
  };
  for (const LowRankUpdate& part : updates) {
    fill_up_to(part.first_output);
    end = part.first_output + pieces.emplace_back(part(x)).size(1);
  }
  fill_up_to(weight.outputs * (weight.gated ? 2 : 1));
  return contiguous(pieces.size() == 1 ? pieces[0] : concat(pieces, 1));
}

Tensor SelfAttention::operator()(const Tensor& x, const Step& step, const Placement& placement,
                                 const Tensor& residual) const {
  Tensor projected = project(x);
  const int64_t queries_end = shape.heads * shape.head_size;
  const int64_t keys_end = queries_end + shape.key_heads * shape.head_size;
  if (placement.rotary_angles.defined()) {
    projected = rotate(projected, keys_end, placement.rotary_angles);
  }
  const Tensor queries = slice(projected, 1, 0, queries_end);
  const Tensor keys = slice(projected, 1, queries_end, keys_end);
  const Tensor values = slice(projected, 1, keys_end, projected.size(1));
  const AttentionOptions options{.scale = shape.scale,
                                 .causal = step.causal || !step.history.empty(),
                                 .relative_bias = placement.relative_bias};
  if (step.history.empty()) {
    return output(
        attention(queries, keys, values, step.lengths, shape.head_size, options, step.layout.dtype),
        {.residual = residual});
  }
  const KvView cache{step.layout, layer, step.history};
  store_keys_values(keys, values, cache);
  return output(attention(queries, cache, options), {.residual = residual});
}

void CrossAttention::remember(const Tensor& states, const KvLayout& layout,
                              std::span<const KvSpan> spans) const {
  const Tensor projected = key_value(states);
  const int64_t width = projected.size(1) / 2;
  store_keys_values(slice(projected, 1, 0, width), slice(projected, 1, width, 2 * width),
                    {layout, layer, spans});
}

Tensor CrossAttention::operator()(const Tensor& x, const Step& step, const Tensor& residual) const {
  const auto attend = [&](const AttentionOptions& options) {
    return output(attention(query(x), {step.layout, layer, step.memory}, options),
                  {.residual = residual});
  };
  if (step.probe == nullptr) return attend({.scale = shape.scale});
  // The probe's heads are sorted by layer, so this layer's scores lie together.
  std::vector<int32_t> heads;
  int64_t first = 0;
  for (const HeadIndex index : step.probe->heads) {
    first += index.layer < layer ? 1 : 0;
    if (index.layer == layer) heads.push_back(index.head);
  }
  const int64_t count = std::ssize(heads);
  const Tensor& all = step.probe->scores;
  const Tensor scores =
      reshape(slice(all, 0, first, first + count), {count * step.rows(), all.size(2)});
  return attend({.scale = shape.scale, .scored_heads = heads, .scores = scores});
}

Tensor TransformerLayer::operator()(Tensor x, const Step& step, const Placement& placement) const {
  if (norm_first) {
    x = self_attention(attention_norm(x), step, placement, x);
    if (cross_attention) x = (*cross_attention)(cross_attention_norm(x), step, x);
    return feed_forward(feed_forward_norm(x), x);
  }
  x = attention_norm(self_attention(x, step, placement, x));
  if (cross_attention) x = cross_attention_norm((*cross_attention)(x, step, x));
  return feed_forward_norm(feed_forward(x, x));
}

}  // namespace treadle
