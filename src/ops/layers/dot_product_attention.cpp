// Attention over padded batches, in ordinary ops. Inference's, over pages, is ops/attention.h.

#include <cmath>
#include <limits>

#include "ops/layer_checks.h"
#include "treadle/creation.h"
#include "treadle/functional.h"
#include "treadle/manipulation.h"
#include "treadle/products.h"
#include "treadle/reductions.h"

namespace treadle::nn {
namespace {

constexpr std::string_view attention_name = "scaled_dot_product_attention";
constexpr std::string_view multi_head_name = "multi_head_attention";
constexpr double hidden = -std::numeric_limits<double>::infinity();

// What a mask adds to the scores. `shown` is the bool that lets a key take part.
Tensor score_bias(std::string_view op, const Tensor& mask, bool shown, DType dtype) {
  if (is_floating(mask.dtype())) return astype(mask, dtype);
  if (mask.dtype() != DType::boolean) {
    fail<DTypeError>("{}: a mask must hold bools or floats, not {}", op, describe(mask));
  }
  return astype(where(mask, shown ? 0 : hidden, shown ? hidden : 0), dtype);
}

Tensor sum_of_defined(const Tensor& first, const Tensor& second) {
  return first.defined() ? first + second : second;
}

// Multiplies [..., heads, rows, inner] by [..., fewer heads, inner, columns], without copying the
// second for each head that shares it.
Tensor grouped_product(const Tensor& left, const Tensor& right) {
  if (left.rank() < 3 || right.rank() < 3 || left.size(-3) == 1 || right.size(-3) == 1 ||
      left.size(-3) == right.size(-3)) {
    return matmul(left, right);
  }
  const int64_t heads = left.size(-3);
  const int64_t shared = right.size(-3);
  if (shared == 0 || heads % shared != 0) {
    fail<ArgumentError>("{}: {} query heads can't share {} key or value heads equally",
                        attention_name, heads, shared);
  }
  const auto regrouped = [](const Tensor& x, int64_t groups, int64_t rows) {
    Shape shape = x.shape();
    shape[x.rank() - 3] = groups;
    shape[x.rank() - 2] = rows;
    return reshape(x, shape);
  };
  const int64_t rows = left.size(-2);
  return regrouped(matmul(regrouped(left, shared, heads / shared * rows), right), heads, rows);
}

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value) {
  if (query.rank() < 2 || key.rank() < 2 || value.rank() < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail<ArgumentError>(
        "{}: needs queries [..., L, E], keys [..., S, E] and values [..., S, V], not {}, {} and {}",
        attention_name, query.shape(), key.shape(), value.shape());
  }
  const auto batch_of = [](const Tensor& x) {
    return Shape(std::span(x.shape().begin(), std::max(x.rank() - 3, 0)));
  };
  broadcast_shapes(broadcast_shapes(batch_of(query), batch_of(key), attention_name),
                   batch_of(value), attention_name);
}

// The masks as one bias that broadcasts to `scores`: [batch, heads, queries, keys].
Tensor joined_masks(const MultiHeadMasks& masks, const Shape& scores, DType dtype) {
  Tensor bias;
  if (const Tensor& mask = masks.attn_mask; mask.defined()) {
    require_shape(multi_head_name, "attn_mask", mask,
                  mask.rank() == 3 ? Shape{scores[0] * scores[1], scores[2], scores[3]}
                                   : Shape{scores[2], scores[3]});
    bias =
        score_bias(multi_head_name, mask.rank() == 3 ? reshape(mask, scores) : mask, false, dtype);
  }
  if (const Tensor& mask = masks.key_padding_mask; mask.defined()) {
    require_shape(multi_head_name, "key_padding_mask", mask, {scores[0], scores[3]});
    bias =
        sum_of_defined(bias, score_bias(multi_head_name, expand_dims(mask, {1, 2}), false, dtype));
  }
  return bias;
}

Attended attend(const Tensor& query, const Tensor& key, const Tensor& value,
                const ScaledDotProductOptions& options) {
  const Precision precision(attention_name, {&query, &key, &value});
  check_operands(query, key, value);
  require_between(attention_name, "dropout_p", options.dropout_p, 0, 1);
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
  const Tensor scores =
      grouped_product(precision.widen(query) * scale, matrix_transpose(precision.widen(key)));
  Tensor bias;
  if (options.is_causal) {
    const Tensor earlier = tri(query.size(-2), key.size(-2), 0, DType::boolean, query.device());
    bias = score_bias(attention_name, earlier, true, scores.dtype());
  }
  Tensor sees_nothing;
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    require_broadcast(attention_name, "attn_mask", mask, scores.shape());
    bias =
        sum_of_defined(bias, score_bias(attention_name, atleast_nd(mask, 1), true, scores.dtype()));
    // Such a row's softmax, and its gradient, would be NaN.
    sees_nothing = all(equal(bias, hidden), {-1, true});
    bias = where(sees_nothing, 0, bias);
  }
  Tensor weights = dropout(softmax(sum_of_defined(bias, scores)), options.dropout_p);
  if (sees_nothing.defined()) weights = where(sees_nothing, 0, weights);
  return {precision.narrow(grouped_product(weights, precision.widen(value))), weights};
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const ScaledDotProductOptions& options) {
  return attend(query, key, value, options).output;
}

