#include <algorithm>
#include <vector>

#include "backends/cpu/for_rows.h"
#include "backends/cpu/lasting.h"
#include "backends/cpu/vector/pool_line.h"
#include "backends/pooling_kernels.h"
#include "core/arithmetic.h"
#include "core/layout.h"

namespace treadle::cpu {
namespace {

std::vector<PoolReach> reaches_along(const PoolingShape& shape, int axis) {
  const WindowGeometry& windows = shape.windows;
  const int64_t dilation = windows.dilation[axis];
  std::vector<PoolReach> reaches;
  for (int64_t window = 0; window < windows.output[axis]; ++window) {
    const int64_t start = window * windows.stride[axis] - windows.padding[axis];
    const auto taps_before = [&](int64_t position) {
      return std::min(divide_up(std::max<int64_t>(position - start, 0), dilation),
                      windows.kernel[axis]);
    };
    const int64_t count = taps_before(windows.input[axis]) - taps_before(0);
    const int64_t padded_count = taps_before(windows.input[axis] + windows.padding[axis]);
    reaches.push_back({.first = start + taps_before(0) * dilation,
                       .count = count,
                       .divisor = static_cast<float>(shape.counts_padding ? padded_count : count)});
  }
  return reaches;
}

// The output, as lines along its last spatial axis.
class Lines {
 public:
  explicit Lines(const PoolingShape& shape)
      : shape_(shape), strides_(dense_strides(shape.windows.input)) {
    for (int axis = 0; axis < shape.windows.rank(); ++axis) {
      reaches_.push_back(reaches_along(shape, axis));
    }
  }

  int64_t per_sample() const { return count_of(shape_.windows.output) / windows_per_line(); }
  int64_t sample_size() const { return count_of(shape_.windows.input) * shape_.channels; }

  // Calls `visit(line, offset of its sample in the input, its offset in the output)`.
  using Visit = FunctionRef<void(const PoolLine&, int64_t, int64_t)>;
  void visit_range(int64_t begin, int64_t end, Visit visit) const {
    const int last = shape_.windows.rank() - 1;
    std::vector<int64_t> starts;
    for (int64_t index = begin; index < end; ++index) {
      PoolLine line{.windows = reaches_[last],
                    .dilation = shape_.windows.dilation[last],
                    .channels = shape_.channels};
      starts.assign(1, 0);
      int64_t rest = index;
      for (int axis = last - 1; axis >= 0; rest /= shape_.windows.output[axis--]) {
        const PoolReach& reach = reaches_[axis][rest % shape_.windows.output[axis]];
        const size_t inner = starts.size();
        for (size_t i = 0; i < inner; ++i) starts[i] += reach.first * strides_[axis];
        for (size_t i = 0; i < inner * (reach.count - 1); ++i) {
          starts.push_back(starts[i] + shape_.windows.dilation[axis] * strides_[axis]);
        }
        line.divisor *= reach.divisor;
      }
      line.lines = starts;
      visit(line, rest * sample_size(), index * windows_per_line() * shape_.channels);
    }
  }

  void visit_all(Visit visit) const {
    constexpr int64_t elements_per_task = 16384;
    parallel_ranges(shape_.windows.batch * per_sample(),
                    elements_per_task / divide_up(sample_size(), per_sample()),
                    [&](int64_t begin, int64_t end) { visit_range(begin, end, visit); });
  }

 private:
  int64_t windows_per_line() const { return std::ssize(reaches_.back()); }

  const PoolingShape& shape_;
  Shape strides_;
  std::vector<std::vector<PoolReach>> reaches_;
};

// Windows may overlap, so one thread spreads all of a sample's.
class CpuPooling final : public PoolingKernels {
 public:
  void maximum(const PoolingShape& shape, const float* input, float* output,
               int32_t* positions) const override {
    Lines(shape).visit_all([&](const PoolLine& line, int64_t sample, int64_t offset) {
      pool_maximum(line, input + sample, output + offset, positions + offset);
    });
  }

  void average(const PoolingShape& shape, const float* input, float* output) const override {
    Lines(shape).visit_all([&](const PoolLine& line, int64_t sample, int64_t offset) {
      pool_average(line, input + sample, output + offset);
    });
  }

  void spread_maximum(const PoolingShape& shape, const float* output, const int32_t* positions,
                      float* input) const override {
    const int64_t channels = shape.channels;
    const int64_t input_size = count_of(shape.windows.input) * channels;
    const int64_t output_size = count_of(shape.windows.output) * channels;
    for_rows(shape.windows.batch, input_size, [&](int64_t sample) {
      float* to = input + sample * input_size;
      std::fill_n(to, input_size, 0.0F);
      for (int64_t i = sample * output_size; i < (sample + 1) * output_size; i += channels) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          to[positions[i + channel] * channels + channel] += output[i + channel];
        }
      }
    });
  }

  void spread_average(const PoolingShape& shape, const float* output, float* input) const override {
    const Lines lines(shape);
    for_rows(shape.windows.batch, lines.sample_size(), [&](int64_t index) {
      std::fill_n(input + index * lines.sample_size(), lines.sample_size(), 0.0F);
      lines.visit_range(index * lines.per_sample(), (index + 1) * lines.per_sample(),
                        [&](const PoolLine& line, int64_t sample, int64_t offset) {
                          cpu::spread_average(line, output + offset, input + sample);
                        });
    });
  }
};

}  // namespace
}  // namespace treadle::cpu

const treadle::PoolingKernels& treadle::PoolingKernels::on_cpu() {
  return cpu::lasting<cpu::CpuPooling>();
}
