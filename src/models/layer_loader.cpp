#include "models/layer_loader.h"

#include <fmt/core.h>

#include "models/positions.h"

namespace treadle {
namespace {

using Parts = std::vector<Weights::Part>;

// Where a fused module stores each query, then each key, then each value.
std::vector<int32_t> unfused_order(const AttentionShape& shape, FusedLayout layout) {
  const int64_t queries = shape.query_width() / layout.blocks;
  const int64_t keys = shape.key_width() / layout.blocks;
  std::vector<int32_t> order;
  const auto gather = [&](int64_t offset, int64_t count) {
    for (int64_t block = 0; block < layout.blocks; ++block) {
      for (int64_t index = 0; index < count; ++index) {
        order.push_back(static_cast<int32_t>(block * (queries + 2 * keys) + offset + index));
      }
    }
  };
  gather(0, queries);
  gather(queries + (layout.values_before_keys ? keys : 0), keys);
  gather(queries + (layout.values_before_keys ? 0 : keys), keys);
  return order;
}

// Keeps these ranges of the layer's outputs.
void keep_only(const std::vector<Range>& ranges, Weights::Part& part) {
  std::vector<int32_t> order;
  for (const auto [first, count] : ranges) {
    for (int64_t output = first; output < first + count; ++output) {
      order.push_back(part.order.empty() ? static_cast<int32_t>(output) : part.order[output]);
    }
  }
  if (std::ssize(order) < part.outputs) part.order = std::move(order);
}

class LayerLoader {
 public:
  LayerLoader(const Weights& weights, const LayerNames& names, const LayerConfig& config,
              int64_t index)
      : weights_(weights),
        names_(names),
        config_(config),
        shape_(config.attention),
        share_(share_of_heads(shape_, weights.ranks())),
        index_(index) {}

  TransformerLayer load() const {
    TransformerLayer layer{.attention_norm = norm(names_.self_attention.norm),
                           .self_attention = self_attention(names_.self_attention),
                           .cross_attention_norm = norm(names_.cross_attention.norm),
                           .feed_forward_norm = norm(names_.feed_forward.norm),
                           .feed_forward = feed_forward(names_.feed_forward),
                           .block = config_.block,
                           .output_norms = {norm(names_.self_attention.output_norm),
                                            norm(names_.cross_attention.output_norm),
                                            norm(names_.feed_forward.output_norm)}};
    if (config_.reads_memory) {
      layer.cross_attention = memory_projection(names_.self_attention);
    } else if (!names_.cross_attention.query.empty()) {
      layer.cross_attention = cross_attention(names_.cross_attention);
    }
    return layer;
  }

 private:
  std::vector<int32_t> pair_order(int64_t heads) const {
    if (config_.neighbours_turned == 0) return {};
    return rotary_pair_order(heads, shape_.head_size, config_.neighbours_turned);
  }

  Weights::Part fused_part(const std::string& module) const {
    Weights::Part part{module, shape_.query_width() + 2 * shape_.key_width()};
    const std::vector<int32_t> pairs = pair_order(shape_.heads + shape_.key_heads);
    if (config_.fused.blocks == 1 && !config_.fused.values_before_keys && pairs.empty()) {
      return part;
    }
    const std::vector<int32_t> unfused = part.order = unfused_order(shape_, config_.fused);
    for (size_t index = 0; index < pairs.size(); ++index) part.order[index] = unfused[pairs[index]];
    return part;
  }

  Parts projected_parts(const LayerNames::Attention& names) const {
    const Range queries = share_.queries.scaled(shape_.head_size);
    const auto keys = [&](int64_t offset) { return share_.keys.scaled(shape_.head_size, offset); };
    if (names.key.empty()) {
      Weights::Part part = fused_part(names.query);
      keep_only(
          {queries, keys(shape_.query_width()), keys(shape_.query_width() + shape_.key_width())},
          part);
      return {part};
    }
    Parts parts{
        {.module = names.query, .outputs = shape_.query_width(), .order = pair_order(shape_.heads)},
        {.module = names.key, .outputs = shape_.key_width(), .order = pair_order(shape_.key_heads)},
        {.module = names.value, .outputs = shape_.key_width()}};
    for (Weights::Part& part : parts) keep_only({&part == parts.data() ? queries : keys(0)}, part);
    if (config_.borrows_keys) parts.resize(1);
    return parts;
  }

