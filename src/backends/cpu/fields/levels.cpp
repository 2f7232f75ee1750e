// The levels of a grid. Vectors find a tile's corners, and then plain loads fetch the entries,
// since gather instructions are no faster, and on many CPUs much slower.

#include <algorithm>
#include <bit>

#include "backends/cpu/fields/tile.h"
#include "backends/cpu/unroll.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/fields/levels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

using fields::Interpolation;
using fields::max_grid_dims;
using fields::Part;

constexpr hn::RebindToUnsigned<FloatTag> words;
using Words = hn::Vec<decltype(words)>;
constexpr int max_corners = 1 << max_grid_dims;

// Bit d of a corner's number says whether it is the upper one along axis d.
struct alignas(64) Corners {
  uint32_t entries[max_corners][field_tile];
  float weights[max_corners][field_tile];
  float fractions[max_grid_dims][field_tile];  // before any smoothing
  int count;
};

HWY_INLINE Floats smoothed(const Part& level, Floats fraction) {
  if (level.interpolation != Interpolation::smoothstep) return fraction;
  return fraction * fraction * hn::NegMulAdd(splat(2), fraction, splat(3));
}

HWY_NOINLINE void wrap_entries(uint32_t size, int64_t first, Corners& corners) {
  for (int corner = 0; corner < corners.count; ++corner) {
    uint32_t* entries = corners.entries[corner] + first;
    for (int64_t i = 0; i < lanes; ++i) {
      if (entries[i] >= size) entries[i] %= size;
    }
  }
}

template <int Dims>
void locate_in(const Part& given, Positions positions, int64_t count, Corners& corners) {
  const Part level = given;  // a copy, which the stores can't change
  const bool masks = std::has_single_bit(level.size);
  const Words size = hn::Set(words, level.size);
  corners.count = level.interpolation == Interpolation::nearest ? 1 : 1 << Dims;
  for (int64_t i = 0; i < count; i += lanes) {
    Words entries[1 << Dims];
    Floats weights[1 << Dims];
    entries[0] = hn::Zero(words);
    weights[0] = splat(1);
    TREADLE_UNROLL for (int dim = 0; dim < Dims; ++dim) {
      const Floats x = load(positions[level.input + dim] + i);
      const Floats place = hn::MulAdd(splat(level.scale), x, splat(0.5F));
      const Floats cell = hn::Floor(place);
      store(place - cell, corners.fractions[dim] + i);
      const Floats upper = smoothed(level, place - cell);
      const Floats safe = hn::IfThenElseZero(hn::Abs(cell) < splat(fields::cell_limit), cell);
      const Words factor = hn::Set(words, level.factors[dim]);
      const Words low = hn::BitCast(words, hn::ConvertTo(ints, safe)) * factor;
      const Words high = low + factor;
      TREADLE_UNROLL for (int corner = 0; corner < 1 << dim; ++corner) {
        const Words before = entries[corner];
        entries[corner + (1 << dim)] = level.hashed ? hn::Xor(before, high) : before + high;
        entries[corner] = level.hashed ? hn::Xor(before, low) : before + low;
        weights[corner + (1 << dim)] = weights[corner] * upper;
        weights[corner] = weights[corner] * (splat(1) - upper);
      }
    }
    if (level.interpolation == Interpolation::nearest) weights[0] = splat(1);
    Words largest = hn::Zero(words);
    TREADLE_UNROLL for (int corner = 0; corner < 1 << Dims; ++corner) {
      // The edge of a dense level wraps around once.
      const Words entry = masks ? hn::And(entries[corner], size - hn::Set(words, 1))
                                : hn::Min(entries[corner], entries[corner] - size);
      largest = hn::Max(largest, entry);
      hn::Store(entry, words, corners.entries[corner] + i);
      store(weights[corner], corners.weights[corner] + i);
    }
    if (!masks && !hn::AllTrue(words, largest < size)) {
      wrap_entries(level.size, i, corners);
    }
  }
}

void locate(const Part& level, Positions positions, int64_t count, Corners& corners) {
  switch (level.dims) {
    case 1:
      return locate_in<1>(level, positions, count, corners);
    case 2:
      return locate_in<2>(level, positions, count, corners);
    case 3:
      return locate_in<3>(level, positions, count, corners);
    default:
      return locate_in<4>(level, positions, count, corners);
  }
}

// Leaves one corner for each sample, drawn with its weight.
void keep_one_corner(const Part& level, int64_t first_sample, int64_t count, Corners& corners) {
  for (int64_t i = 0; i < count; ++i) {
    const float threshold = fields::corner_threshold(first_sample + i, level.level);
    int corner = 0;
    for (int dim = 0; dim < level.dims; ++dim) {
      if (hn::GetLane(smoothed(level, splat(corners.fractions[dim][i]))) > threshold) {
        corner |= 1 << dim;
      }
    }
    corners.entries[0][i] = corners.entries[corner][i];
    corners.weights[0][i] = 1;
  }
  corners.count = 1;
}

// The loops over entries. A Count of 0 stands for any number of corners.
template <int Features, int Count = 0>
struct Entries {
  static constexpr hn::CappedTag<float, Features> tag{};
  static constexpr int step = hn::MaxLanes(tag);

