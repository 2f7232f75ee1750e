#pragma once

// Losses, alignment and search for transducers (RNN-T). See docs/transducer.md.
//
// Losses of 16-bit floats are computed, and returned, in float32. An utterance that no path fits
// has an infinite loss and no gradient.

#include <cstdint>
#include <functional>
#include <vector>

#include "treadle/losses.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle::transducer {

using nn::Reduction;

// Integers of any dtype. They are checked on the host, so a GPU is waited for unless they lie on
// the CPU. Whatever lies beyond an utterance's lengths is ignored, here and in the logits.
struct Transcripts {
  Tensor targets;         // [batch, labels], with no blanks
  Tensor logit_lengths;   // [batch]: each utterance's frames
  Tensor target_lengths;  // [batch]
};

// What a row of logits scores. By default that is tokens alone, of which the blank takes one frame
// and the others none.
struct Symbols {
  int64_t blank = 0;  // a negative one counts from the last token
  // Multi-blank: the token `blank - 1 - i` is a blank that takes the ith of these counts of frames.
  std::vector<int64_t> big_blank_durations;
  // TDT: a row ends with a logit for each of these counts of frames, which any token may take.
  std::vector<int64_t> durations;

  static constexpr int64_t max_durations = 32;  // in either list
};

struct LossOptions {
  Symbols symbols;
  Reduction reduction = Reduction::mean;  // over the utterances
  // Multiplies the gradient that comes from emitting labels by 1 + this. The loss stays.
  double fastemit_lambda = 0;
  // Adds this × ((frames - 1) / 2 - frame) to the log-probability of emitting a label.
  double delay_penalty = 0;
  double sigma = 0;  // is taken off the log-probability of each step, which favours long ones
  // If positive, the limit of each element of the gradient of an utterance's own loss.
  double clamp = 0;
  bool fused_log_softmax = true;  // false if the logits are log-probabilities
  // The backward pass writes the gradient over the logits, if they are contiguous.
  bool overwrite_logits = false;
};

// Of logits [batch, frames, labels + 1, columns], or packed as [cells, columns] with each
// utterance's frames × (labels + 1) rows after the last one's.
Tensor rnnt_loss(const Tensor& logits, const Transcripts& transcripts,
                 const LossOptions& options = {});

// logits[b, t, u] = weight × dropout(activation(encoder[b, t] + predictor[b, u])) + bias
struct Joiner {
  enum class Activation : uint8_t { tanh, relu };

  Tensor encoder;    // [batch, frames, hidden]
  Tensor predictor;  // [batch, labels + 1, hidden]
  Tensor weight;     // [columns, hidden]
  Tensor bias;       // [columns], or undefined
  Activation activation = Activation::tanh;
  double dropout = 0;  // which draws from the default random state
};

// `rnnt_loss` of those logits, which are only ever made a few thousand rows at a time. It has
// gradients of the first order alone.
Tensor joiner_loss(const Joiner& joiner, const Transcripts& transcripts,
                   const LossOptions& options = {});

// The pruned loss takes four steps: `simple_loss`, `prune_ranges`, a joiner on what `prune` gives,
// and `pruned_loss`. Train on both losses.

struct SimpleLossOptions {
  int64_t blank = 0;
  Reduction reduction = Reduction::mean;
  double delay_penalty = 0;
  // The shares of the scores that come from the predictor alone, and from the encoder alone.
  double lm_only_scale = 0;
  double am_only_scale = 0;
};

struct SimpleLoss {
  Tensor loss;
  // [batch, frames, labels + 1]: the share of the paths that pass through each cell.
  Tensor occupancy;
};

// `rnnt_loss` of encoder_logits[b, t] + predictor_logits[b, u], without those sums.
SimpleLoss simple_loss(const Tensor& encoder_logits, const Tensor& predictor_logits,
                       const Transcripts& transcripts, const SimpleLossOptions& options = {});

// int64 [batch, frames, width]: for each frame, consecutive positions among the labels. They hold
// the most occupancy of all that leave a path. The width grows if some utterance needs that, and
// never passes the occupancy's. It reads the lengths, so it can't be recorded.
Tensor prune_ranges(const Tensor& occupancy, const Tensor& logit_lengths,
                    const Tensor& target_lengths, int64_t width);
// [batch, frames, width, hidden]: those rows of predictor [batch, labels + 1, hidden].
Tensor prune(const Tensor& predictor, const Tensor& ranges);
// `rnnt_loss` over the paths within the ranges, of logits [batch, frames, width, columns].
Tensor pruned_loss(const Tensor& logits, const Tensor& ranges, const Transcripts& transcripts,
                   const LossOptions& options = {});

struct Alignment {
  Tensor frames;  // int64, like the targets: where each is emitted; -1 in the padding
  Tensor scores;  // [batch]: the path's log-probability; with none, -infinity and frames of -1
};

// The likeliest path that emits the targets, for logits as `rnnt_loss` takes them.
Alignment forced_align(const Tensor& logits, const Transcripts& transcripts,
                       const Symbols& symbols = {}, bool fused_log_softmax = true);

// The parts of a model that a search calls, with gradients off, for many hypotheses at once. Each
// tensor has a row for each along its first axis.
struct Networks {
  // From int64 tokens and the state, to the predictor's output followed by its next state. The
  // first call has blanks and no state.
  std::function<Tensors(const Tensor& tokens, const Tensors& state)> predict;
  // From rows of the encoder's and the predictor's outputs, to logits [rows, columns].
  std::function<Tensor(const Tensor& encoder, const Tensor& predictor)> join;
};

struct SearchOptions {
  Symbols symbols;  // whose blank is not negative
  int64_t max_labels_per_frame = 10;
};

struct Hypothesis {
  std::vector<int64_t> tokens;
  std::vector<int64_t> frames;  // where each is emitted
  double score = 0;             // the log-probability of the paths that were found for the tokens
};

// These take the encoder's output [batch, frames, ...], and each utterance's count of frames.
std::vector<Hypothesis> greedy_search(const Tensor& encoder, const Tensor& lengths,
                                      const Networks& networks, const SearchOptions& options = {});
// Gives each utterance up to `beam_size` different hypotheses, the best first.
std::vector<std::vector<Hypothesis>> beam_search(const Tensor& encoder, const Tensor& lengths,
                                                 const Networks& networks, int64_t beam_size = 4,
                                                 const SearchOptions& options = {});

}  // namespace treadle::transducer
#pragma GCC visibility pop
