#pragma once

// The functions of neural networks, with PyTorch's argument meanings and weight layouts. All have
// gradients of any order. An undefined weight or bias is left out. Operands promote to one
// floating-point dtype, and 16-bit floats are computed in float32.

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "treadle/elementwise.h"
#include "treadle/tensor.h"
#include "treadle/views.h"

#pragma GCC visibility push(default)
namespace treadle::nn {

// Activations.

using treadle::relu;
using treadle::sigmoid;
using treadle::tanh;

enum class Approximation : uint8_t { none, tanh };

Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
Tensor clipped_relu(const Tensor& x, double limit = 20);
// relu(x) and then relu(-x), joined along the axis.
Tensor crelu(const Tensor& x, int axis = 1);
Tensor elu(const Tensor& x, double alpha = 1);
Tensor gelu(const Tensor& x, Approximation approximate = Approximation::none);
Tensor silu(const Tensor& x);
// log(1 + exp(beta × x)) / beta
Tensor softplus(const Tensor& x, double beta = 1);
// 0 below zero, and 1 above.
Tensor heaviside(const Tensor& x, double at_zero = 0);
Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);
// While training, zeroes each element with probability `p`, and divides the rest by 1 - p.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);

// x × weightᵀ + bias, for x [..., inputs] and weight [outputs, inputs].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});
// The rows of weight [count, width] that the integer `ids` name. Row `padding_idx` gets no
// gradient.
Tensor embedding(const Tensor& ids, const Tensor& weight, std::optional<int64_t> padding_idx = {});

// Convolution and pooling take [batch, channels, spatial...], with 1 to 7 spatial axes. Their
// results have that shape too, but lie channels-last in memory.

// A number for each spatial axis, or one for all.
class PerAxis {
 public:
  PerAxis(int64_t all) : values_{all} {}
  PerAxis(std::initializer_list<int64_t> each) : values_(each) {}
  explicit PerAxis(const Shape& each) : values_(each) {}

  const Shape& values() const { return values_; }

 private:
  Shape values_;
};

struct ConvOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;  // zeros at both ends
  PerAxis dilation = 1;
  int64_t groups = 1;
  PerAxis end_padding = 0;  // more zeros, at the end alone
};

struct ConvTransposeOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;  // positions dropped from both ends of the result
  PerAxis output_padding = 0;
  PerAxis dilation = 1;
  int64_t groups = 1;
};

// The weight is [outputs, inputs / groups, kernel...].
Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
            const ConvOptions& options = {});
// The weight is [inputs, outputs / groups, kernel...].
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                      const ConvTransposeOptions& options = {});

struct PoolOptions {
  std::optional<PerAxis> stride;  // by default the kernel's size
  PerAxis padding = 0;            // at most half the kernel
  PerAxis dilation = 1;           // for max_pool alone
  bool ceil_mode = false;         // keeps a last window that hangs over the end
  bool count_include_pad = true;  // for avg_pool alone
};

// Passes NaN on. Of equal elements the first gets the gradient.
Tensor max_pool(const Tensor& x, const PerAxis& kernel_size, const PoolOptions& options = {});
Tensor avg_pool(const Tensor& x, const PerAxis& kernel_size, const PoolOptions& options = {});

// Normalization.

struct BatchNormOptions {
  Tensor weight;
  Tensor bias;
  // Uses the batch's own statistics, and moves the running ones, if any, toward them in place.
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

// For each channel of [batch, channels, ...].
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormOptions& options = {});
// These two work over the last axes, which have `normalized_shape`, as do the weight and the bias.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
// By default `eps` is the spacing at 1 of the dtype that is computed in.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});
// In these three, `eps` is the least divisor.
// x / ‖x‖ₚ, for p > 0.
Tensor normalize(const Tensor& x, double p = 2, const Axes& axes = 1, double eps = 1e-12);
// (x - mean) / standard deviation
Tensor z_score_normalize(const Tensor& x, const Axes& axes = -1, double eps = 1e-12);
// (x - min) / (max - min)
Tensor min_max_normalize(const Tensor& x, const Axes& axes = -1, double eps = 1e-12);

// Attention.

struct ScaledDotProductOptions {
  // Broadcasts to [..., queries, keys]. Bools say which keys take part; floats add to the scores.
  Tensor attn_mask;
  double dropout_p = 0;
  bool is_causal = false;       // query i sees keys 0 to i
  std::optional<double> scale;  // by default 1 / √width
};

// softmax(query × keyᵀ × scale + mask) × value, each [..., heads, length, width]. Keys and values
// may have fewer heads, each shared by consecutive query heads. A query that sees no key gives
// zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const ScaledDotProductOptions& options = {});

struct MultiHeadWeights {
  Tensor in_proj_weight;  // [3 × width, width]: for queries, keys and values
  Tensor in_proj_bias;
  Tensor out_proj_weight;
  Tensor out_proj_bias;
};

// Here, as in PyTorch's module, a true bool HIDES a key. Floats add to the scores.
struct MultiHeadMasks {
  Tensor key_padding_mask;  // [batch, keys]
  Tensor attn_mask;         // [queries, keys] or [batch × heads, queries, keys]
  bool is_causal = false;
};

struct MultiHeadOptions {
  double dropout = 0;
  bool batch_first = false;  // [batch, length, width] rather than [length, batch, width]
};

struct Attended {
  Tensor output;
  Tensor weights;  // [batch, heads, queries, keys]
};

// Projects queries, keys and values, attends with each head, and projects the joined results.
Attended multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                              int64_t num_heads, const MultiHeadWeights& weights,
                              const MultiHeadMasks& masks = {},
                              const MultiHeadOptions& options = {});

}  // namespace treadle::nn
#pragma GCC visibility pop
