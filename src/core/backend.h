#pragma once

#include <cstdint>
#include <span>

#include "core/kv_layout.h"
#include "core/packed_weight.h"
#include "core/token_rules.h"
#include "treadle/tensor.h"

namespace treadle {

// A matrix whose rows are contiguous. A null `data` stands for an absent argument.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;

  T* operator[](int64_t row) const { return data + row * stride; }
};

using InputRows = Rows<const float>;
using OutputRows = Rows<float>;

enum class Activation : uint8_t { none, relu, gelu, gelu_tanh, silu, tanh };
enum class NormKind : uint8_t { layer, rms, unit_length };
enum class Pooling : uint8_t { first, last, mean, mean_sqrt_length, weighted_mean, max };

// output = activation(input × weightᵀ + bias) + residual. With a gated weight, the activation of
// the gate's product multiplies the other product, and the bias is the gate's and then the other's.
struct LinearArgs {
  InputRows input;
  const PackedWeight* weight = nullptr;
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

struct AttentionArgs {
  InputRows queries;  // [rows, heads × head_size]; consecutive heads share a key head
  KvView cache;
  float scale = 1;
  bool causal = false;
  // [heads, 2 × reach + 1], by key position minus query position, clamped to ±reach.
  InputRows relative_bias;
  // The scores of these heads, before the softmax, go to `scores`: [heads × rows, keys].
  std::span<const int32_t> scored_heads;
  OutputRows scores;
  OutputRows output;
};

// The kernels of one kind of device. Arguments have been checked by the ops that call them. An
// output row depends on its own input row alone, never on the row count or the thread count.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  // `parts` are floating-point matrices with any strides and alignment, stacked in order.
  virtual int64_t packed_bytes(const PackedWeight& weight) const = 0;
  virtual void pack(std::span<const Tensor> parts, const PackedWeight& weight) const = 0;
  virtual void linear(const LinearArgs& args) const = 0;
  virtual void embedding(const PackedWeight& table, const int32_t* ids, float scale,
                         OutputRows output) const = 0;

  // Whether a float16 cache is converted in hardware. In software it is slow, and loses NaNs.
  virtual bool converts_float16() const = 0;
  // Writes each span's rows from its first position on.
  virtual void store_keys_values(InputRows keys, InputRows values, const KvView& cache) const = 0;
  virtual void attention(const AttentionArgs& args) const = 0;
  // A row of `angles` is the cosines and then the sines. Element i of a head turns with element
  // i + head_size / 2.
  virtual void rotary_angles(const int32_t* positions, const float* frequencies,
                             OutputRows angles) const = 0;
  virtual void rotate(OutputRows heads, InputRows angles) const = 0;

  virtual void norm(const NormArgs& args) const = 0;
  virtual void softmax(InputRows input, bool logarithm, OutputRows output) const = 0;
  virtual void pool(InputRows input, std::span<const int64_t> lengths, Pooling pooling,
                    OutputRows output) const = 0;
  // Edits the logits in place.
  virtual void choose_tokens(OutputRows logits, std::span<const TokenRules> rules,
                             std::span<TokenChoice> choices) const = 0;

  virtual void to_float32(const Tensor& input, float* output) const = 0;
  // A negative index gives a row of zeros.
  virtual void take_rows(InputRows input, const int32_t* indices, OutputRows output) const = 0;
};

}  // namespace treadle
