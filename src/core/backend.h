#pragma once

#include <cstdint>
#include <span>

#include "core/kv_layout.h"
#include "core/packed_weight.h"
#include "core/rows.h"
#include "core/token_rules.h"
#include "treadle/tensor.h"

namespace treadle {

// output = activation(input × weightᵀ + bias) + residual. With a gated weight, the activation of
// the gate's product multiplies the other product, and the bias is the gate's and then the other's.
struct LinearArgs {
  InputRows input;
  PackedView weight;
  const float* bias = nullptr;
  Activation activation = Activation::none;
  InputRows residual;
  OutputRows output;
};

struct NormArgs {
  NormKind kind = NormKind::layer;
  InputRows input;
  const float* gain = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  OutputRows output;
};

// One layer's part of the pages that a ragged batch uses.
struct KvView {
  KvLayout layout;
  int64_t layer = 0;
  std::span<const KvSpan> spans;
};

// How many keys a query sees on each side of its own.
struct AttentionWindow {
  static constexpr int64_t unlimited = INT64_MAX;

  int64_t before = unlimited;
  int64_t after = unlimited;

  bool is_limited() const { return before != unlimited || after != unlimited; }
  // With a causal mask too, if `causal`.
  AttentionWindow masked(bool causal) const { return {before, causal ? 0 : after}; }
  int64_t first_key(int64_t position) const { return before < position ? position - before : 0; }
  int64_t end_key(int64_t position, int64_t key_count) const {
    return after < key_count - position ? position + after + 1 : key_count;
  }
};

// A distance is a key's position minus its query's. A score is
//   capped(scale × query · (key + relative key)) + relative bias − slope × |distance|.
struct AttentionArgs {
  InputRows queries;  // [rows, heads × head_size]; consecutive heads share a key head
  KvView cache;
  float scale = 1;
  bool causal = false;
  InputRows relative_bias;  // [heads, 2 × reach + 1], by distance, clamped to ±reach
  // The scores of these heads, before the softmax, go to `scores`: [heads × rows, keys].
  std::span<const int32_t> scored_heads;
  OutputRows scores;
  OutputRows output;

  AttentionWindow window;
  float score_cap = 0;            // if above 0, capped(x) is cap × tanh(x / cap)
  const float* slopes = nullptr;  // [heads]
  // [distances, head_size], for all heads. The row is relative_before + distance, clamped.
  InputRows relative_keys;
  InputRows relative_values;
  int64_t relative_before = 0;
  OutputRows log_totals;  // [rows, heads]: the logarithm of each softmax's denominator
};

// The kernels of one device. Arguments have been checked by the ops that call them. Rows, weights
// and pages are in the device's memory. Lists are in the host's, and are read before the call
// returns: ids, positions, indices, lengths, spans with their page addresses, and rules.
//
// On a CPU, an output row depends on its own input row alone, never on the row count or the thread
// count.
class Backend {
 public:
  explicit Backend(Device device) : device_(device) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  Device device() const { return device_; }

  // The same values on this device, of a weight that the CPU has packed.
  virtual PackedWeight adopt(const PackedWeight& weight) const = 0;
  virtual void linear(const LinearArgs& args) const = 0;
  virtual void embedding(const PackedView& table, const int32_t* ids, float scale,
                         OutputRows output) const = 0;

  // Whether a float16 cache is converted in hardware. In software it is slow, and loses NaNs.
  virtual bool converts_float16() const = 0;
  // Writes each span's rows from its first position on.
  virtual void store_keys_values(InputRows keys, InputRows values, const KvView& cache) const = 0;
  virtual void attention(const AttentionArgs& args) const = 0;
  // A row of `angles` is the cosines and then the sines, times `magnitude`.
  virtual void rotary_angles(const int32_t* positions, const float* frequencies, float magnitude,
                             OutputRows angles) const = 0;
  // Element i of a head turns with element i + angles.columns / 2. Those past angles.columns aren't
  // written. The output may be the input.
  virtual void rotate(InputRows heads, int64_t head_size, InputRows angles,
                      OutputRows output) const = 0;

  virtual void norm(const NormArgs& args) const = 0;
  virtual void softmax(InputRows input, bool logarithm, OutputRows output) const = 0;
  virtual void pool(InputRows input, std::span<const int64_t> lengths, Pooling pooling,
                    OutputRows output) const = 0;
  // May edit the logits.
  virtual void choose_tokens(OutputRows logits, std::span<const TokenRules> rules,
                             std::span<TokenChoice> choices) const = 0;

  // A negative index gives a row of zeros.
  virtual void take_rows(InputRows input, const int32_t* indices, OutputRows output) const = 0;

 private:
  Device device_;
};

// Further kernels come in families, each with an interface of its own, so that a program links only
// those that it uses. A family declares `on_cpu()` and `on_gpu(Device)`.
template <class Family>
const Family& kernels_of(const Backend& backend) {
  return backend.device().is_cpu() ? Family::on_cpu() : Family::on_gpu(backend.device());
}

}  // namespace treadle
