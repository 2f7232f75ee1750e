#include "treadle/modules.h"

#include "nn/state.h"
#include "ops/checks.h"
#include "ops/windows.h"
#include "treadle/autograd.h"
#include "treadle/manipulation.h"
#include "treadle/random.h"
#include "treadle/values.h"

namespace treadle::nn {
namespace {

void require_sizes(std::string_view module, const Shape& sizes) {
  for (const int64_t size : sizes) {
    if (size < 0) fail<ArgumentError>("{}: sizes can't be negative, but are {}", module, sizes);
  }
}

void start_uniform(WeightedLayer& layer, const Shape& shape, int64_t outputs, bool with_bias) {
  const int64_t fan_in = bytes_of(Shape(std::span(shape.begin() + 1, shape.end())), DType::int8);
  layer.weight = fan_in_parameter(shape, fan_in);
  if (with_bias) layer.bias = fan_in_parameter({outputs}, fan_in);
}

void start_as_identity(WeightedLayer& layer, const Shape& shape, bool with_bias) {
  layer.weight = parameter(ones(shape));
  if (with_bias) layer.bias = parameter(zeros(shape));
}

// [first, second / groups, kernel...]
Shape filter_shape(std::string_view module, int spatial_axes, int64_t first, int64_t second,
                   const PerAxis& kernel_size, int64_t groups) {
  require_sizes(module, {first, second});
  if (spatial_axes < 1 || spatial_axes > max_spatial_axes) {
    fail<ArgumentError>("{}: takes 1 to {} spatial axes, not {}", module, max_spatial_axes,
                        spatial_axes);
  }
  if (groups < 1 || first % groups != 0 || second % groups != 0) {
    fail<ArgumentError>("{}: groups must divide the channel counts {} and {}, but is {}", module,
                        first, second, groups);
  }
  Shape shape{first, second / groups};
  for (const int64_t size : for_each_axis(module, "kernel_size", kernel_size, spatial_axes, 1)) {
    shape.push_back(size);
  }
  return shape;
}

}  // namespace

void WeightedLayer::list(Members& members) {
  members.parameter("weight", weight);
  members.parameter("bias", bias);
}

Linear::Linear(int64_t in_features, int64_t out_features, bool with_bias) {
  require_sizes("Linear", {in_features, out_features});
  start_uniform(*this, {out_features, in_features}, out_features, with_bias);
}

Tensor Linear::forward(const Tensor& x) {
  return linear(x, weight, bias);
}

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, std::optional<int64_t> padding)
    : padding_idx(padding) {
  require_sizes("Embedding", {num_embeddings, embedding_dim});
  if (padding && (*padding < -num_embeddings || *padding >= num_embeddings)) {
    fail<IndexError>("Embedding: padding_idx {} is not among the {} rows", *padding,
                     num_embeddings);
  }
  const Tensor values = random::normal({num_embeddings, embedding_dim});
  if (padding) assign(select(values, 0, *padding), 0);
  weight = parameter(values);
}

Tensor Embedding::forward(const Tensor& ids) {
  return embedding(ids, weight, padding_idx);
}

Conv::Conv(int spatial_axes, int64_t in_channels, int64_t out_channels, const PerAxis& kernel_size,
           const ConvOptions& chosen, bool with_bias)
    : options(chosen) {
  const Shape shape =
      filter_shape("Conv", spatial_axes, out_channels, in_channels, kernel_size, chosen.groups);
  start_uniform(*this, shape, out_channels, with_bias);
}

Tensor Conv::forward(const Tensor& x) {
  return conv(x, weight, bias, options);
}

ConvTranspose::ConvTranspose(int spatial_axes, int64_t in_channels, int64_t out_channels,
                             const PerAxis& kernel_size, const ConvTransposeOptions& chosen,
                             bool with_bias)
    : options(chosen) {
  const Shape shape = filter_shape("ConvTranspose", spatial_axes, in_channels, out_channels,
                                   kernel_size, chosen.groups);
  start_uniform(*this, shape, out_channels, with_bias);
}

Tensor ConvTranspose::forward(const Tensor& x) {
  return conv_transpose(x, weight, bias, options);
}

