// Turns checkpoint matrices into panels, and reads rows back out of them.

#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/element_reader.h"
#include "backends/cpu/for_rows.h"
#include "backends/cpu/packed_layout.h"
#include "backends/cpu/vector/quantize.h"
#include "core/storage.h"

namespace treadle::cpu {
namespace {

// Source bytes to read before giving a mapped file's pages back.
constexpr int64_t batch_bytes = int64_t{8} << 20;
// Means and spreads only steer the rounding, so an even sample of the panels is enough.
constexpr int64_t sampled_panels = 32;
// The power of an input's spread that moves to the activations. Against float32, gpt2, SmolLM2 and
// the T5s diverge least between 0.5 and 1; at 0, gpt2 diverges twenty times as much.
constexpr double moved_spread = 0.75;

// The stacked parts, seen as float32 panels.
class PanelSource {
 public:
  PanelSource(std::span<const Tensor> parts, const PackedWeight& weight)
      : parts_(parts), weight_(weight) {}

  // Fills `panel`, which is [inputs][16], and returns how many of the 16 outputs exist.
  int64_t read(int64_t index, float* panel) const {
    const int64_t first = index / (weight_.gated ? 2 : 1) * panel_width;
    const int64_t count = std::min(panel_width, weight_.outputs - first);
    if (count < panel_width) std::fill_n(panel, weight_.inputs * panel_width, 0.0F);
    // Where the panel starts, relative to the part at hand.
    int64_t start = first + (weight_.gated ? index % 2 * weight_.outputs : 0);
    for (const Tensor& part : parts_) {
      const int64_t begin = std::max<int64_t>(start, 0);
      const int64_t end = std::min(start + count, part.size(0));
      if (begin < end) transpose_rows(part, begin, end, panel + (begin - start));
      start -= part.size(0);
    }
    return count;
  }

  void done_reading() const {
    for (const Tensor& part : parts_) {
      const int64_t last =
          (part.size(0) - 1) * part.stride(0) + (part.size(1) - 1) * part.stride(1);
      part.storage()->done_reading(part.data(), (last + 1) * size_of(part.dtype()));
    }
  }

 private:
  // Goes square by square, so that rows a power of two apart don't evict each other.
  static void transpose_rows(const Tensor& part, int64_t begin, int64_t end, float* panel) {
    const int64_t inputs = part.size(1);
    const int64_t row_stride = part.stride(0);
    const int64_t input_stride = part.stride(1);
    with_element_reader(part, [&](auto read) {
      for (int64_t first = 0; first < inputs; first += panel_width) {
        const int64_t last = std::min(first + panel_width, inputs);
        for (int64_t row = begin; row < end; ++row) {
          for (int64_t input = first; input < last; ++input) {
            panel[input * panel_width + row - begin] =
                read(row * row_stride + input * input_stride);
          }
        }
      }
    });
  }

  std::span<const Tensor> parts_;
  const PackedWeight& weight_;
};

void measure_inputs(const PanelSource& source, int64_t inputs, const PackedLayout& layout) {
  const Tensor scratch = Tensor::empty({inputs, panel_width});
  std::vector<double> sums(inputs);
  std::vector<double> squares(inputs);
  double outputs = 0;
  const int64_t samples = std::min(layout.panel_count, sampled_panels);
  for (int64_t sample = 0; sample < samples; ++sample) {
    // The offset takes turns between the two halves of a gated weight.
    const int64_t stride = layout.panel_count / samples;
    const int64_t index =
        sample * layout.panel_count / samples + sample % std::min<int64_t>(stride, 2);
    outputs += static_cast<double>(source.read(index, scratch.data<float>()));
    for (int64_t input = 0; input < inputs; ++input) {
      const float* values = scratch.data<float>() + input * panel_width;
      float sum = 0;
      float square = 0;
      for (int64_t lane = 0; lane < panel_width; ++lane) {
        sum += values[lane];
        square += values[lane] * values[lane];
      }
      sums[input] += sum;
      squares[input] += square;
    }
  }
  std::fill_n(layout.means(), 2 * layout.depth, 0.0F);
  double typical = 0;
  for (int64_t input = 0; input < inputs; ++input) {
    const double mean = sums[input] / outputs;
    squares[input] = std::sqrt(std::max(squares[input] / outputs - mean * mean, 0.0));
    typical += squares[input] / static_cast<double>(inputs);
    layout.means()[input] = static_cast<float>(mean);
  }
  for (int64_t input = 0; input < inputs; ++input) {
    const double ratio = typical > 0 && std::isfinite(typical) ? squares[input] / typical : 1;
    layout.spreads()[input] =
        static_cast<float>(std::pow(std::clamp(ratio, 1.0 / 16, 16.0), moved_spread));
  }
}

void unpack_int8_row(const PackedLayout& layout, int64_t row, std::span<float> output) {
  const int64_t lane = row % panel_width;
  const std::byte* block = layout.panel(row / panel_width);
  for (int64_t first = 0; first < std::ssize(output); first += int8_block_inputs) {
    const float scale = bfloat16_to_float(read_unaligned<uint32_t>(block, lane) >> 16);
    const auto* weights =
        reinterpret_cast<const int8_t*>(block + int8_header_bytes) + lane * int8_group_inputs;
    const int64_t count = std::min(int8_block_inputs, std::ssize(output) - first);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t place = i / int8_group_inputs * 64 + i % int8_group_inputs;
      const float value = weights[place];
      output[first + i] = layout.means()[first + i] + layout.spreads()[first + i] * scale * value;
    }
    block += PackedLayout::block_bytes;
  }
}

}  // namespace

int64_t CpuBackend::packed_bytes(const PackedWeight& weight) const {
  return PackedLayout(weight).bytes();
}

void CpuBackend::pack(std::span<const Tensor> parts, const PackedWeight& weight) const {
  const PackedLayout layout(weight);
  const PanelSource source(parts, weight);
  if (layout.quantized) measure_inputs(source, weight.inputs, layout);
  const auto pack_panel = [&](int64_t index) {
    if (!layout.quantized) {
      source.read(index, reinterpret_cast<float*>(layout.panel(index)));
      return;
    }
    const Tensor scratch = Tensor::empty({weight.inputs, panel_width});
    source.read(index, scratch.data<float>());
    quantize_panel(scratch.data<float>(), weight.inputs, layout, layout.panel(index));
  };
  const int64_t batch = divide_up(batch_bytes, weight.inputs * panel_width * 4);
  for (int64_t first = 0; first < layout.panel_count; first += batch) {
    parallel_for(std::min(batch, layout.panel_count - first),
                 [&](int64_t index) { pack_panel(first + index); });
    source.done_reading();
  }
}

void CpuBackend::embedding(const PackedWeight& table, const int32_t* ids, float scale,
                           OutputRows output) const {
  const PackedLayout layout(table);
  for_rows(output.rows, output.columns, [&](int64_t row) {
    const std::span values(output[row], output.columns);
    if (layout.quantized) {
      unpack_int8_row(layout, ids[row], values);
    } else {
      const float* column = reinterpret_cast<const float*>(layout.panel(ids[row] / panel_width)) +
                            ids[row] % panel_width;
      for (int64_t i = 0; i < output.columns; ++i) values[i] = column[i * panel_width];
    }
    for (float& value : values) value *= scale;
  });
}

}  // namespace treadle::cpu
