// Within an encoding the samples run along the last axis, so that every op has long rows.

#include "fields/decomposed.h"

#include <map>
#include <numbers>

#include "treadle/autograd.h"
#include "treadle/creation.h"
#include "treadle/elementwise.h"
#include "treadle/functional.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/products.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle::fields {
namespace {

using Kind = Part::Kind;

// 0 to count − 1, as a column.
Tensor counted(int64_t count, DType dtype, Device device) {
  return reshape(arange(0, count, 1, dtype, device), {count, 1});
}

Tensor fraction_of(const Tensor& x) {
  return x - floor(stop_gradient(x));
}

Tensor blob_mass(const Tensor& x, const Tensor& edges, int bins) {
  Tensor total;
  for (const int shift : {-bins, 0, bins}) {
    const Tensor distance = clip(edges + shift - bins * x, -1, 1);
    const Tensor squared = square(distance);
    const Tensor mass = 15.0 / 16 * distance * (1 - squared * (2.0 / 3 - 0.2 * squared));
    total = total.defined() ? total + mass : mass;
  }
  return total;
}

// From [dims, 1, samples] to [dims, count, samples].
Tensor separable(const Part& part, const Tensor& x) {
  if (part.kind == Kind::identity) return x * part.scale + part.offset;
  if (part.kind == Kind::blob) {
    const Tensor mass = blob_mass(x, counted(part.count + 1, x.dtype(), x.device()), part.count);
    return slice(mass, 1, 1, part.count + 1) - slice(mass, 1, 0, part.count);
  }
  const int octaves = part.kind == Kind::frequency ? part.count / 2 : part.count;
  const Tensor octave = counted(octaves, DType::int64, x.device());
  const Tensor turns = 0.5 * astype(bitwise_left_shift(1, octave), x.dtype()) * x;
  if (part.kind == Kind::triangle) {
    return 4 * abs(fraction_of(turns + 0.25 * astype(octave, x.dtype())) - 0.5) - 1;
  }
  const Tensor angle = 2 * std::numbers::pi * fraction_of(turns);
  return stack({sin(angle), cos(angle)}, 2);
}

// See for_harmonics.
Tensor harmonics(int degree, const Tensor& inputs) {
  const Tensors direction = unstack(2 * inputs - 1);
  const Tensor& z = direction[2];
  Tensors columns(size_t{1} * degree * degree);
  Tensor real = ones_like(z);
  Tensor imaginary = zeros_like(z);
  float start = 0;
  for (int order = 0; order < degree; ++order) {
    start = harmonic_start(order, start);
    Tensor height = full_like(z, start);
    Tensor lower = zeros_like(z);
    for (int band = order; band < degree; ++band) {
      columns[band * (band + 1) - order] = height * imaginary;
      columns[band * (band + 1) + order] = height * real;
      const float rise = harmonic_rise(band + 1, order);
      height = rise * (z * height - std::exchange(lower, height / rise));
    }
    const Tensor turned = real * direction[0] - imaginary * direction[1];
    imaginary = real * direction[1] + imaginary * direction[0];
    real = turned;
  }
  return stack(columns);
}

// From [dims, samples] and the level's own parameters to [features, samples].
Tensor level_features(const Part& level, const Tensor& x, const Tensor& table) {
  // Rounded once, as by a fused multiply and add.
  const Tensor place = astype(astype(x, DType::float64) * level.scale + 0.5, x.dtype());
  const Tensor cell = floor(stop_gradient(place));
  const Tensor whole = astype(where(less(abs(cell), cell_limit), cell, 0), DType::int64);
  const Tensors lower = unstack(astype(whole, DType::uint32));
  Tensor upper = place - cell;
  if (level.interpolation == Interpolation::smoothstep) upper = square(upper) * (3 - 2 * upper);
  const Tensors upper_weights = unstack(upper);

  // Each axis doubles the corners: [corners, samples].
  const bool nearest = level.interpolation == Interpolation::nearest;
  const int64_t samples = x.size(1);
  const Tensor sides = expand_dims(counted(nearest ? 1 : 2, DType::uint32, x.device()), 1);
  Tensor entries = zeros({1, samples}, DType::uint32, x.device());
  Tensor weights = ones({1, samples}, x.dtype(), x.device());
  for (int dim = 0; dim < level.dims; ++dim) {
    const Tensor terms = (lower[dim] + sides) * level.factors[dim];
    entries = flatten(level.hashed ? bitwise_xor(entries, terms) : entries + terms, 0, 1);
    if (nearest) continue;
    const Tensor pair = stack({1 - upper_weights[dim], upper_weights[dim]});
    weights = flatten(expand_dims(pair, 1) * weights, 0, 1);
  }
  const Tensor places = astype(remainder(entries, level.size), DType::int64) * level.count +
                        expand_dims(counted(level.count, DType::int64, x.device()), 1);
  return sum(take(table, places, 0, IndexMode::clip) * weights, {.axes = 1});
}

// Blocks of rows, by their first columns.
class Columns {
 public:
  void put(int column, Tensor rows) { blocks_[column] = std::move(rows); }

  Tensor joined(int first, int count) const {
    Tensors blocks;
    for (auto at = blocks_.lower_bound(first); at != blocks_.lower_bound(first + count); ++at) {
      blocks.push_back(at->second);
    }
    return blocks.size() == 1 ? blocks.front() : concat(blocks);
  }

