#include "backends/program_kernels.h"

#include <atomic>

#include "backends/gpu/per_device.h"
#include "backends/gpu/programs/compiler.h"

namespace treadle::gpu::programs {
namespace {

class GpuProgramKernels final : public ProgramKernels {
 public:
  explicit GpuProgramKernels(Device device)
      : device_(device), facts_(facts_of(device)), compiler_(device) {}

  void run(const Program& program, Inputs inputs, Outputs outputs) const override {
    launch({program, inputs, outputs, facts_}, inputs, outputs, Occasion::eager_run);
  }

  std::unique_ptr<BoundProgram> bind(const Program& program, Inputs inputs,
                                     Outputs outputs) const override {
    return std::make_unique<Bound>(*this, Layout(program, inputs, outputs, facts_));
  }

 private:
  class Bound final : public BoundProgram {
   public:
    Bound(const GpuProgramKernels& kernels, const Layout& layout)
        : kernels_(kernels),
          layout_(layout),
          compiled_(kernels.compiler_.kernel_for(layout, Occasion::binding) != nullptr) {}

    void run(Inputs inputs, Outputs outputs) const override {
      compiled_ = kernels_.launch(layout_, inputs, outputs, Occasion::bound_run);
    }

    // Of the latest run, if there has been one.
    std::string_view engine() const override { return compiled_ ? "machine code" : "interpreted"; }

   private:
    const GpuProgramKernels& kernels_;
    Layout layout_;
    mutable std::atomic<bool> compiled_;
  };

  // Returns whether the kernel was a compiled one.
  bool launch(Layout layout, Inputs inputs, Outputs outputs, Occasion occasion) const {
    if (layout.grid.blocks.x == 0) return false;
    layout.point_to(inputs, outputs);
    Kernel generated = compiler_.kernel_for(layout, occasion);
    Queue queue(device_);
    layout.launch(queue, generated);
    return generated != nullptr;
  }

  Device device_;
  const DeviceFacts& facts_;
  mutable Compiler compiler_;
};

}  // namespace
}  // namespace treadle::gpu::programs

namespace treadle {

const ProgramKernels& ProgramKernels::on_gpu(Device device) {
  return gpu::per_device<gpu::programs::GpuProgramKernels>(device);
}

}  // namespace treadle
