// Each lane of a vector is one output of a panel, so a block's scales are found side by side.

#include <algorithm>

#include "backends/cpu/unroll.h"
#include "backends/cpu/vector/quantize.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/quantize_weights.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/hadamard-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

// One vector's outputs of a block, in whole steps.
struct Block {
  const float* values;
  int64_t count;

  HWY_INLINE Floats operator[](int64_t input) const { return load(values + input * panel_width); }
};

// A weight as it is stored, and as it is multiplied.
struct Rounded {
  Ints code;
  Ints level;
};

// A carry of 0xFFFF rounds away from zero, and 0x8000 to the nearest.
HWY_INLINE Floats to_bfloat16(Floats value, int32_t carry) {
  const Ints bits = hn::BitCast(ints, value) + hn::Set(ints, carry);
  return hn::BitCast(floats, hn::And(bits, hn::Set(ints, -65536)));
}

// The weight of the largest magnitude.
Floats extreme_of(Block block) {
  Floats extreme = splat(0);
  for (int64_t i = 0; i < block.count; ++i) {
    extreme = hn::IfThenElse(hn::Abs(block[i]) > hn::Abs(extreme), block[i], extreme);
  }
  return extreme;
}

struct Int16 {
  static constexpr int bits = 16;

  static Floats scale_for(Block block) {
    const Floats scale = hn::Abs(extreme_of(block)) * splat(1.0F / int16_max_level);
    return to_bfloat16(hn::Max(scale, splat(min_scale)), 0xFFFF);
  }
  static HWY_INLINE Rounded round(Floats value) {
    const Ints level = hn::NearestInt(value);
    return {level, level};
  }
};

struct Int8 : Int16 {
  static constexpr int bits = 8;

  // The least scale that keeps each weight and each quad within its limit.
  static Floats scale_for(Block block) {
    Floats quad = splat(0);  // twice the larger of the positive and the negative weights' sums
    for (int64_t step = 0; step < block.count; step += int8_format.step_inputs) {
      for (const int64_t first : {step, step + 2}) {
        Floats sum = splat(0);
        Floats magnitudes = splat(0);
        TREADLE_UNROLL for (const int64_t input : {first, first + 1, first + 4, first + 5}) {
          sum = sum + block[input];
          magnitudes = magnitudes + hn::Abs(block[input]);
        }
        quad = hn::Max(quad, magnitudes + hn::Abs(sum));
      }
    }
    // Four roundings add at most 2 to a sum, so one below 127 ends at 128 or less, and no single
    // weight passes 127.
    const Floats scale = quad * splat(0.5F / (int8_max_quad_sum - 1.01F));
    return to_bfloat16(hn::Max(scale, splat(min_scale)), 0xFFFF);
  }
};

struct Int4 {
  static constexpr int bits = 4;

  // Puts the extreme weight near either end of the levels, refits the scale to the levels that the
  // weights then get, and keeps the scale with the least squared error.
  static Floats scale_for(Block block) {
    const Floats extreme = extreme_of(block);
    const auto usable = hn::Abs(extreme) > splat(64 * min_scale);
    Floats best = splat(min_scale);
    Floats best_fit = splat(0);
    for (const float end : {-36.0F, -34.0F, -32.0F, -30.0F, -28.0F, 26.0F, 28.0F, 30.0F}) {
      const Floats inverse = hn::IfThenElseZero(usable, splat(end) / extreme);
      Floats products = splat(0);
      Floats squares = splat(min_scale);
      for (int64_t i = 0; i < block.count; ++i) {
        const Floats value = block[i] * inverse;
        const Floats level = hn::ConvertTo(floats, round(value).level);
        products = hn::MulAdd(value, level, products);
        squares = hn::MulAdd(level, level, squares);
      }
      const Floats factor = products / squares * splat(1 / end);
      const Floats fit = factor * products * splat(1 / end);
      best = hn::IfThenElse(fit > best_fit, factor * extreme, best);
      best_fit = hn::Max(fit, best_fit);
    }
    return to_bfloat16(best, 0x8000);
  }

