#include "models/ctranslate2/stack_loader.h"

#include <fmt/core.h>

#include <array>

#include "models/ctranslate2/attention_loader.h"
#include "models/ctranslate2/sizes.h"
#include "models/ctranslate2/stored_matrix.h"
#include "treadle/elementwise.h"

namespace treadle::ctranslate2 {
namespace {

Tensor logistic(const Tensor& x) {
  return sigmoid(x);
}

Tensor gelu_by_sigmoid(const Tensor& x) {
  return x * sigmoid(x * 1.702F);
}

struct StoredActivation {
  Activation fused = Activation::none;
  Tensor (*other)(const Tensor& x) = nullptr;
};

// By their numbers in the file.
constexpr auto activations = std::to_array<StoredActivation>({
    {Activation::relu},
    {Activation::gelu_tanh},
    {Activation::silu},
    {Activation::gelu},
    {.other = gelu_by_sigmoid},
    {Activation::tanh},
    {.other = logistic},
});

class StackLoader {
 public:
  StackLoader(WeightReader& reader, const std::string& stack, Activation activation)
      : reader_(reader),
        stack_(stack),
        width_(stack_width(reader.stored(), stack)),
        crosses_(stack == "decoder" && reader.stored().spec.encoder_layers > 0),
        norm_first_(reader.flag(stack + "/pre_norm", true)),
        activated_(read_activation(reader, stack + "/activation", activation)),
        attention_(reader, stack, width_) {}

  Transformer load() {
    Transformer stack;
    const int64_t count = count_layers(reader_.file(), stack_);
    for (int64_t index = 0; index < count; ++index) stack.layers.push_back(layer(index));
    stack.final_norm = reader_.norm_if_present(stack_ + "/layer_norm", width_);
    attention_.finish(stack);
    return stack;
  }

 private:
  TransformerLayer layer(int64_t index) {
    const std::string in = layer_scope(stack_, index) + "/";
    TransformerLayer layer{.self_attention = attention_.self_attention(index),
                           .feed_forward = feed_forward(in + "ffn/")};
    if (crosses_) layer.cross_attention = attention_.cross_attention(layer.self_attention);
    if (has_norm(in + "pre_feedforward_layer_norm")) {
      load_sandwich_norms(in, layer);
    } else if (has_norm(in + "shared_layer_norm") || has_norm(in + "input_layer_norm")) {
      load_parallel_norms(in, layer);
    } else {
      load_inner_norms(in, layer);
    }
    return layer;
  }

  FeedForward feed_forward(const std::string& in) {
    const int64_t inner_width = matrix_shape(reader_.stored(), in + "linear_0/weight")[0];
    WeightReader::Stacked expand{{in + "linear_0"}, inner_width};
    if (reader_.file().has(in + "linear_0_noact/weight")) {
      expand.scopes.push_back(in + "linear_0_noact");
      expand.gated = activated_.other_activation == nullptr;
    }
    FeedForward part = activated_;
    part.expand = reader_.linear(expand, width_);
    part.contract = reader_.linear(in + "linear_1", width_, inner_width);
    return part;
  }

  void load_inner_norms(const std::string& in, TransformerLayer& layer) {
    if (layer.self_attention.reads_memory) {
      reader_.refuse(in + "self_attention/memory_kv", "needs the norms of a Gemma layer");
    }
    layer.block = norm_first_ ? Block::pre_norm : Block::post_norm;
    layer.attention_norm = norm(in + "self_attention/layer_norm");
    if (crosses_) layer.cross_attention_norm = norm(in + "attention/layer_norm");
    layer.feed_forward_norm = norm(in + "ffn/layer_norm");
  }

  void load_parallel_norms(const std::string& in, TransformerLayer& layer) {
    const std::string first =
        in + (has_norm(in + "shared_layer_norm") ? "shared_layer_norm" : "input_layer_norm");
    if (crosses_) reader_.refuse(first, "makes a parallel layer, which has no cross-attention");
    layer.attention_norm = norm(first);
    const auto second = reader_.norm_if_present(in + "post_attention_layer_norm", width_);
    layer.block = second ? Block::parallel : Block::parallel_one_norm;
    if (second) layer.feed_forward_norm = *second;
  }

  void load_sandwich_norms(const std::string& in, TransformerLayer& layer) {
    layer.block = Block::sandwich;
    layer.attention_norm = norm(in + "input_layer_norm");
    layer.output_norms.attention = norm(in + "post_attention_layer_norm");
    if (crosses_ && !layer.self_attention.reads_memory) {
      layer.cross_attention_norm = norm(in + "external_pre_encoder_attention_layer_norm");
      layer.output_norms.cross_attention = norm(in + "external_post_encoder_attention_layer_norm");
    }
    layer.feed_forward_norm = norm(in + "pre_feedforward_layer_norm");
    layer.output_norms.feed_forward = norm(in + "post_feedforward_layer_norm");
    layer.output_scale = reader_.number(in + "layer_scalar").value_or(1);
  }

  bool has_norm(const std::string& scope) const { return reader_.file().has(scope + "/gamma"); }
  Norm norm(const std::string& scope) { return reader_.norm(scope, width_); }

  WeightReader& reader_;
  std::string stack_;
  int64_t width_;
  bool crosses_;
  bool norm_first_;
  FeedForward activated_;  // with no weights
  AttentionLoader attention_;
};

}  // namespace

FeedForward read_activation(WeightReader& reader, const std::string& name, Activation fallback) {
  const std::optional<int64_t> number = reader.integer(name);
  if (!number) return {.activation = fallback};
  if (*number < 0 || *number >= std::ssize(activations)) {
    reader.refuse(name, fmt::format("is {}, an unknown activation", *number));
  }
  return {.activation = activations[*number].fused, .other_activation = activations[*number].other};
}

Transformer load_stack(WeightReader& reader, const std::string& stack,
                       Activation default_activation) {
  return StackLoader(reader, stack, default_activation).load();
}

}  // namespace treadle::ctranslate2
