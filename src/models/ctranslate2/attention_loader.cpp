#include "models/ctranslate2/attention_loader.h"

#include <fmt/core.h>

#include <algorithm>

#include "formats/elements.h"
#include "models/config.h"
#include "models/ctranslate2/rotary_settings.h"
#include "models/ctranslate2/sizes.h"
#include "models/ctranslate2/stored_matrix.h"
#include "models/positions.h"

namespace treadle::ctranslate2 {
namespace {

std::string self_scope(const std::string& stack, int64_t layer) {
  return layer_scope(stack, layer) + "/self_attention";
}

}  // namespace

AttentionLoader::AttentionLoader(WeightReader& reader, std::string stack, int64_t width)
    : reader_(reader),
      stack_(std::move(stack)),
      width_(width),
      heads_(count_heads(reader.file(), stack_)),
      sensitive_(reader.stored().spec.encoder_layers > 0 &&
                 reader.stored().spec.decoder_layers > 0) {
  reader_.pass_over(stack_ + "/num_heads");
  // Each layer says the same for itself.
  reader_.pass_over(stack_ + "/multi_query_attention");
  reader_.pass_over(stack_ + "/sliding_window");
}

AttentionShape AttentionLoader::read_shape(const std::string& scope, bool with_keys) {
  const ModelFile& file = reader_.file();
  const int64_t stated = reader_.integer(scope + "/num_heads_kv").value_or(heads_);
  const int64_t key_heads = reader_.flag(scope + "/multi_query", false) ? 1 : stated;
  if (key_heads < 1 || heads_ % key_heads != 0) {
    file.reject(scope + "/num_heads_kv", fmt::format("must divide the {} heads", heads_));
  }
  // The weights give the heads' size. Files state it only for some models, and not for T5.
  const std::string first = scope + "/linear_0/weight";
  const int64_t outputs = matrix_shape(reader_.stored(), first)[0];
  const int64_t projected = heads_ + (with_keys ? 2 * key_heads : 0);
  const int64_t size = outputs / projected;
  const std::optional<int64_t> stated_size = reader_.integer(scope + "/head_dim");
  if (size * projected != outputs || stated_size.value_or(size) != size) {
    file.reject(first, fmt::format("has {} rows, which aren't {} heads of {} size", outputs,
                                   projected, stated_size ? "the stated" : "one"));
  }
  const int64_t scaled_size = stated_size.value_or(std::max<int64_t>(width_ / heads_, 1));
  const float usual_scale = inverse_root(scaled_size);
  return {heads_, key_heads, size, reader_.number(scope + "/queries_scale").value_or(usual_scale),
          std::max(reader_.number(scope + "/attn_logit_softcapping").value_or(0), 0.0F)};
}

// An encoder's window has two sides, which T5Gemma and T5Gemma2 count differently.
AttentionWindow AttentionLoader::read_window(const std::string& scope) {
  reader_.pass_over(scope + "/absolute_window");  // says only how the cache is kept
  const int64_t size = reader_.integer(scope + "/sliding_window").value_or(0);
  if (size <= 0) return {};
  if (stack_ == "decoder") return {.before = size - 1};
  const bool halved = reader_.file().has(self_scope("decoder", 0) + "/memory_kv/weight");
  if (halved) return {.before = (size + 1) / 2 - 1, .after = size / 2};
  return {.before = size, .after = size};
}

std::optional<RelativeTables> AttentionLoader::read_relative_tables(const std::string& scope,
                                                                    int64_t head_size) {
  const std::string keys = scope + "/relative_position_keys";
  const std::string values = scope + "/relative_position_values";
  if (!reader_.file().has(keys)) return std::nullopt;
  const int64_t distances = matrix_shape(reader_.stored(), keys)[0];
  if (distances % 2 == 0 || distances > 2 * max_bucket_reach + 1) {
    reader_.file().reject(
        keys, fmt::format("must have an odd number of rows, up to {}", 2 * max_bucket_reach + 1));
  }
  RelativeTables tables{.keys = reader_.floats(keys, {distances, head_size}),
                        .before = distances / 2};
  if (reader_.file().has(values)) tables.values = reader_.floats(values, {distances, head_size});
  return tables;
}

int64_t AttentionLoader::choose_rotary(const std::string& scope, SelfAttention& attention) {
  const std::string name = scope + "/rotary_dim";
  const auto rotary = read_rotary(reader_, scope, attention.shape.head_size);
  if (attention.layer > 0 && rotary.has_value() == rotaries_.empty()) {
    reader_.refuse(name, "differs from the first layer's: all layers must rotate, or none");
  }
  if (!rotary) return 0;
  attention.rotary = std::ranges::find(rotaries_, rotary->settings) - rotaries_.begin();
  if (attention.rotary == Placement::max_rotaries) {
    reader_.refuse(
        name, fmt::format("makes more than {} kinds of rotary embedding", Placement::max_rotaries));
  }
  if (attention.rotary == rotaries_.size()) rotaries_.push_back(rotary->settings);
  if (!rotary->pairs_neighbours) return 0;
  if (attention.relative || attention.reads_memory) {
    reader_.refuse(scope + "/rotary_interleave", "can't go with relative keys or a memory's");
  }
  return rotary->settings.size;
}

SelfAttention AttentionLoader::self_attention(int64_t layer) {
  const std::string scope = self_scope(stack_, layer);
  const AttentionShape shape = read_shape(scope, /*with_keys=*/true);
  const int64_t size = shape.head_size;
  SelfAttention attention{
      .shape = shape,
      .layer = layer,
      .window = read_window(scope),
      .reads_memory = stack_ == "decoder" && reader_.file().has(scope + "/memory_kv/weight"),
      .relative = read_relative_tables(scope, size)};
  const int64_t turned = choose_rotary(scope, attention);
  const auto order = [&](int64_t heads) {
    return turned > 0 ? rotary_pair_order(heads, size, turned) : std::vector<int32_t>();
  };
  const WeightReader::Stacked projection{.scopes = {scope + "/linear_0"},
                                         .outputs = shape.query_width() + 2 * shape.key_width(),
                                         .order = order(shape.heads + shape.key_heads)};
  attention.project = reader_.linear(projection, width_, /*sensitive=*/true);
  attention.output = reader_.linear(scope + "/linear_1", width_, shape.query_width(), sensitive_);
  const HeadNorms norms{reader_.norm_if_present(scope + "/q_norm", size, order(1)),
                        reader_.norm_if_present(scope + "/k_norm", size, order(1)),
                        reader_.norm_if_present(scope + "/v_norm", size)};
  if (norms.queries || norms.keys || norms.values) attention.norms = norms;
  return attention;
}

CrossAttention AttentionLoader::cross_attention(const SelfAttention& own) {
  const int64_t memory_width = stack_width(reader_.stored(), "encoder");
  const auto key_value = [&](const std::string& scope) {
    return reader_.linear(scope, 2 * own.shape.key_width(), memory_width, sensitive_);
  };
  if (own.reads_memory) {
    reader_.pass_over(self_scope(stack_, own.layer) + "/merged_encoder_attention");
    return {.key_value = key_value(self_scope(stack_, own.layer) + "/memory_kv"),
            .shape = own.shape,
            .layer = own.layer,
            .key_norm = own.norms ? own.norms->keys : std::nullopt};
  }
  const std::string scope = layer_scope(stack_, own.layer) + "/attention";
  const AttentionShape shape = read_shape(scope, /*with_keys=*/false);
  if (shape.key_heads != own.shape.key_heads || shape.head_size != own.shape.head_size) {
    reader_.refuse(scope, "has keys of another shape than the layer's self-attention");
  }
  reader_.pass_over(scope + "/sliding_window");  // no window applies to the memory
  return {.query = reader_.linear(scope + "/linear_0", shape.query_width(), width_, sensitive_),
          .key_value = key_value(scope + "/linear_1"),
          .output = reader_.linear(scope + "/linear_2", width_, shape.query_width(), sensitive_),
          .shape = shape,
          .layer = own.layer,
          .key_norm = reader_.norm_if_present(scope + "/k_norm", shape.head_size)};
}

// Each layer holds a copy of the first one's.
Tensor AttentionLoader::read_relative_bias(int64_t layers) {
  const ModelFile& file = reader_.file();
  const auto name = [&](int64_t layer, const char* part) {
    return self_scope(stack_, layer) + "/relative_attention_" + part;
  };
  if (!file.has(name(0, "bias"))) return {};
  const int64_t buckets = matrix_shape(reader_.stored(), name(0, "bias"))[0];
  const int64_t reach = file.integer(name(0, "max_distance")).value_or(0);
  if (buckets < 4 || reach <= buckets / 2 || reach > most_bucket_reach(heads_)) {
    file.reject(name(0, "max_distance"), fmt::format("is {}, which doesn't suit {} buckets of {} "
                                                     "heads",
                                                     reach, buckets, heads_));
  }
  for (int64_t layer = 0; layer < layers; ++layer) {
    reader_.pass_over(name(layer, "bias"));
    if (bytes_of(file.at(name(layer, "bias"))) != bytes_of(file.at(name(0, "bias"))) ||
        reader_.integer(name(layer, "max_distance")) != reach) {
      reader_.refuse(name(layer, "bias"), "differs from the first layer's");
    }
  }
  const Tensor table = reader_.host_floats(name(0, "bias"), {buckets, heads_});
  return reader_.place(spread_buckets(table, reach, /*two_sided=*/stack_ == "encoder"));
}

void AttentionLoader::finish(Transformer& stack) {
  for (const RotarySettings& settings : rotaries_) {
    stack.rotaries.push_back(make_rotary(settings, reader_.device(), reader_.file().origin));
  }
  stack.relative_bias = read_relative_bias(std::ssize(stack.layers));
  if (stack_ != "decoder") return;
  // Where positions are counted from changes a row's scores all alike.
  reader_.pass_over("decoder/alibi_use_positive_positions");
  const bool scaled = reader_.flag("decoder/scale_alibi", false);
  if (!reader_.flag("decoder/alibi", false)) return;
  const float scale = scaled ? stack.layers.front().self_attention.shape.scale : 1;
  stack.slopes = reader_.place(alibi_slopes(heads_, scale));
}

}  // namespace treadle::ctranslate2
