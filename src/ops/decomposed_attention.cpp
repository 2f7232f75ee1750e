#include "ops/decomposed_attention.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "ops/checks.h"
#include "treadle/creation.h"
#include "treadle/elementwise.h"
#include "treadle/functional.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/products.h"

namespace treadle {
namespace {

// Sequences of one length, whose operands are [sequences, heads, length, head_size].
class EqualSequences {
 public:
  EqualSequences(int64_t length, Device device, const AttentionOptions& options)
      : length_(length), device_(device), options_(options) {}

  Tensor attend(const Tensor& queries, const Tensor& keys, const Tensor& values) const {
    const Tensor weights = nn::softmax(masked(scores_of(queries * options_.scale, keys)));
    Tensor mixed = grouped_product(weights, values);
    if (!options_.relative_values.defined()) return mixed;
    const Tensor relative =
        take(options_.relative_values, distances(options_.relative_before), 0, IndexMode::clip);
    return mixed + einsum("shqk,qke->shqe", {weights, relative});
  }

 private:
  // Consecutive heads of `left` share one of `right`.
  Tensor grouped_product(const Tensor& left, const Tensor& right) const {
    const Tensor product =
        matmul(reshape(left, {left.size(0), right.size(1), -1, left.size(3)}), right);
    return reshape(product, {left.size(0), left.size(1), length_, right.size(3)});
  }

  // [queries, keys], plus `offset`.
  Tensor distances(int64_t offset) const {
    return arange(offset, offset + length_, 1, DType::int64, device_) -
           expand_dims(arange(0, length_, 1, DType::int64, device_), 1);
  }

  Tensor scores_of(const Tensor& scaled, const Tensor& keys) const {
    Tensor scores = grouped_product(scaled, matrix_transpose(keys));
    if (options_.relative_keys.defined()) {
      scores = scores + take_along_axis(matmul(scaled, matrix_transpose(options_.relative_keys)),
                                        atleast_nd(distances(options_.relative_before), 4), -1,
                                        IndexMode::clip);
    }
    if (options_.score_cap > 0) scores = tanh(scores / options_.score_cap) * options_.score_cap;
    if (const Tensor& bias = options_.relative_bias; bias.defined()) {
      scores = scores + take(bias, distances(bias.size(1) / 2), 1, IndexMode::clip);
    }
    if (!options_.slopes.defined()) return scores;
    const Tensor apart = astype(abs(distances(0)), scores.dtype());
    return scores - expand_dims(options_.slopes, {1, 2}) * apart;
  }

  Tensor masked(const Tensor& scores) const {
    const AttentionWindow window = options_.window.masked(options_.causal);
    if (!window.is_limited()) return scores;
    const auto up_to = [&](int64_t distance) {
      return tri(length_, length_, distance, DType::boolean, device_);
    };
    Tensor shown = up_to(std::min(window.after, length_));
    if (window.before < length_) shown = logical_xor(shown, up_to(-window.before - 1));
    const Tensor bias = where(shown, 0, -std::numeric_limits<double>::infinity());
    return scores + astype(bias, scores.dtype());
  }

  int64_t length_;
  Device device_;
  const AttentionOptions& options_;
};

}  // namespace

// Neighbouring sequences of one length go through as one batch.
Tensor decomposed_attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                            std::span<const int64_t> lengths, int64_t head_size,
                            const AttentionOptions& options) {
  if (!options.scored_heads.empty()) {
    fail<UnsupportedError>("attention: a probe rules out gradients and recording");
  }
  std::vector<int64_t> run_lengths;
  std::vector<int64_t> run_ends;
  int64_t rows = 0;
  for (size_t index = 0; index < lengths.size(); ++index) {
    rows += lengths[index];
    if (index + 1 < lengths.size() && lengths[index + 1] == lengths[index]) continue;
    run_lengths.push_back(lengths[index]);
    run_ends.push_back(rows);
  }
  if (queries.rank() != 2 || keys.rank() != 2 || keys.shape() != values.shape() ||
      queries.size(0) != rows || keys.size(0) != rows || head_size < 1 || keys.size(1) == 0 ||
      keys.size(1) % head_size != 0 || queries.size(1) % keys.size(1) != 0) {
    fail<ArgumentError>(
        "attention: queries {}, keys {} and values {} aren't {} rows of heads of {}",
        queries.shape(), keys.shape(), values.shape(), rows, head_size);
  }
  std::vector<Tensors> runs;
  for (const Tensor& operand : {queries, keys, values}) runs.push_back(split_at(operand, run_ends));
  Tensors results;
  for (size_t run = 0; run < run_lengths.size(); ++run) {
    const auto by_heads = [&](size_t operand) {
      const Tensor& part = runs[operand][run];
      return swapaxes(reshape(part, {-1, run_lengths[run], part.size(1) / head_size, head_size}), 1,
                      2);
    };
    const Tensor attended = EqualSequences(run_lengths[run], queries.device(), options)
                                .attend(by_heads(0), by_heads(1), by_heads(2));
    results.push_back(reshape(swapaxes(attended, 1, 2), runs[0][run].shape()));
  }
  return contiguous(results.size() == 1 ? results[0] : concat(results));
}

}  // namespace treadle
