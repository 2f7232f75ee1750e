#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "nn/step.h"
#include "ops/linear.h"
#include "ops/normalization.h"

namespace treadle {

class Ranks;

// Shared by a model's updates, so that one switch turns it off.
struct UpdateDropout {
  double probability = 0;
  std::atomic<bool> training = true;
};

// LoRA's change to some of a layer's outputs: dropout(x) × downᵀ × scale × upᵀ.
struct LowRankUpdate {
  Tensor down;
  Tensor up;
  float scale = 1;
  int64_t first_output = 0;
  std::shared_ptr<const UpdateDropout> dropout;  // may be null
  Tensor order;  // if the layer's outputs were reordered: the row of `up` for each

  Tensor operator()(const Tensor& x) const;
};

struct Linear {
  struct Options {
    Activation activation = Activation::none;
    const Tensor& residual = absent;
  };

  PackedWeight weight;
  Tensor bias;
  std::vector<LowRankUpdate> updates;  // in the order of their outputs
  // If set, the weight has this rank's share of the inputs, and only rank 0 has the bias.
  std::shared_ptr<const Ranks> summed_over;

  Tensor operator()(const Tensor& x) const { return (*this)(x, Options()); }
  Tensor operator()(const Tensor& x, const Options& options) const {
    if (summed_over) return summed(x, options.residual);
    if (updates.empty()) return linear(x, weight, {bias, options.activation, options.residual});
    return linear(x, weight, {bias, options.activation, options.residual, update(x)});
  }
  // The updates side by side, with zeros for the outputs that have none.
  Tensor update(const Tensor& x) const;
  Tensor summed(const Tensor& x, const Tensor& residual) const;
};

struct Dense {
  Linear linear;
  Activation activation = Activation::none;

  Tensor operator()(const Tensor& x) const { return linear(x, {.activation = activation}); }
};

// From a decoder's states to logits.
struct OutputLayer : Linear {
  float cap = 0;  // if above 0, a logit x becomes cap × tanh(x / cap)

  Tensor operator()(const Tensor& x) const;
};

struct Norm : NormOptions {
  Tensor operator()(const Tensor& x) const { return norm(x, *this); }
  // Normalizes each run of `size` columns by itself.
  Tensor by_parts(const Tensor& x, int64_t size) const;
};

struct FeedForward {
  Linear expand;  // maybe gated
  Linear contract;
  Activation activation = Activation::relu;
  // For an activation that products can't apply. A gate is then the first half of a plain `expand`.
  Tensor (*other_activation)(const Tensor& x) = nullptr;

  Tensor operator()(const Tensor& x, const Tensor& residual = absent) const;
};

struct AttentionShape {
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  float scale = 1;
  float score_cap = 0;  // or none

  int64_t query_width() const { return heads * head_size; }
  int64_t key_width() const { return key_heads * head_size; }
};

// What tells self-attention where its rows are, beyond their embeddings. Any may be undefined.
struct Placement {
  static constexpr size_t max_rotaries = 2;

  std::array<Tensor, max_rotaries> rotary_angles;
  const Tensor& relative_bias = absent;
  const Tensor& slopes = absent;
};

// For each head, before it is rotated.
struct HeadNorms {
  std::optional<Norm> queries;
  std::optional<Norm> keys;
  std::optional<Norm> values;
};

// Shaw's embeddings of distances, as in AttentionOptions.
struct RelativeTables {
  Tensor keys;
  Tensor values;
  int64_t before = 0;
};

// Causal when the step has history or says so, and otherwise over each whole sequence.
struct SelfAttention {
  Linear project;  // queries, keys and values
  Linear output;
  AttentionShape shape;
  int64_t layer = 0;  // its place in the cache, counted in layers of its own shape
  AttentionWindow window;
  size_t rotary = 0;  // which of the placement's angles
  float limit = 0;    // if above 0, the projections are clipped to ±limit
  // It projects only queries, for the keys and values that an earlier layer stored at `layer`.
  bool borrows_keys = false;
  // Its softmax spans the keys of the memory too, as in T5Gemma2.
  bool reads_memory = false;
  std::optional<HeadNorms> norms;
  std::optional<RelativeTables> relative;
  int64_t first_head = 0;  // of the whole layer's, where this is a rank's share

  Tensor operator()(const Tensor& x, const Step& step, const Placement& placement,
                    const Tensor& residual = absent) const;
};

// Where self-attention reads the memory, this only stores it, and has no query and no output.
struct CrossAttention {
  Linear query;
  Linear key_value;
  Linear output;
  AttentionShape shape;
  int64_t layer = 0;
  std::optional<Norm> key_norm;  // for each head

  // Stores the keys and values of an encoder's output.
  void remember(const Tensor& states, const KvLayout& layout, std::span<const KvSpan> spans) const;
  Tensor operator()(const Tensor& x, const Step& step, const Tensor& residual = absent) const;
};

// How a layer joins its parts f and g.
enum class Block : uint8_t {
  pre_norm,           // x + f(norm(x)), for each in turn
  post_norm,          // norm(x + f(x)), as in BERT
  sandwich,           // x + output_norm(f(norm(x))), as in Gemma 2
  parallel,           // x + f(norm(x)) + g(norm'(x)), with no cross-attention, as in GPT-NeoX
  parallel_one_norm,  // the same, where attention's norm serves both, as in GPT-J
};

struct OutputNorms {
  Norm attention;
  Norm cross_attention;
  Norm feed_forward;
};

struct TransformerLayer {
  Norm attention_norm;
  SelfAttention self_attention;
  Norm cross_attention_norm;
  std::optional<CrossAttention> cross_attention;
  Norm feed_forward_norm;
  FeedForward feed_forward;
  Block block = Block::pre_norm;
  float output_scale = 1;    // which the Transformer applies
  OutputNorms output_norms;  // of a sandwich

  Tensor operator()(Tensor x, const Step& step, const Placement& placement) const;
};

}  // namespace treadle
