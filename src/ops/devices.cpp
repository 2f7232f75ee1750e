#include "ops/devices.h"

#include "core/errors.h"
#include "core/gpu/queue.h"
#include "core/platform/memory.h"
#include "core/transfer.h"
#include "treadle/values.h"

namespace treadle {

void require_same_device(const Tensor& left, const Tensor& right, std::string_view op) {
  if (left.device() == right.device()) return;
  fail<ArgumentError>("{}: the tensors are on {} and on {}; move one with to_device", op,
                      to_string(left.device()), to_string(right.device()));
}

void require_memory(Device device, double bytes, std::string_view subject) {
  const auto limit = static_cast<double>(device.is_cpu() ? platform::usable_memory_bytes()
                                                         : gpu::facts_of(device).memory_bytes);
  if (bytes <= limit) return;
  fail<OutOfMemoryError>("{} need {:.1f} GB, but {} has {:.1f} GB", subject, bytes / 1e9,
                         device.is_cpu() ? "this machine" : to_string(device), limit / 1e9);
}

Tensor indices_on(Device device, const Tensor& indices) {
  return indices.device().is_cpu() ? to_device(indices, device) : indices;
}

void run_on_host(Inputs inputs, Outputs outputs, FunctionRef<void(Inputs, Outputs)> work) {
  const Device device = outputs.front().device();
  if (device.is_cpu()) return work(inputs, outputs);
  Tensors copies;
  for (const Tensor& input : inputs) copies.push_back(to_device(input, {}));
  Tensors results;
  for (const Tensor& output : outputs) {
    results.push_back(Tensor::empty(output.shape(), output.dtype()));
  }
  work(copies, results);
  for (size_t index = 0; index < results.size(); ++index) {
    const Tensor& result = results[index];
    copy_memory({outputs[index].data(), device}, {result.data()},
                bytes_of(result.shape(), result.dtype()));
  }
}

}  // namespace treadle
