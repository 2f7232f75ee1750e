#include "backends/random_kernels.h"

#include "backends/gpu/per_device.h"
#include "backends/gpu/random/args.h"
#include "backends/gpu/strided.h"

namespace treadle {
namespace gpu {
namespace {

class GpuRandomKernels final : public RandomKernels {
 public:
  explicit GpuRandomKernels(Device device) : device_(device) {}

  void fractions(const Tensor& state, const Tensor& result) const override {
    draw(state, result, {.dtype = result.dtype()});
  }

  void coins(const Tensor& state, uint64_t threshold, const Tensor& result) const override {
    draw(state, result, {.dtype = DType::boolean, .range = threshold});
  }

  void integers(const Tensor& state, int64_t low, uint64_t range,
                const Tensor& result) const override {
    draw(state, result, {.dtype = DType::int64, .low = low, .range = range});
  }

 private:
  // A state on the host goes up as a table, so that a graph's launch stays the same.
  void draw(const Tensor& state, const Tensor& result, DrawRandom args) const {
    Queue queue(device_);
    const uint64_t* words = state.data<uint64_t>();
    args.state = state.device().is_cpu() ? queue.table(std::span(words, 2)) : words;
    args.result = result.data();
    args.count = result.element_count();
    queue.launch(args, strided_over(divide_up(args.count, args.elements_per_block())));
  }

  Device device_;
};

}  // namespace
}  // namespace gpu

const RandomKernels& RandomKernels::on_gpu(Device device) {
  return gpu::per_device<gpu::GpuRandomKernels>(device);
}

}  // namespace treadle