  SelfAttention self_attention(const LayerNames::Attention& names) const {
    // In int4, this one matrix would cause half of SmolLM2's divergence from float32.
    SelfAttention layer{
        .project = linear(projected_parts(names), config_.width, {.sensitive = true}),
        .output = linear({{names.output, config_.width}}, shape_.query_width(),
                         {.sensitive = config_.sensitive_attention,
                          .own_inputs = if_shared(share_.queries.scaled(shape_.head_size))}),
        .shape = shape_,
        .layer = index_,
        .borrows_keys = config_.borrows_keys,
        .reads_memory = config_.reads_memory,
        .first_head = share_.queries.first};
    layer.shape.heads = share_.queries.count;
    layer.shape.key_heads = share_.keys.count;
    if (!names.query_norm.empty()) {
      layer.norms = {head_norm(names.query_norm),
                     config_.borrows_keys ? std::nullopt : head_norm(names.key_norm)};
    }
    return layer;
  }

  CrossAttention memory_projection(const LayerNames::Attention& names) const {
    const int64_t width = shape_.key_width();
    return {.key_value = projection({{names.key, width}, {names.value, width}},
                                    config_.memory_width.value_or(config_.width)),
            .shape = shape_,
            .layer = index_,
            .key_norm = head_norm(names.key_norm)};
  }

  CrossAttention cross_attention(const LayerNames::Attention& names) const {
    CrossAttention layer = memory_projection(names);
    layer.query = projection({{names.query, shape_.query_width()}}, config_.width);
    layer.output = projection({{names.output, config_.width}}, shape_.query_width());
    return layer;
  }

  FeedForward feed_forward(const LayerNames::FeedForward& names) const {
    const bool gated = !names.gate.empty();
    const bool fused = names.gate == names.expand;
    Parts parts{{names.expand, config_.inner_width * (fused ? 2 : 1)}};
    if (gated && !fused) parts.insert(parts.begin(), {names.gate, config_.inner_width});
    const Range units = share_of_units(config_.inner_width, weights_.ranks());
    for (Weights::Part& part : parts) {
      keep_only(
          fused ? std::vector{units, units.scaled(1, config_.inner_width)} : std::vector{units},
          part);
    }
    return {.expand = linear(parts, config_.width, {.gated = gated}),
            .contract = linear({{names.contract, config_.width}}, config_.inner_width,
                               {.own_inputs = if_shared(units)}),
            .activation = config_.activation};
  }

  std::optional<Range> if_shared(Range inputs) const {
    return weights_.ranks() != nullptr ? std::optional(inputs) : std::nullopt;
  }

  Linear projection(Parts parts, int64_t inputs) const {
    return linear(std::move(parts), inputs, {.sensitive = config_.sensitive_attention});
  }

  Linear linear(Parts parts, int64_t inputs, Weights::Stored how) const {
    how.transposed = names_.transposed;
    for (Weights::Part& part : parts) {
      part.needs_bias = config_.needs_biases && part.module != names_.self_attention.key &&
                        part.module != names_.cross_attention.key;
      part.module = full_name(part.module);
    }
    return weights_.linear(parts, inputs, how);
  }

  Norm norm(const std::string& module) const {
    return module.empty() ? Norm() : load_norm(weights_, full_name(module), config_);
  }

  std::optional<Norm> head_norm(const std::string& module) const {
    if (module.empty()) return std::nullopt;
    return weights_.norm(full_name(module), shape_.head_size, config_.norm, config_.epsilon,
                         config_.norm_weights);
  }

  std::string full_name(const std::string& module) const {
    return fmt::format("{}.{}.{}", names_.prefix, index_, module);
  }

  const Weights& weights_;
  const LayerNames& names_;
  const LayerConfig& config_;
  const AttentionShape& shape_;
  HeadShare share_;
  int64_t index_;
};

}  // namespace

TransformerLayer load_layer(const Weights& weights, const LayerNames& names,
                            const LayerConfig& config, int64_t index) {
  return LayerLoader(weights, names, config, index).load();
}

std::vector<TransformerLayer> load_layers(const Weights& weights, const LayerNames& names,
                                          const LayerConfig& config) {
  std::vector<TransformerLayer> layers;
  for (int64_t index = 0; index < config.count; ++index) {
    layers.push_back(load_layer(weights, names, config, index));
  }
  return layers;
}

Norm load_norm(const Weights& weights, const std::string& module, const LayerConfig& config) {
  return weights.norm(module, config.width, config.norm, config.epsilon, config.norm_weights);
}

}  // namespace treadle
