// The encodings with no parameters. The compiler turns the loops over samples into vectors.

#include <algorithm>

#include "backends/cpu/fields/tile.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/fields/parts.cpp"
#include <hwy/foreach_target.h>
// Only after that:
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

using fields::Part;
using Kind = Part::Kind;

template <Kind Which>
void encode_separable(const Part& part, const EncodingTile& tile) {
  for (int dim = 0; dim < part.dims; ++dim) {
    const float* x = tile.positions[part.input + dim];
    for (int index = 0; index < part.count; ++index) {
      float values[field_tile];
      for (int64_t i = 0; i < field_tile; ++i) {
        values[i] = fields::separable_at<Which>(part, x[i], index).value;
      }
      float* column = tile.columns + part.column + int64_t{dim} * part.count + index;
      for (int64_t i = 0; i < tile.count; ++i) column[i * tile.stride] = values[i];
    }
  }
}

template <Kind Which>
void backpropagate_separable(const Part& part, const EncodingTile& tile) {
  for (int dim = 0; dim < part.dims; ++dim) {
    const float* x = tile.positions[part.input + dim];
    float* total = tile.position_gradients[part.input + dim];
    for (int index = 0; index < part.count; ++index) {
      float slopes[field_tile];
      for (int64_t i = 0; i < field_tile; ++i) {
        slopes[i] = fields::separable_at<Which>(part, x[i], index).slope;
      }
      const float* column = tile.gradients + part.column + int64_t{dim} * part.count + index;
      for (int64_t i = 0; i < tile.count; ++i) total[i] += slopes[i] * column[i * tile.stride];
    }
  }
}

template <class Visit>
HWY_INLINE void visit_harmonics(const Part& part, const EncodingTile& tile, int64_t sample,
                                Visit visit) {
  float direction[3];
  for (int dim = 0; dim < 3; ++dim) direction[dim] = tile.positions[part.input + dim][sample];
  fields::for_harmonics(part.count, direction, visit);
}

void encode_rows(const Part& part, const EncodingTile& tile) {
  for (int64_t i = 0; i < tile.count; ++i) {
    float* row = tile.columns + i * tile.stride;
    float* own = row + part.column;
    if (part.kind == Kind::constant) {
      std::fill_n(own, part.count, part.offset);
    } else if (part.kind == Kind::harmonics) {
      visit_harmonics(part, tile, i,
                      [own](int index, float value, float, float, float) { own[index] = value; });
    } else {
      for (int index = 0; index < part.count; ++index) own[index] = reduced(part, row, index);
    }
  }
}

void backpropagate_harmonics(const Part& part, const EncodingTile& tile) {
  for (int64_t i = 0; i < tile.count; ++i) {
    const float* own = tile.gradients + i * tile.stride + part.column;
    float totals[3] = {};
    visit_harmonics(part, tile, i, [&](int index, float, float by_x, float by_y, float by_z) {
      totals[0] += own[index] * by_x;
      totals[1] += own[index] * by_y;
      totals[2] += own[index] * by_z;
    });
    for (int dim = 0; dim < 3; ++dim) tile.position_gradients[part.input + dim][i] += totals[dim];
  }
}

void encode_any(const Part& part, const EncodingTile& tile) {
  switch (part.kind) {
    case Kind::identity:
      return encode_separable<Kind::identity>(part, tile);
    case Kind::frequency:
      return encode_separable<Kind::frequency>(part, tile);
    case Kind::triangle:
      return encode_separable<Kind::triangle>(part, tile);
    case Kind::blob:
      return encode_separable<Kind::blob>(part, tile);
    default:
      return encode_rows(part, tile);
  }
}

void backpropagate_any(const Part& part, const EncodingTile& tile) {
  if (part.kind == Kind::sum || part.kind == Kind::product) {
    for (int64_t i = 0; i < tile.count; ++i) {
      spread(part, tile.columns + i * tile.stride, tile.gradients + i * tile.stride);
    }
  }
  if (tile.position_gradients.values == nullptr) return;
  switch (part.kind) {
    case Kind::identity:
      return backpropagate_separable<Kind::identity>(part, tile);
    case Kind::frequency:
      return backpropagate_separable<Kind::frequency>(part, tile);
    case Kind::triangle:
      return backpropagate_separable<Kind::triangle>(part, tile);
    case Kind::blob:
      return backpropagate_separable<Kind::blob>(part, tile);
    case Kind::harmonics:
      return backpropagate_harmonics(part, tile);
    default:
      return;
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(encode_any);
HWY_EXPORT(backpropagate_any);

void encode_part(const fields::Part& part, const EncodingTile& tile) {
  HWY_DYNAMIC_DISPATCH(encode_any)(part, tile);
}

void backpropagate_part(const fields::Part& part, const EncodingTile& tile) {
  HWY_DYNAMIC_DISPATCH(backpropagate_any)(part, tile);
}

}  // namespace treadle::cpu
#endif