  static void gather(const Corners& corners, const float* table, int64_t count, float* rows,
                     int64_t stride) {
    for (int64_t i = 0; i < count; ++i) {
      for (int feature = 0; feature < Features; feature += step) {
        auto total = hn::Zero(tag);
        TREADLE_UNROLL for (int corner = 0; corner < (Count ? Count : corners.count); ++corner) {
          const float* entry = table + int64_t{corners.entries[corner][i]} * Features;
          total = hn::MulAdd(hn::Set(tag, corners.weights[corner][i]),
                             hn::LoadU(tag, entry + feature), total);
        }
        hn::StoreU(total, tag, rows + i * stride + feature);
      }
    }
  }

  static void scatter(const Corners& corners, const float* rows, int64_t count, float* table) {
    for (int64_t i = 0; i < count; ++i) {
      for (int feature = 0; feature < Features; feature += step) {
        const auto gradient = hn::LoadU(tag, rows + i * Features + feature);
        TREADLE_UNROLL for (int corner = 0; corner < (Count ? Count : corners.count); ++corner) {
          float* entry = table + int64_t{corners.entries[corner][i]} * Features + feature;
          const auto weight = hn::Set(tag, corners.weights[corner][i]);
          hn::StoreU(hn::MulAdd(weight, gradient, hn::LoadU(tag, entry)), tag, entry);
        }
      }
    }
  }

  // Replaces each weight with the product of the corner's entry and the sample's row.
  static void project(Corners& corners, const float* table, int64_t count, const float* rows,
                      int64_t stride) {
    for (int corner = 0; corner < corners.count; ++corner) {
      for (int64_t i = 0; i < count; ++i) {
        const float* entry = table + int64_t{corners.entries[corner][i]} * Features;
        float total = 0;
        for (int feature = 0; feature < Features; ++feature) {
          total += entry[feature] * rows[i * stride + feature];
        }
        corners.weights[corner][i] = total;
      }
    }
  }
};

// Calls `work` with the loops for a level. The commonest have their corners unrolled.
template <class Work>
HWY_INLINE void with_entries(const Part& level, const Corners& corners, Work work) {
  if (level.count == 2 && corners.count == 4) return work(Entries<2, 4>());
  if (level.count == 2 && corners.count == 8) return work(Entries<2, 8>());
  switch (level.count) {
    case 1:
      return work(Entries<1>());
    case 2:
      return work(Entries<2>());
    case 4:
      return work(Entries<4>());
    default:
      return work(Entries<8>());
  }
}

void gather_level(const Part& level, const EncodingTile& tile) {
  Corners corners;
  locate(level, tile.positions, tile.count, corners);
  with_entries(level, corners, [&](auto entries) {
    entries.gather(corners, tile.parameters + level.first, tile.count, tile.columns + level.column,
                   tile.stride);
  });
}

void add_position_gradients(const Part& level, const EncodingTile& tile) {
  if (level.interpolation == Interpolation::nearest) return;
  Corners corners;
  locate(level, tile.positions, tile.count, corners);
  with_entries(level, corners, [&](auto entries) {
    entries.project(corners, tile.parameters + level.first, tile.count,
                    tile.gradients + level.column, tile.stride);
  });
  for (int axis = 0; axis < level.dims; ++axis) {
    float* gradients = tile.position_gradients[level.input + axis];
    for (int64_t i = 0; i < tile.count; i += lanes) {
      // Each axis halves the corners: by their difference along this one, else by interpolation.
      Floats values[max_corners];
      for (int corner = 0; corner < corners.count; ++corner) {
        values[corner] = load(corners.weights[corner] + i);
      }
      for (int dim = level.dims - 1; dim >= 0; --dim) {
        const Floats upper = smoothed(level, load(corners.fractions[dim] + i));
        for (int corner = 0; corner < 1 << dim; ++corner) {
          const Floats rise = values[corner + (1 << dim)] - values[corner];
          values[corner] = dim == axis ? rise : hn::MulAdd(rise, upper, values[corner]);
        }
      }
      Floats slope = splat(level.scale);
      if (level.interpolation == Interpolation::smoothstep) {
        const Floats fraction = load(corners.fractions[axis] + i);
        slope = slope * splat(6) * fraction * (splat(1) - fraction);
      }
      store(hn::MulAdd(values[0], slope, load(gradients + i)), gradients + i);
    }
  }
}

void add_entry_gradients(const Part& level, const LevelGradients& run) {
  Corners corners;
  for (int64_t first = 0; first < run.count; first += field_tile) {
    const int64_t count = std::min(field_tile, run.count - first);
    locate(level, {run.positions.values + first, run.positions.stride}, count, corners);
    if (level.stochastic && corners.count > 1) {
      keep_one_corner(level, run.first_sample + first, count, corners);
    }
    with_entries(level, corners, [&](auto entries) {
      entries.scatter(corners, run.features + first * level.count, count,
                      run.parameters + level.first);
    });
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(gather_level);
HWY_EXPORT(add_position_gradients);
HWY_EXPORT(add_entry_gradients);

void encode_level(const fields::Part& level, const EncodingTile& tile) {
  HWY_DYNAMIC_DISPATCH(gather_level)(level, tile);
}

void backpropagate_level(const fields::Part& level, const EncodingTile& tile) {
  HWY_DYNAMIC_DISPATCH(add_position_gradients)(level, tile);
}

void scatter_level(const fields::Part& level, const LevelGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(add_entry_gradients)(level, gradients);
}

}  // namespace treadle::cpu
#endif
