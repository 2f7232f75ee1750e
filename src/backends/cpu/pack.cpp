// Turns checkpoint matrices into panels.

#include "backends/cpu/pack.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/element_reader.h"
#include "backends/cpu/for_rows.h"
#include "backends/cpu/input_statistics.h"
#include "backends/cpu/packed_layout.h"
#include "backends/cpu/vector/quantize.h"
#include "core/errors.h"
#include "core/storage.h"
#include "core/thread_pool.h"

namespace treadle::cpu {
namespace {

// Source bytes to read before giving a mapped file's pages back.
constexpr int64_t batch_bytes = int64_t{8} << 20;
// Means and spreads only steer the rounding, so an even sample of the panels is enough.
constexpr int64_t sampled_panels = 32;
// Samples that lie far apart may each map a huge page of the file, as they do after a download.
constexpr int64_t batch_of_distant_samples = 4;

// Goes square by square, so that rows a power of two apart don't evict each other.
void transpose_rows(const Tensor& part, int64_t begin, int64_t end, float* panel) {
  const int64_t inputs = part.size(1);
  const int64_t row_stride = part.stride(0);
  const int64_t input_stride = part.stride(1);
  with_element_reader(part, [&](auto read) {
    for (int64_t first = 0; first < inputs; first += panel_width) {
      const int64_t last = std::min(first + panel_width, inputs);
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t input = first; input < last; ++input) {
          panel[input * panel_width + row - begin] = read(row * row_stride + input * input_stride);
        }
      }
    }
  });
}

// A matrix, seen as float32 panels.
struct PanelSource {
  // Fills `panel`, which is [inputs][16], and returns how many of the 16 outputs exist.
  int64_t read(int64_t index, float* panel) const {
    const int64_t first = index / (weight.gated ? 2 : 1) * panel_width;
    const int64_t count = std::min(panel_width, weight.outputs - first);
    if (count < panel_width) std::fill_n(panel, weight.inputs * panel_width, 0.0F);
    transpose(first + (weight.gated ? index % 2 * weight.outputs : 0), count, panel);
    return count;
  }

  const PackedView& weight;
  FunctionRef<void(int64_t first_row, int64_t count, float* panel)> transpose;
  FunctionRef<void()> done_reading;
};

int64_t panels_in_batch(int64_t inputs) {
  return divide_up(batch_bytes, inputs * panel_width * 4);
}

// Runs `work` on every index below `count`, and gives the file's pages back between batches.
void in_batches(const PanelSource& source, int64_t count, int64_t batch,
                FunctionRef<void(int64_t index)> work) {
  for (int64_t first = 0; first < count; first += batch) {
    if (first > 0) source.done_reading();
    parallel_for(std::min(batch, count - first), [&](int64_t index) { work(first + index); });
  }
}

void measure_inputs(const PanelSource& source, int64_t inputs, const PackedLayout& layout) {
  const int64_t count = std::min(layout.panel_count, sampled_panels);
  const Tensor scratch = Tensor::empty({count, inputs, panel_width});
  std::vector<SampledPanel> samples(count);
  const int64_t batch =
      std::max(count * panels_in_batch(inputs) / layout.panel_count, batch_of_distant_samples);
  in_batches(source, count, batch, [&](int64_t sample) {
    // The offset takes turns between the two halves of a gated weight.
    const int64_t offset = sample % std::min<int64_t>(layout.panel_count / count, 2);
    float* values = scratch.data<float>() + sample * inputs * panel_width;
    samples[sample] = {values, source.read(sample * layout.panel_count / count + offset, values)};
  });
  if (batch < count) source.done_reading();  // A small matrix is about to be read whole.
  set_means_and_spreads(samples, inputs, layout);
}

void check_fits_float16(float weight) {
  if (std::abs(weight) < float16_overflow || !std::isfinite(weight)) return;
  fail<NumericError>("a weight of {} doesn't fit float16; use another type, such as bfloat16",
                     weight);
}

void pack_panel(const PanelSource& source, int64_t inputs, const PackedLayout& layout,
                int64_t index) {
  if (layout.type == WeightType::float32) {
    source.read(index, reinterpret_cast<float*>(layout.panel(index)));
    return;
  }
  const Tensor scratch = Tensor::empty({layout.depth, panel_width});
  auto* values = scratch.data<float>();
  source.read(index, values);
  if (layout.quantized()) return quantize_panel(values, inputs, layout, layout.panel(index));
  auto* halves = reinterpret_cast<uint16_t*>(layout.panel(index));
  for (int64_t i = 0; i < inputs * panel_width; ++i) {
    if (layout.type == WeightType::float16) check_fits_float16(values[i]);
    halves[i] = layout.type == WeightType::float16 ? float_to_float16(values[i])
                                                   : float_to_bfloat16(values[i]);
  }
}

void pack_panels(const PanelSource& source) {
  const PackedView& weight = source.weight;
  const PackedLayout layout(weight);
  if (layout.quantized()) measure_inputs(source, weight.inputs, layout);
  in_batches(source, layout.panel_count, panels_in_batch(weight.inputs),
             [&](int64_t index) { pack_panel(source, weight.inputs, layout, index); });
  source.done_reading();
}

}  // namespace

int64_t packed_bytes(const PackedView& weight) {
  return PackedLayout(weight).bytes();
}

void pack(Inputs parts, const PackedView& weight) {
  // `start` is where the panel starts, relative to the part at hand.
  const auto transpose = [&](int64_t start, int64_t count, float* panel) {
    for (const Tensor& part : parts) {
      const int64_t begin = std::max<int64_t>(start, 0);
      const int64_t end = std::min(start + count, part.size(0));
      if (begin < end) transpose_rows(part, begin, end, panel + (begin - start));
      start -= part.size(0);
    }
  };
  const auto done_reading = [&] {
    for (const Tensor& part : parts) {
      const int64_t last =
          (part.size(0) - 1) * part.stride(0) + (part.size(1) - 1) * part.stride(1);
      part.storage()->done_reading(part.data(), (last + 1) * size_of(part.dtype()));
    }
  };
  pack_panels({weight, transpose, done_reading});
}

void pack(FunctionRef<void(int64_t row, float* values)> read_row, FunctionRef<void()> done_reading,
          const PackedView& weight) {
  const auto transpose = [&](int64_t start, int64_t count, float* panel) {
    const Tensor rows = Tensor::empty({count, weight.inputs});
    for (int64_t row = 0; row < count; ++row) {
      read_row(start + row, rows.data<float>() + row * weight.inputs);
    }
    transpose_rows(rows, 0, count, panel);
  };
  pack_panels({weight, transpose, done_reading});
}

void to_float32(const Tensor& input, float* output) {
  if (input.element_count() == 0) return;
  const int64_t columns = input.rank() > 0 ? input.size(-1) : 1;
  const int64_t stride = input.rank() > 0 ? input.stride(-1) : 1;
  with_element_reader(input, [&](auto read) {
    for_rows(input.element_count() / columns, columns, [&](int64_t row) {
      int64_t offset = 0;
      int64_t rest = row;
      for (int axis = input.rank() - 2; axis >= 0; --axis) {
        offset += rest % input.shape()[axis] * input.strides()[axis];
        rest /= input.shape()[axis];
      }
      for (int64_t i = 0; i < columns; ++i) output[row * columns + i] = read(offset + i * stride);
    });
  });
}

}  // namespace treadle::cpu
