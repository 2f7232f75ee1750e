// Mamba's kernels against the CPU's.

#include "backends/backends.h"
#include "backends/state_space_kernels.h"
#include "gpu/support.h"

namespace treadle::testing {
namespace {

// The operands of one call on one device. The same requests give the same values on each.
class Call {
 public:
  static constexpr int64_t state_offset = 3;

  Call(Device device, const std::vector<int64_t>& lengths, int64_t state_floats) : device_(device) {
    for (const int64_t length : lengths) {
      spans_.push_back({rows_, length, matrix(1, state_offset + state_floats).data});
      rows_ += length;
    }
  }

  const StateSpaceKernels& kernels() const {
    return kernels_of<StateSpaceKernels>(backend_for(device_));
  }
  int64_t rows() const { return rows_; }
  StateView states() const { return {spans_, state_offset}; }

  // Its rows have a gap between them. With a sign, every value has that.
  OutputRows matrix(int64_t height, int64_t width, float sign = 0) {
    const Tensor values = gaussian({height, width + 1}, tensors_.size());
    for (float& value : std::span(values.data<float>(), sign != 0 ? values.element_count() : 0))
      value = sign * std::abs(value);
    return {tensors_.emplace_back(to_device(values, device_)).data<float>(), height, width,
            width + 1};
  }

  InputRows input(int64_t height, int64_t width, float sign = 0) {
    return {matrix(height, width, sign).data, height, width, width + 1};
  }

  ScanArgs scan_args(int64_t channels, int64_t size) {
    return {.x = input(rows_, channels),
            .delta = input(rows_, channels, 0.3F),
            .a = input(size, channels, -1),
            .b = input(rows_, size),
            .c = input(rows_, size),
            .states = states()};
  }

  // Everything, so that a write to an input or a gap shows too.
  const Tensors& tensors() const { return tensors_; }

 private:
  Device device_;
  int64_t rows_ = 0;
  std::vector<StateSpan> spans_;
  Tensors tensors_;
};

template <class Run>
void expect_as_on_cpu(const std::vector<int64_t>& lengths, int64_t state_floats, double tolerance,
                      const Run& run) {
  Call actual(gpu_device(), lengths, state_floats);
  Call expected({}, lengths, state_floats);
  run(actual);
  run(expected);
  for (size_t index = 0; index < expected.tensors().size(); ++index) {
    EXPECT_TRUE(is_close(actual.tensors()[index], expected.tensors()[index], tolerance))
        << "tensor " << index;
  }
}

struct ScanSize {
  std::vector<int64_t> lengths;
  int64_t channels;
  int64_t size;
};

std::vector<ScanSize> scan_sizes() {
  std::vector<ScanSize> sizes{{{1, 1, 1}, 64, 16}, {{35, 0, 8, 9}, 45, 5},
                              {{3, 17}, 7, 37},    {{4}, 3, 0},
                              {{}, 3, 2},          {{65}, 1, 1}};
  if (on_hardware()) sizes.push_back({{300, 1, 211}, 1536, 16});
  return sizes;
}

TEST(GpuStateSpace, AConvolutionContinuesEachSequence) {
  for (const int64_t taps : {1, 4, 12}) {
    expect_as_on_cpu({1, 0, 2, 8, 30}, (taps - 1) * 131, 1e-5, [&](Call& call) {
      call.kernels().convolve({.input = call.input(call.rows(), 131),
                               .taps = call.input(taps, 131),
                               .bias = taps == 4 ? call.input(1, 131).data : nullptr,
                               .silu = taps > 1,
                               .states = call.states(),
                               .output = call.matrix(call.rows(), 131)});
    });
  }
}

TEST(GpuStateSpace, AScanContinuesEachSequence) {
  for (const ScanSize& scan : scan_sizes()) {
    for (const bool gated : {false, true}) {
      expect_as_on_cpu(scan.lengths, scan.size * scan.channels, 1e-4, [&](Call& call) {
        ScanArgs args = call.scan_args(scan.channels, scan.size);
        args.output = call.matrix(call.rows(), scan.channels);
        if (gated) {
          args.delta = call.input(call.rows(), scan.channels);
          args.softplus = true;
          args.d = call.input(1, scan.channels).data;
          args.z = call.input(call.rows(), scan.channels);
        }
        call.kernels().scan(args);
      });
    }
  }
}

TEST(GpuStateSpace, AScanHasTheGradientsOfTheCpus) {
  for (const ScanSize& scan : scan_sizes()) {
    const int64_t state_floats = scan.size * scan.channels;
    expect_as_on_cpu(
        scan.lengths, state_floats, scan.channels > 100 ? 3e-3 : 1e-4, [&](Call& call) {
          const ScanArgs args = call.scan_args(scan.channels, scan.size);
          call.kernels().scan_backward(
              args, {.output = call.input(call.rows(), scan.channels),
                     .states = call.matrix(1, std::ssize(scan.lengths) * state_floats).data,
                     .x = call.matrix(call.rows(), scan.channels),
                     .delta = call.matrix(call.rows(), scan.channels),
                     .a = call.matrix(scan.size, scan.channels),
                     .b = call.matrix(call.rows(), scan.size),
                     .c = call.matrix(call.rows(), scan.size)});
        });
  }
}

}  // namespace
}  // namespace treadle::testing
