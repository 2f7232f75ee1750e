#include "backends/state_space_kernels.h"

#include <algorithm>
#include <vector>

#include "backends/gpu/per_device.h"
#include "backends/gpu/state_space/args.h"
#include "backends/gpu/strided.h"

namespace treadle {
namespace gpu::state_space {
namespace {

ScanOperands operands_of(Queue& queue, const ScanArgs& args) {
  return {.x = args.x,
          .delta = args.delta,
          .a = args.a,
          .b = args.b,
          .c = args.c,
          .softplus = args.softplus,
          .spans = queue.table(args.states.spans),
          .state_offset = args.states.offset};
}

Launch launch_of(const ScanArgs& args) {
  return {.blocks = {std::ssize(args.states.spans), divide_up(args.x.columns, scan_channels)},
          .threads = scan_threads};
}

class GpuStateSpaceKernels final : public StateSpaceKernels {
 public:
  explicit GpuStateSpaceKernels(Device device) : device_(device) {}

  void convolve(const CausalConvolutionArgs& args) const override {
    const int64_t piece_rows = std::max<int64_t>(args.taps.rows - 1, 8);
    std::vector<Piece> pieces;
    for (const StateSpan& span : args.states.spans) {
      for (int64_t begin = 0; begin < span.rows; begin += piece_rows)
        pieces.push_back({span, begin});
    }
    Queue queue(device_);
    queue.launch(
        Convolve{args.input, args.taps, args.bias, args.silu, queue.table<Piece>(pieces),
                 piece_rows, args.states.offset, args.output},
        {.blocks = {std::ssize(pieces), divide_up(args.input.columns, convolution_threads)},
         .threads = convolution_threads});
  }

  void scan(const ScanArgs& args) const override {
    Queue queue(device_);
    queue.launch(Scan{operands_of(queue, args), args.d, args.z, args.output}, launch_of(args));
  }

  void scan_backward(const ScanArgs& args, const ScanGradients& gradients) const override {
    Queue queue(device_);
    const Launch launch = launch_of(args);
    const int64_t spans = launch.blocks.x;
    const int64_t channel_blocks = launch.blocks.y;
    const int64_t of_a = args.a.rows * args.a.columns;
    const int64_t of_b = args.x.rows * args.a.rows;
    const Shares shares{spans, channel_blocks, queue.scratch<float>(spans * of_a),
                        queue.scratch<float>(channel_blocks * of_b),
                        queue.scratch<float>(channel_blocks * of_b)};
    float* checkpoints =
        queue.scratch<float>((args.x.rows / recalled_rows + spans) * held_states * args.x.columns);
    queue.launch(ScanBackward{operands_of(queue, args), gradients, checkpoints, shares}, launch);
    queue.launch(AddShares{shares, gradients}, strided_over(std::max(of_a, of_b)));
  }

 private:
  Device device_;
};

}  // namespace
}  // namespace gpu::state_space

const StateSpaceKernels& StateSpaceKernels::on_gpu(Device device) {
  return gpu::per_device<gpu::state_space::GpuStateSpaceKernels>(device);
}

}  // namespace treadle
