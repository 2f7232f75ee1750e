#pragma once

// The layers of Wav2Vec2-BERT. Each takes the frames of one clip, which are its step's only run.

#include <optional>

#include "nn/layers.h"

namespace treadle {

// With neither option it is plain self-attention, which may have Shaw's relative keys.
struct ConformerAttention {
  // Transformer-XL's: a score is (query + content_bias) · key + (query + distance_bias) · the
  // projected sinusoids of the distance.
  struct Distances {
    Linear project;
    Tensor content_bias;  // both are [heads, head_size]
    Tensor distance_bias;
  };

  SelfAttention plain;
  // Set where the input is rotated before it is projected. `plain` then projects only the queries
  // and keys.
  std::optional<Linear> values;
  std::optional<Distances> distances;

  // `places` are rotary angles, or `distance_sinusoids`, or undefined.
  Tensor operator()(const Tensor& x, const Step& step, const Tensor& places,
                    const Tensor& residual) const;
};

// [2 × frames - 1, width] on the CPU: for a query that is frames - 1 after its key, and so on down.
Tensor distance_sinusoids(int64_t frames, int64_t width);

struct ConformerConvolution {
  Linear expand;  // to values and their gates
  Tensor taps;    // [taps, width], of a causal filter for each channel
  Norm norm;
  Activation activation = Activation::silu;
  Linear contract;

  Tensor operator()(const Tensor& x, const Step& step, const Tensor& residual) const;
};

struct ConformerLayer {
  Norm first_norm;
  FeedForward first_feed_forward;
  Norm attention_norm;
  ConformerAttention attention;
  Norm convolution_norm;
  ConformerConvolution convolution;
  Norm second_norm;
  FeedForward second_feed_forward;
  Norm final_norm;

  Tensor operator()(Tensor x, const Step& step, const Tensor& places) const;
};

// A Transformer layer that first lowers the frame rate, through gated convolutions.
struct ReductionLayer {
  int64_t taps = 3;
  int64_t stride = 2;
  Norm residual_norm;
  Linear residual_filters;
  Norm attention_norm;
  Linear attention_filters;
  SelfAttention attention;
  Norm feed_forward_norm;
  FeedForward feed_forward;

  // 0 if there are too few.
  int64_t frames_after(int64_t frames) const;
  Tensor operator()(const Tensor& x) const;
};

// For `frames` rows that attend to each other.
Step clip_step(int64_t frames);

}  // namespace treadle
