#include <algorithm>
#include <numeric>

#include "backends/cpu/fields/tile.h"

namespace treadle::cpu {
namespace {

using fields::Loss;

// An output at a time, so that the compiler can turn the loop over the samples into vectors.
template <Loss Which>
float apply(const LossTile& tile) {
  const auto& [values, slopes, count, dims, stride] = tile.outputs;
  float luminances[field_tile] = {};
  for (int64_t i = 0; Which == Loss::relative_l2_luminance && i < count; ++i) {
    luminances[i] = fields::luminance_of(values + i * stride, static_cast<int>(dims));
  }
  float totals[field_tile] = {};
  float outputs[field_tile];
  float targets[field_tile];
  float densities[field_tile];
  std::fill_n(densities, field_tile, 1.0F);
  for (int64_t dim = 0; dim < dims; ++dim) {
    for (int64_t i = 0; tile.pdf != nullptr && i < count; ++i) {
      densities[i] = tile.pdf[i * dims + dim];
    }
    for (int64_t i = 0; i < count; ++i) {
      outputs[i] = values[i * stride + dim];
      targets[i] = tile.targets[i * dims + dim];
    }
    float gradients[field_tile];
    for (int64_t i = 0; i < count; ++i) {
      const auto term = loss_term(Which, outputs[i], targets[i], densities[i], luminances[i]);
      totals[i] += term.value;
      gradients[i] = term.slope * tile.share;
    }
    for (int64_t i = 0; i < count; ++i) tile.gradients[i * stride + dim] = gradients[i];
  }
  return std::accumulate(totals, totals + count, 0.0F);
}

}  // namespace

float apply_loss(Loss loss, const LossTile& tile) {
  using enum Loss;
  switch (loss) {
    case l1:
      return apply<l1>(tile);
    case relative_l2:
      return apply<relative_l2>(tile);
    case relative_l2_luminance:
      return apply<relative_l2_luminance>(tile);
    case relative_l1:
      return apply<relative_l1>(tile);
    case mape:
      return apply<mape>(tile);
    case smape:
      return apply<smape>(tile);
    case cross_entropy:
      return apply<cross_entropy>(tile);
    case variance:
      return apply<variance>(tile);
    default:
      return apply<l2>(tile);
  }
}

}  // namespace treadle::cpu
