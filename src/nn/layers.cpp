#include "nn/layers.h"

#include <algorithm>

#include "core/errors.h"
#include "ops/attention.h"
#include "ops/ranks.h"
#include "ops/rows.h"
#include "treadle/elementwise.h"
#include "treadle/functional.h"
#include "treadle/manipulation.h"
#include "treadle/values.h"

namespace treadle {
namespace {

// Layers of different shapes lie in the same pages, each under a layout of its own.
KvView view_of(const KvLayout& layout, const AttentionShape& shape, int64_t layer,
               std::span<const KvSpan> spans) {
  return {{std::max(layout.layers, layer + 1), shape.key_heads, shape.head_size, layout.dtype},
          layer,
          spans};
}

Tensor normed(const Tensor& heads, const std::optional<Norm>& norm, const AttentionShape& shape) {
  return norm ? norm->by_parts(heads, shape.head_size) : heads;
}

struct Heads {
  Tensor queries;
  Tensor keys;
  Tensor values;
};

Heads heads_of(const SelfAttention& layer, const Tensor& x, const Tensor& angles) {
  const AttentionShape& shape = layer.shape;
  const auto turned = [&](const Tensor& rows, int64_t columns) {
    return angles.defined() ? rotate(rows, columns, angles, shape.head_size) : rows;
  };
  Tensor projected = layer.project(x);
  if (layer.limit > 0) projected = clip(projected, -layer.limit, layer.limit);
  const int64_t queries_end = shape.query_width();
  const int64_t keys_end = queries_end + (layer.borrows_keys ? 0 : shape.key_width());
  if (!layer.norms) projected = turned(projected, keys_end);
  Heads heads{slice(projected, 1, 0, queries_end), slice(projected, 1, queries_end, keys_end),
              slice(projected, 1, keys_end, projected.size(1))};
  if (!layer.norms) return heads;
  heads.queries = turned(normed(heads.queries, layer.norms->queries, shape), queries_end);
  if (layer.borrows_keys) return heads;
  heads.keys = turned(normed(heads.keys, layer.norms->keys, shape), shape.key_width());
  heads.values = normed(heads.values, layer.norms->values, shape);
  return heads;
}

// The heads of one layer whose scores the step asks for, and where those go.
struct ProbedHeads {
  std::vector<int32_t> heads;
  Tensor scores;
};

ProbedHeads probed_heads(const Step& step, int64_t layer) {
  ProbedHeads probed;
  if (step.probe == nullptr) return probed;
  // The probe's heads are sorted by layer, so this layer's scores lie together.
  int64_t first = 0;
  for (const HeadIndex index : step.probe->heads) {
    first += index.layer < layer ? 1 : 0;
    if (index.layer == layer) probed.heads.push_back(index.head);
  }
  const int64_t count = std::ssize(probed.heads);
  const Tensor& all = step.probe->scores;
  probed.scores = reshape(slice(all, 0, first, first + count), {count * step.rows(), all.size(2)});
  return probed;
}

}  // namespace

Tensor LowRankUpdate::operator()(const Tensor& x) const {
  const Tensor kept = dropout ? nn::dropout(x, dropout->probability, dropout->training) : x;
  return nn::linear(nn::linear(kept, down) * scale, order.defined() ? take_rows(up, order) : up);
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

Tensor Linear::summed(const Tensor& x, const Tensor& residual) const {
  const Tensor& added = summed_over->rank() == 0 ? residual : absent;
  return summed_over->sum(linear(x, weight, {bias, Activation::none, added}));
}

Tensor OutputLayer::operator()(const Tensor& x) const {
  Tensor logits = Linear::operator()(x);
  if (cap > 0) logits = tanh(logits / cap) * cap;
  return logits;
}

Tensor Norm::by_parts(const Tensor& x, int64_t size) const {
  return reshape((*this)(reshape(x, {x.element_count() / size, size})), x.shape());
}

Tensor FeedForward::operator()(const Tensor& x, const Tensor& residual) const {
  if (other_activation == nullptr) {
    return contract(expand(x, {.activation = activation}), {.residual = residual});
  }
  const Tensor sums = expand(x);
  const int64_t inner = contract.weight.inputs;
  Tensor hidden = other_activation(slice(sums, 1, 0, inner));
  if (sums.size(1) > inner) hidden = hidden * slice(sums, 1, inner, sums.size(1));
  return contract(contiguous(hidden), {.residual = residual});
}

Tensor SelfAttention::operator()(const Tensor& x, const Step& step, const Placement& placement,
                                 const Tensor& residual) const {
  const auto [queries, keys, values] = heads_of(*this, x, placement.rotary_angles[rotary]);
  const ProbedHeads probed = reads_memory ? probed_heads(step, layer) : ProbedHeads();
  const AttentionOptions options{.scale = shape.scale,
                                 .causal = step.causal || !step.history.empty(),
                                 .relative_bias = placement.relative_bias,
                                 .window = window,
                                 .score_cap = shape.score_cap,
                                 .slopes = placement.slopes,
                                 .relative_keys = relative ? relative->keys : absent,
                                 .relative_values = relative ? relative->values : absent,
                                 .relative_before = relative ? relative->before : 0,
                                 .scored_heads = probed.heads,
                                 .scores = probed.scores};
  const Linear::Options joined{.residual = residual};
  if (step.history.empty()) {
    if (borrows_keys) fail<UnsupportedError>("layers that share keys and values can't be trained");
    return output(
        attention(queries, keys, values, step.lengths, shape.head_size, options, step.layout.dtype),
        joined);
  }
  const KvView cache = view_of(step.layout, shape, layer, step.history);
  if (!borrows_keys) store_keys_values(keys, values, cache);
  if (!reads_memory) return output(attention(queries, cache, options), joined);
  const KvView memory = view_of(step.layout, shape, layer, step.memory);
  return output(merged_attention(queries, cache, memory, options), joined);
}

void CrossAttention::remember(const Tensor& states, const KvLayout& layout,
                              std::span<const KvSpan> spans) const {
  const Tensor projected = key_value(states);
  const int64_t width = shape.key_width();
  store_keys_values(normed(slice(projected, 1, 0, width), key_norm, shape),
                    slice(projected, 1, width, 2 * width), view_of(layout, shape, layer, spans));
}

Tensor CrossAttention::operator()(const Tensor& x, const Step& step, const Tensor& residual) const {
  const ProbedHeads probed = probed_heads(step, layer);
  const AttentionOptions options{.scale = shape.scale,
                                 .score_cap = shape.score_cap,
                                 .scored_heads = probed.heads,
                                 .scores = probed.scores};
  return output(attention(query(x), view_of(step.layout, shape, layer, step.memory), options),
                {.residual = residual});
}

Tensor TransformerLayer::operator()(Tensor x, const Step& step, const Placement& placement) const {
  const bool crosses = cross_attention && !self_attention.reads_memory;
  if (block == Block::pre_norm) {
    x = self_attention(attention_norm(x), step, placement, x);
    if (crosses) x = (*cross_attention)(cross_attention_norm(x), step, x);
    return feed_forward(feed_forward_norm(x), x);
  }
  if (block == Block::post_norm) {
    x = attention_norm(self_attention(x, step, placement, x));
    if (crosses) x = cross_attention_norm((*cross_attention)(x, step, x));
    return feed_forward_norm(feed_forward(x, x));
  }
  if (block == Block::sandwich) {
    const OutputNorms& after = output_norms;
    x = x + after.attention(self_attention(attention_norm(x), step, placement));
    if (crosses) x = x + after.cross_attention((*cross_attention)(cross_attention_norm(x), step));
    return x + after.feed_forward(feed_forward(feed_forward_norm(x)));
  }
  const Tensor input = attention_norm(x);
  return feed_forward(block == Block::parallel ? feed_forward_norm(x) : input,
                      self_attention(input, step, placement, x));
}

}  // namespace treadle