  static HWY_INLINE Rounded round(Floats value) {
    Rounded rounded{hn::Zero(ints), hn::Set(ints, int4_levels[0])};
    TREADLE_UNROLL for (int code = 1; code < 16; ++code) {
      const float middle = static_cast<float>(int4_levels[code - 1] + int4_levels[code]) / 2;
      const Ints above = hn::BitCast(ints, hn::VecFromMask(floats, value > splat(middle)));
      const Ints gap = hn::Set(ints, int4_levels[code] - int4_levels[code - 1]);
      rounded = {rounded.code - above, rounded.level + hn::And(above, gap)};
    }
    return rounded;
  }
};

// `words` is the block's lines at this vector's outputs.
template <class Format>
void quantize_block(Block block, int32_t* words) {
  constexpr int per_word = 32 / Format::bits;
  const Floats scale = Format::scale_for(block);
  const Floats inverse = splat(1) / scale;
  Floats poison = splat(0);  // becomes NaN if a weight isn't finite
  Ints sum = hn::Zero(ints);
  for (int64_t first = 0; first < block.count; first += per_word) {
    Ints word = hn::Zero(ints);
    TREADLE_UNROLL for (int i = 0; i < per_word; ++i) {
      const Rounded weight = Format::round(block[first + i] * inverse);
      poison = hn::MulAdd(block[first + i], splat(0), poison);
      sum = sum + weight.level;
      const Ints field = hn::And(weight.code, hn::Set(ints, (1 << Format::bits) - 1));
      word = hn::Or(word, hn::ShiftLeftSame(field, bit_in_word(Format::bits, i)));
    }
    hn::StoreU(word, ints, words + (1 + first / per_word) * panel_width);
  }
  const Ints high = hn::And(hn::BitCast(ints, scale + poison), hn::Set(ints, -65536));
  hn::StoreU(hn::Or(high, hn::And(sum, hn::Set(ints, 0xFFFF))), ints, words);
}

void mix_panel(float* values, int64_t inputs) {
  for (int64_t first = 0; first + mixed_inputs <= inputs; first += mixed_inputs) {
    for (int64_t lane = 0; lane < panel_width; lane += lanes) {
      float* column = values + first * panel_width + lane;
      Floats run[mixed_inputs];
      for (int64_t i = 0; i < mixed_inputs; ++i) {
        run[i] = load(column + i * panel_width) * splat(hadamard_factor);
      }
      mix_vectors<mixed_inputs>(run);
      for (int64_t i = 0; i < mixed_inputs; ++i) store(run[i], column + i * panel_width);
    }
  }
}

void quantize_weights(float* values, int64_t inputs, const PackedLayout& layout, std::byte* panel) {
  for (int64_t input = 0; input < inputs; ++input) {
    const Floats mean = splat(layout.means()[input]);
    const Floats inverse = splat(1 / layout.spreads()[input]);
    for (int64_t i = input * panel_width; i < (input + 1) * panel_width; i += lanes) {
      store((load(values + i) - mean) * inverse, values + i);
    }
  }
  mix_panel(values, inputs);
  std::fill(values + inputs * panel_width, values + layout.depth * panel_width, 0.0F);
  auto* quantize = quantize_block<Int8>;
  if (layout.type == WeightType::int16) quantize = quantize_block<Int16>;
  if (layout.type == WeightType::int4) quantize = quantize_block<Int4>;
  const int64_t size = layout.format->block_inputs;
  for (int64_t first = 0; first < layout.depth; first += size, panel += layout.block_bytes()) {
    for (int64_t lane = 0; lane < panel_width; lane += lanes) {
      quantize({values + first * panel_width + lane, std::min(size, layout.depth - first)},
               reinterpret_cast<int32_t*>(panel) + lane);
    }
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(quantize_weights);

void quantize_panel(float* values, int64_t inputs, const PackedLayout& layout, std::byte* panel) {
  HWY_DYNAMIC_DISPATCH(quantize_weights)(values, inputs, layout, panel);
}

}  // namespace treadle::cpu
#endif
