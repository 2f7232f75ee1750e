#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "nn/step.h"
#include "ops/linear.h"
#include "ops/normalization.h"

namespace treadle {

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

  Tensor operator()(const Tensor& x) const { return (*this)(x, Options()); }
  Tensor operator()(const Tensor& x, const Options& options) const {
    if (updates.empty()) return linear(x, weight, {bias, options.activation, options.residual});
    return linear(x, weight, {bias, options.activation, options.residual, update(x)});
  }
  // The updates side by side, with zeros for the outputs that have none.
  Tensor update(const Tensor& x) const;
};

struct Norm : NormOptions {
  Tensor operator()(const Tensor& x) const { return norm(x, *this); }
};

struct FeedForward {
  Linear expand;  // maybe gated
  Linear contract;
  Activation activation = Activation::relu;

  Tensor operator()(const Tensor& x, const Tensor& residual) const {
    return contract(expand(x, {.activation = activation}), {.residual = residual});
  }
};

struct AttentionShape {
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  float scale = 1;
};

// What tells self-attention where its rows are, beyond their embeddings. Either may be undefined.
struct Placement {
  Tensor rotary_angles;
  Tensor relative_bias;
};

// Causal when the step has history or says so, and otherwise over each whole sequence.
struct SelfAttention {
  Linear project;  // queries, keys and values
  Linear output;
  AttentionShape shape;
  int64_t layer = 0;

  Tensor operator()(const Tensor& x, const Step& step, const Placement& placement,
                    const Tensor& residual) const;
};

struct CrossAttention {
  Linear query;
  Linear key_value;
  Linear output;
  AttentionShape shape;
  int64_t layer = 0;

  // Stores the keys and values of an encoder's output.
  void remember(const Tensor& states, const KvLayout& layout, std::span<const KvSpan> spans) const;
  Tensor operator()(const Tensor& x, const Step& step, const Tensor& residual) const;
};

struct TransformerLayer {
  Norm attention_norm;
  SelfAttention self_attention;
  Norm cross_attention_norm;
  std::optional<CrossAttention> cross_attention;
  Norm feed_forward_norm;
  FeedForward feed_forward;
  bool norm_first = true;  // or after each residual sum, as in BERT

  Tensor operator()(Tensor x, const Step& step, const Placement& placement) const;
};

}  // namespace treadle