  Tensor reduced(const Part& part) const {
    Tensor total = joined(part.input, part.count);
    for (int run = 1; run < part.dims; ++run) {
      const Tensor next = joined(part.input + run * part.count, part.count);
      total = part.kind == Kind::sum ? total + next : total * next;
    }
    return total;
  }

 private:
  std::map<int, Tensor> blocks_;
};

// Each part's parameters, in one split, so that their gradients are joined in one step.
Tensors tables_of(const Architecture& field, const Tensor& parameters) {
  std::vector<int64_t> starts;
  for (size_t index = 1; index < field.parts.size(); ++index) {
    starts.push_back(field.parts[index].first);
  }
  return split_at(parameters, starts);
}

Tensor activated(Activation activation, const Tensor& x) {
  switch (activation) {
    case Activation::relu:
      return relu(x);
    case Activation::leaky_relu:
      return nn::leaky_relu(x, 0.01);
    case Activation::silu:
      return nn::silu(x);
    case Activation::exponential:
      return exp(x);
    case Activation::sine:
      return sin(x);
    case Activation::sigmoid:
      return sigmoid(x);
    case Activation::tanh:
      return tanh(x);
    case Activation::softplus:
      return nn::softplus(x, sharpness);
    case Activation::squareplus:
      return 0.5 * (x + hypot(x, 2 / double{sharpness}));
    default:
      return x;
  }
}

// [..., 1]
Tensor luminance(const Tensor& outputs) {
  const auto channel = [&](int64_t index) {
    const Tensor first = slice(outputs, -1, index, index + 1);
    return outputs.size(-1) < 6 ? first : first + slice(outputs, -1, index + 3, index + 4);
  };
  return 0.299 * channel(0) + 0.587 * channel(1) + 0.114 * channel(2);
}

Tensor loss_terms(Loss loss, const Tensor& outputs, const Tensor& targets, Operand pdf) {
  constexpr double epsilon = 0.01;
  const Tensor error = outputs - targets;
  const Tensor fixed = stop_gradient(outputs);
  switch (loss) {
    case Loss::l1:
      return abs(error);
    case Loss::relative_l2:
      return square(error) / (square(fixed) + epsilon);
    case Loss::relative_l2_luminance:
      return square(error) / (square(luminance(fixed)) + epsilon);
    case Loss::relative_l1:
      return abs(error) / (abs(fixed) + epsilon);
    case Loss::mape:
      return abs(error) / (abs(stop_gradient(targets)) + epsilon);
    case Loss::smape:
      return abs(error) / (0.5 * (abs(fixed) + abs(stop_gradient(targets))) + epsilon);
    case Loss::cross_entropy:
      return -targets * log(outputs);
    case Loss::variance:
      return square(targets) / outputs - square(targets) / pdf;
    default:
      return square(error);
  }
}

}  // namespace

Tensor decomposed_encoding(const Architecture& field, const Tensor& inputs,
                           const Tensor& parameters) {
  if (field.encoded_width == 0) return slice(inputs, 1, 0, 0);
  const int64_t samples = inputs.size(0);
  const Tensor positions = contiguous(matrix_transpose(inputs));
  const Tensors tables = tables_of(field, parameters);
  Columns columns;
  for (size_t index = 0; index < field.parts.size(); ++index) {
    const Part& part = field.parts[index];
    const auto own = [&] { return slice(positions, 0, part.input, part.input + part.dims); };
    const auto rows = [&] {
      switch (part.kind) {
        case Kind::constant:
          return full({part.count, samples}, part.offset, inputs.dtype(), inputs.device());
        case Kind::harmonics:
          return harmonics(part.count, own());
        case Kind::level:
          return level_features(part, own(), tables[index]);
        case Kind::sum:
        case Kind::product:
          return columns.reduced(part);
        default:
          return flatten(separable(part, expand_dims(own(), 1)), 0, -2);
      }
    };
    columns.put(part.column, rows());
  }
  return matrix_transpose(columns.joined(0, field.encoded_width));
}

Tensor decomposed_network(const Architecture& field, const Tensor& columns, const Tensor& weights,
                          DType precision) {
  std::vector<int64_t> starts;
  for (const Matrix& matrix : field.matrices) starts.push_back(matrix.first);
  const Tensors pieces = split_at(astype(weights, precision), starts);
  const auto product = [&](const Tensor& x, size_t layer, int64_t outputs) {
    const Matrix& matrix = field.matrices[layer];
    const Tensor rows = reshape(pieces[layer + 1], {matrix.rows, matrix.columns});
    return matmul(x, matrix_transpose(slice(rows, 0, 0, outputs)));
  };
  Tensor x = astype(columns, precision);
  const size_t last = field.matrices.size() - 1;
  for (size_t layer = 0; layer < last; ++layer) {
    x = activated(field.activation, product(x, layer, field.matrices[layer].rows));
  }
  return activated(field.output_activation,
                   astype(product(x, last, field.output_dims), columns.dtype()));
}

Tensor decomposed_loss(Loss loss, const Tensor& outputs, const Tensor& targets, const Tensor& pdf) {
  if (!pdf.defined()) return mean(loss_terms(loss, outputs, targets, 1));
  return mean(loss_terms(loss, outputs, targets, pdf) / pdf);
}

}  // namespace treadle::fields
