#include "backends/transducer_kernels.h"

#include "backends/gpu/per_device.h"
#include "backends/gpu/strided.h"
#include "backends/gpu/transducer/args.h"

namespace treadle {
namespace gpu::transducer {
namespace {

class GpuTransducerKernels final : public TransducerKernels {
 public:
  explicit GpuTransducerKernels(Device device) : device_(device) {}

  void score(const ScoreArgs& args) const override {
    launch_rows(Score{args}, args.lattices.rows_of(args.logits.patch), args.logits.dtype);
  }

  void sweep(const SweepArgs& args) const override {
    Queue queue(device_);
    const bool weighs = args.weights != nullptr;
    queue.launch(Sweep{args}, {.blocks = {args.lattices.utterance_count, weighs ? 2 : 1},
                               .threads = sweep_threads});
    if (weighs) queue.launch(Weigh{args}, strided_over(args.lattices.cell_count));
  }

  void gradient(const GradientArgs& args) const override {
    launch_rows(Gradient{args}, args.lattices.rows_of(args.logits.patch), args.logits.dtype);
  }

  void join(const JoinArgs& args) const override {
    launch_rows(Join{args}, args.patch.frames * args.patch.labels, args.dtype);
  }

  void join_backward(const JoinArgs& args, void* gradient) const override {
    launch_rows(JoinBackward{args, gradient}, args.patch.frames * args.patch.labels, args.dtype);
  }

 private:
  template <class Args>
  void launch_rows(const Args& args, int64_t rows, DType dtype) const {
    Queue queue(device_);
    queue.launch(args, strided_over(rows * queue.facts().warp_size, static_cast<int>(dtype)));
  }

  Device device_;
};

}  // namespace
}  // namespace gpu::transducer

const TransducerKernels& TransducerKernels::on_gpu(Device device) {
  return gpu::per_device<gpu::transducer::GpuTransducerKernels>(device);
}

}  // namespace treadle
