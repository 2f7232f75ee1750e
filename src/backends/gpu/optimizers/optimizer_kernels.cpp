#include "backends/optimizer_kernels.h"

#include <cmath>

#include "backends/gpu/optimizers/args.h"
#include "backends/gpu/per_device.h"
#include "backends/gpu/strided.h"

namespace treadle {
namespace gpu::optimizers {
namespace {

class GpuOptimizerKernels final : public OptimizerKernels {
 public:
  explicit GpuOptimizerKernels(Device device) : device_(device) {}

  void sparse_adam(const SparseAdamArgs& args) const override {
    Queue(device_).launch(SparseAdam{args, static_cast<float>(std::log(args.settings.beta1)),
                                     static_cast<float>(std::log(args.settings.beta2))},
                          strided_over(args.count));
  }

 private:
  Device device_;
};

}  // namespace
}  // namespace gpu::optimizers

const OptimizerKernels& OptimizerKernels::on_gpu(Device device) {
  return gpu::per_device<gpu::optimizers::GpuOptimizerKernels>(device);
}

}  // namespace treadle
