#pragma once

// The functions of treadle/functional.h as modules, with PyTorch's initial values and state names.
// They draw from the default random state, and start in float32 on the CPU.

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "treadle/functional.h"
#include "treadle/module.h"

#pragma GCC visibility push(default)
namespace treadle::nn {

// A layer with a weight and a bias, either of which may be undefined.
struct WeightedLayer : Layer {
  void list(Members& members) override;

  Tensor weight;
  Tensor bias;
};

struct Linear : WeightedLayer {
  Linear(int64_t in_features, int64_t out_features, bool with_bias = true);
  Tensor forward(const Tensor& x) override;
};

struct Embedding : WeightedLayer {
  Embedding(int64_t num_embeddings, int64_t embedding_dim, std::optional<int64_t> padding = {});
  Tensor forward(const Tensor& ids) override;

  std::optional<int64_t> padding_idx;
};

struct Conv : WeightedLayer {
  Conv(int spatial_axes, int64_t in_channels, int64_t out_channels, const PerAxis& kernel_size,
       const ConvOptions& chosen = {}, bool with_bias = true);
  Tensor forward(const Tensor& x) override;

  ConvOptions options;
};

struct ConvTranspose : WeightedLayer {
  ConvTranspose(int spatial_axes, int64_t in_channels, int64_t out_channels,
                const PerAxis& kernel_size, const ConvTransposeOptions& chosen = {},
                bool with_bias = true);
  Tensor forward(const Tensor& x) override;

  ConvTransposeOptions options;
};

template <class Base, int SpatialAxes>
struct WithSpatialAxes : Base {
  WithSpatialAxes(int64_t in_channels, int64_t out_channels, const PerAxis& kernel_size,
                  const decltype(Base::options)& chosen = {}, bool with_bias = true)
      : Base(SpatialAxes, in_channels, out_channels, kernel_size, chosen, with_bias) {}
};

using Conv1d = WithSpatialAxes<Conv, 1>;
using Conv2d = WithSpatialAxes<Conv, 2>;
using Conv3d = WithSpatialAxes<Conv, 3>;
using ConvTranspose1d = WithSpatialAxes<ConvTranspose, 1>;
using ConvTranspose2d = WithSpatialAxes<ConvTranspose, 2>;
using ConvTranspose3d = WithSpatialAxes<ConvTranspose, 3>;

struct BatchNorm : WeightedLayer {
  struct Options {
    double eps = 1e-5;
    double momentum = 0.1;
    bool affine = true;
    bool track_running_stats = true;
  };

  explicit BatchNorm(int64_t num_features) : BatchNorm(num_features, Options{}) {}
  BatchNorm(int64_t num_features, const Options& chosen);
  void list(Members& members) override;
  Tensor forward(const Tensor& x) override;

  Options options;
  Tensor running_mean;
  Tensor running_var;
  Tensor num_batches_tracked;
};

struct LayerNorm : WeightedLayer {
  explicit LayerNorm(const Shape& shape, double epsilon = 1e-5, bool elementwise_affine = true,
                     bool with_bias = true);
  Tensor forward(const Tensor& x) override;

  Shape normalized_shape;
  double eps;
};

struct RMSNorm : WeightedLayer {
  explicit RMSNorm(const Shape& shape, std::optional<double> epsilon = {},
                   bool elementwise_affine = true);
  Tensor forward(const Tensor& x) override;

  Shape normalized_shape;
  std::optional<double> eps;
};

struct Dropout : Layer {
  explicit Dropout(double probability = 0.5) : p(probability) {}
  Tensor forward(const Tensor& x) override { return nn::dropout(x, p, training()); }

  double p;
};

struct MultiheadAttention : Module {
  MultiheadAttention(int64_t embed_dim, int64_t heads, const MultiHeadOptions& chosen = {},
                     bool with_bias = true);
  void list(Members& members) override;
  Attended operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                      const MultiHeadMasks& masks = {}) const;

  int64_t num_heads;
  MultiHeadOptions options;
  Tensor in_proj_weight;
  Tensor in_proj_bias;
  Linear out_proj;
};

// Any function as a layer with no state. The usual ones follow.
struct Lambda : Layer {
  explicit Lambda(std::function<Tensor(const Tensor&)> applied) : function(std::move(applied)) {}
  Tensor forward(const Tensor& x) override { return function(x); }

  std::function<Tensor(const Tensor&)> function;
};

struct MaxPool : Lambda {
  explicit MaxPool(const PerAxis& kernel_size, const PoolOptions& options = {});
};
struct AvgPool : Lambda {
  explicit AvgPool(const PerAxis& kernel_size, const PoolOptions& options = {});
};
// Merges the axes from `start_axis` to `end_axis`, both included.
struct Flatten : Lambda {
  explicit Flatten(int start_axis = 1, int end_axis = -1);
};
struct ReLU : Lambda {
  ReLU();
};
struct LeakyReLU : Lambda {
  explicit LeakyReLU(double negative_slope = 0.01);
};
struct ELU : Lambda {
  explicit ELU(double alpha = 1);
};
struct GELU : Lambda {
  explicit GELU(Approximation approximate = Approximation::none);
};
struct SiLU : Lambda {
  SiLU();
};
struct Softplus : Lambda {
  explicit Softplus(double beta = 1);
};
struct Sigmoid : Lambda {
  Sigmoid();
};
struct Tanh : Lambda {
  Tanh();
};
struct Softmax : Lambda {
  explicit Softmax(int axis = -1);
};
struct LogSoftmax : Lambda {
  explicit LogSoftmax(int axis = -1);
};

}  // namespace treadle::nn
#pragma GCC visibility pop