Attended multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                              int64_t num_heads, const MultiHeadWeights& weights,
                              const MultiHeadMasks& masks, const MultiHeadOptions& options) {
  const Precision precision(
      multi_head_name, {&query, &key, &value, &weights.in_proj_weight, &weights.out_proj_weight});
  const int batch_axis = options.batch_first ? 0 : 1;
  if (query.rank() != 3 || key.rank() != 3 || key.shape() != value.shape() ||
      key.size(batch_axis) != query.size(batch_axis) || key.size(2) != query.size(2)) {
    fail<ArgumentError>(
        "{}: queries {}, keys {} and values {} must be {}, alike but for the "
        "queries' length",
        multi_head_name, query.shape(), key.shape(), value.shape(),
        options.batch_first ? "[batch, length, width]" : "[length, batch, width]");
  }
  const int64_t width = query.size(2);
  if (num_heads < 1 || width % num_heads != 0) {
    fail<ArgumentError>("{}: width {} doesn't divide into {} heads", multi_head_name, width,
                        num_heads);
  }
  require_shape(multi_head_name, "in_proj_weight", weights.in_proj_weight, {3 * width, width});
  require_shape(multi_head_name, "in_proj_bias", weights.in_proj_bias, {3 * width});
  const Tensors matrices = split(weights.in_proj_weight, 3);
  const Tensors biases =
      weights.in_proj_bias.defined() ? split(weights.in_proj_bias, 3) : Tensors(3);
  const auto heads_of = [&](const Tensor& x, int part) {
    const Tensor projected = linear(x, matrices[part], biases[part]);
    return permute_dims(reshape(projected, {x.size(0), x.size(1), num_heads, width / num_heads}),
                        {batch_axis, 2, 1 - batch_axis, 3});
  };
  const Shape scores{query.size(batch_axis), num_heads, query.size(1 - batch_axis),
                     key.size(1 - batch_axis)};
  const Attended heads = attend(heads_of(query, 0), heads_of(key, 1), heads_of(value, 2),
                                {.attn_mask = joined_masks(masks, scores, precision.computed()),
                                 .dropout_p = options.dropout,
                                 .is_causal = masks.is_causal});
  const Tensor joined = reshape(moveaxis(heads.output, 2, 1 - batch_axis), query.shape());
  return {linear(joined, weights.out_proj_weight, weights.out_proj_bias),
          precision.narrow(heads.weights)};
}

}  // namespace treadle::nn