BatchNorm::BatchNorm(int64_t num_features, const Options& chosen) : options(chosen) {
  require_sizes("BatchNorm", {num_features});
  if (options.affine) start_as_identity(*this, {num_features}, true);
  if (!options.track_running_stats) return;
  running_mean = zeros({num_features});
  running_var = ones({num_features});
  num_batches_tracked = zeros({}, DType::int64);
}

void BatchNorm::list(Members& members) {
  WeightedLayer::list(members);
  members.buffer("running_mean", running_mean);
  members.buffer("running_var", running_var);
  members.buffer("num_batches_tracked", num_batches_tracked);
}

Tensor BatchNorm::forward(const Tensor& x) {
  const bool tracked = running_mean.defined();
  Tensor result = batch_norm(x, running_mean, running_var,
                             {weight, bias, training() || !tracked, options.momentum, options.eps});
  if (training() && tracked) num_batches_tracked += 1;
  return result;
}

LayerNorm::LayerNorm(const Shape& shape, double epsilon, bool elementwise_affine, bool with_bias)
    : normalized_shape(shape), eps(epsilon) {
  require_sizes("LayerNorm", shape);
  if (elementwise_affine) start_as_identity(*this, shape, with_bias);
}

Tensor LayerNorm::forward(const Tensor& x) {
  return layer_norm(x, normalized_shape, weight, bias, eps);
}

RMSNorm::RMSNorm(const Shape& shape, std::optional<double> epsilon, bool elementwise_affine)
    : normalized_shape(shape), eps(epsilon) {
  require_sizes("RMSNorm", shape);
  if (elementwise_affine) start_as_identity(*this, shape, false);
}

Tensor RMSNorm::forward(const Tensor& x) {
  return rms_norm(x, normalized_shape, weight, eps);
}

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t heads,
                                       const MultiHeadOptions& chosen, bool with_bias)
    : num_heads(heads), options(chosen), out_proj(embed_dim, embed_dim, false) {
  if (embed_dim < 1 || heads < 1 || embed_dim % heads != 0) {
    fail<ArgumentError>("MultiheadAttention: embed_dim {} doesn't divide into {} heads", embed_dim,
                        heads);
  }
  in_proj_weight = parameter(random::xavier_uniform({3 * embed_dim, embed_dim}));
  if (!with_bias) return;
  in_proj_bias = parameter(zeros({3 * embed_dim}));
  out_proj.bias = parameter(zeros({embed_dim}));
}

void MultiheadAttention::list(Members& members) {
  members.parameter("in_proj_weight", in_proj_weight);
  members.parameter("in_proj_bias", in_proj_bias);
  members.module("out_proj", out_proj);
}

Attended MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                        const MultiHeadMasks& masks) const {
  return multi_head_attention(query, key, value, num_heads,
                              {in_proj_weight, in_proj_bias, out_proj.weight, out_proj.bias}, masks,
                              {training() ? options.dropout : 0, options.batch_first});
}

MaxPool::MaxPool(const PerAxis& kernel_size, const PoolOptions& options)
    : Lambda([=](const Tensor& x) { return max_pool(x, kernel_size, options); }) {}
AvgPool::AvgPool(const PerAxis& kernel_size, const PoolOptions& options)
    : Lambda([=](const Tensor& x) { return avg_pool(x, kernel_size, options); }) {}
Flatten::Flatten(int start_axis, int end_axis)
    : Lambda([=](const Tensor& x) { return flatten(x, start_axis, end_axis); }) {}
ReLU::ReLU() : Lambda(relu) {}
LeakyReLU::LeakyReLU(double negative_slope)
    : Lambda([=](const Tensor& x) { return leaky_relu(x, negative_slope); }) {}
ELU::ELU(double alpha) : Lambda([=](const Tensor& x) { return elu(x, alpha); }) {}
GELU::GELU(Approximation approximate)
    : Lambda([=](const Tensor& x) { return gelu(x, approximate); }) {}
SiLU::SiLU() : Lambda(silu) {}
Softplus::Softplus(double beta) : Lambda([=](const Tensor& x) { return softplus(x, beta); }) {}
Sigmoid::Sigmoid() : Lambda(sigmoid) {}
Tanh::Tanh() : Lambda(tanh) {}
Softmax::Softmax(int axis) : Lambda([=](const Tensor& x) { return softmax(x, axis); }) {}
LogSoftmax::LogSoftmax(int axis) : Lambda([=](const Tensor& x) { return log_softmax(x, axis); }) {}

}  // namespace treadle::nn
