// Reads rows back out of packed panels.

#include <algorithm>
#include <functional>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/element_reader.h"
#include "backends/cpu/for_rows.h"
#include "backends/cpu/packed_layout.h"
#include "backends/cpu/vector/quantize.h"

namespace treadle::cpu {
namespace {

template <int Bits>
int level_in(uint32_t word, int index) {
  const uint32_t field = word >> bit_in_word(Bits, index);
  if constexpr (Bits == 16) return static_cast<int16_t>(field);
  if constexpr (Bits == 8) return static_cast<int8_t>(field);
  return int4_levels[field % 16];
}

template <int Bits>
void unpack_integers(const PackedLayout& layout, const std::byte* block, int64_t lane,
                     std::span<float> output) {
  constexpr int per_word = 32 / Bits;
  const int64_t size = layout.format->block_inputs;
  for (int64_t first = 0; first < std::ssize(output); first += size) {
    const float scale = bfloat16_to_float(read_unaligned<uint32_t>(block, lane) >> 16);
    const auto count = static_cast<unsigned>(std::min(size, std::ssize(output) - first));
    for (unsigned i = 0; i < count; ++i) {
      const auto word = read_unaligned<uint32_t>(block + (1 + i / per_word) * line_bytes, lane);
      const auto level = static_cast<float>(level_in<Bits>(word, i % per_word));
      output[first + i] = scale * level;
    }
    block += layout.block_bytes();
  }
  mix_inputs(output);
  const float* means = layout.means();
  const float* spreads = layout.spreads();
  for (size_t i = 0; i < output.size(); ++i) output[i] = means[i] + spreads[i] * output[i];
}

template <class Element, class Widen>
void unpack_floats(const std::byte* panel, int64_t lane, std::span<float> output, Widen widen) {
  for (int64_t i = 0; i < std::ssize(output); ++i) {
    output[i] = widen(read_unaligned<Element>(panel, i * panel_width + lane));
  }
}

void unpack_row(const PackedLayout& layout, int64_t row, std::span<float> output) {
  const std::byte* panel = layout.panel(row / panel_width);
  const int64_t lane = row % panel_width;
  switch (layout.type) {
    case WeightType::float32:
      return unpack_floats<float>(panel, lane, output, std::identity());
    case WeightType::float16:
      return unpack_floats<uint16_t>(panel, lane, output, float16_to_float);
    case WeightType::bfloat16:
      return unpack_floats<uint16_t>(panel, lane, output, bfloat16_to_float);
    case WeightType::int16:
      return unpack_integers<16>(layout, panel, lane, output);
    case WeightType::int8:
      return unpack_integers<8>(layout, panel, lane, output);
    case WeightType::int4:
      return unpack_integers<4>(layout, panel, lane, output);
  }
}

}  // namespace

void CpuBackend::embedding(const PackedView& table, const int32_t* ids, float scale,
                           OutputRows output) const {
  const PackedLayout layout(table);
  for_rows(output.rows, output.columns, [&](int64_t row) {
    const std::span values(output[row], output.columns);
    unpack_row(layout, ids[row], values);
    for (float& value : values) value *= scale;
  });
}

}  // namespace treadle::cpu
