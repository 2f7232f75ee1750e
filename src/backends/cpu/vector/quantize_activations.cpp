#include <algorithm>

#include "backends/cpu/vector/quantize.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/quantize_activations.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/hadamard-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t run_vectors = mixed_inputs / lanes;
// Whole blocks of any format, and whole runs.
constexpr int64_t chunk_inputs = 128;

// Values that lie from −below to above.
struct Block {
  const float* values;
  int64_t count;
  float below;
  float above;
};

HWY_INLINE Block measure(const float* values, int64_t count) {
  Floats lowest = splat(0);
  Floats highest = splat(0);
  for (int64_t i = 0; i < count; i += lanes) {
    lowest = hn::Min(lowest, load(values + i));
    highest = hn::Max(highest, load(values + i));
  }
  return {values, count, max_of(hn::Neg(lowest)), max_of(highest)};
}

HWY_INLINE ActivationBlock store_halves(const Block& block, int16_t* levels) {
  const hn::Rebind<int16_t, FloatTag> halves;
  const float scale =
      std::max(std::max(block.below, block.above) * (1.0F / int16_max_level), min_scale);
  const Floats inverse = splat(1 / scale);
  for (int64_t i = 0; i < block.count; i += lanes) {
    const Ints level = hn::NearestInt(load(block.values + i) * inverse);
    hn::StoreU(hn::DemoteTo(halves, level), halves, levels + i);
  }
  return {scale, 0};
}

HWY_INLINE ActivationBlock store_bytes(const Block& block, int shift, uint8_t* levels) {
  const hn::Rebind<uint8_t, FloatTag> bytes;
  const hn::Rebind<uint32_t, FloatTag> words;
  // A little less than 255 steps, so that two roundings never reach 256.
  constexpr float step = 1 / 254.99F;
  // Adding this rounds to an integer, and leaves it in the lowest bits.
  constexpr float shifter = 0x1.8p23F;
  const float scale = std::max(block.below * step + block.above * step, min_scale);
  const Floats inverse = splat(1 / scale);
  // Rounded just as the levels are, or the lowest value could get the level −1.
  const Floats origin =
      hn::MulAdd(splat(block.below), inverse, splat(shifter - static_cast<float>(shift)));
  for (int64_t i = 0; i < block.count; i += lanes) {
    const Floats level = hn::MulAdd(load(block.values + i), inverse, origin);
    hn::StoreU(hn::TruncateTo(bytes, hn::BitCast(words, level)), bytes, levels + i);
  }
  return {scale, static_cast<int32_t>(-hn::GetLane(hn::BitCast(words, origin)) & 0xFFFF)};
}

// Writes what the quantized weights multiply, in whole vectors, and returns the products with the
// means.
HWY_INLINE Floats prepare(const float* row, const float* means, const float* spreads, int64_t count,
                          float* values) {
  Floats offset = splat(0);
  int64_t i = 0;
  for (; i + mixed_inputs <= count; i += mixed_inputs) {
    Floats run[run_vectors];
    TREADLE_UNROLL for (int64_t v = 0; v < run_vectors; ++v) {
      const Floats input = load(row + i + v * lanes);
      offset = hn::MulAdd(input, load(means + i + v * lanes), offset);
      run[v] = input * load(spreads + i + v * lanes);
    }
    mix_run(run);
    TREADLE_UNROLL for (int64_t v = 0; v < run_vectors; ++v) store(run[v], values + i + v * lanes);
  }
  for (; i < count; i += lanes) {
    const Floats input = load(row + i, count - i);
    offset = hn::MulAdd(input, load(means + i, count - i), offset);
    store(input * load(spreads + i, count - i), values + i);
  }
  return offset;
}

float quantize_activations(const float* row, int64_t inputs, const PackedLayout& layout,
                           bool signed_bytes, std::byte* levels, ActivationBlock* blocks) {
  const int64_t size = layout.format->block_inputs;
  Floats offset = splat(0);
  for (int64_t first = 0; first < inputs; first += chunk_inputs) {
    alignas(64) float values[chunk_inputs];
    const int64_t count = std::min(chunk_inputs, inputs - first);
    offset = offset +
             prepare(row + first, layout.means() + first, layout.spreads() + first, count, values);
    for (int64_t i = 0; i < count; i += size) {
      const Block block = measure(values + i, std::min(size, count - i));
      *blocks++ = layout.type == WeightType::int16
                      ? store_halves(block, reinterpret_cast<int16_t*>(levels) + first + i)
                      : store_bytes(block, signed_bytes ? 128 : 0,
                                    reinterpret_cast<uint8_t*>(levels) + first + i);
    }
  }
  return sum_of(offset);
}

void mix_in_place(float* values, int64_t count) {
  for (int64_t i = 0; i + mixed_inputs <= count; i += mixed_inputs) {
    Floats run[run_vectors];
    for (int64_t v = 0; v < run_vectors; ++v) run[v] = load(values + i + v * lanes);
    mix_run(run);
    for (int64_t v = 0; v < run_vectors; ++v) store(run[v], values + i + v * lanes);
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(quantize_activations);
HWY_EXPORT(mix_in_place);

void mix_inputs(std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(mix_in_place)(values.data(), std::ssize(values));
}

float quantize_row(const float* row, int64_t inputs, const PackedLayout& layout, bool signed_bytes,
                   std::byte* levels, ActivationBlock* blocks) {
  return HWY_DYNAMIC_DISPATCH(quantize_activations)(row, inputs, layout, signed_bytes, levels,
                                                    blocks);
}

}  // namespace treadle::cpu
#endif
