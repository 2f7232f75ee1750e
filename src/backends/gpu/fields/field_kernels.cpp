#include "backends/field_kernels.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "backends/gpu/fields/args.h"
#include "backends/gpu/fields/source.h"
#include "backends/gpu/per_device.h"
#include "backends/gpu/programs/build.h"
#include "backends/gpu/strided.h"
#include "core/errors.h"
#include "core/gpu/warnings.h"

namespace treadle {
namespace gpu::fields {
namespace {

constexpr int most_threads = 128;
// Beyond these a thread has no hope of keeping its sample in registers.
constexpr int max_columns = 512;
constexpr int max_parts = 200;
constexpr int max_encoded_width = 256;
constexpr int max_width = 128;
// What `block_reduce` takes beside the dynamic shared memory.
constexpr int static_shared_bytes = 256;
constexpr int max_blocks_per_multiprocessor = 4;

bool keeps_slope(Activation activation) {
  return activation != Activation::silu && activation != Activation::sine;
}

bool fits_tensor_cores(const Architecture& field, const Pass& pass) {
  const auto fits = [](const Matrix& matrix) {
    return matrix.rows % 16 == 0 && matrix.rows <= max_width;
  };
  return field.float16 && field.encoded_width <= max_encoded_width &&
         std::ranges::all_of(field.matrices, fits) &&
         (!pass.backward ||
          (keeps_slope(field.activation) && keeps_slope(field.output_activation)));
}

int64_t shared_bytes_per_thread(const Architecture& field, const Pass& pass) {
  if (field.matrices.empty()) return 0;
  const int64_t buffers = pass.backward ? std::ssize(field.matrices) : 1;
  return 2 * (buffers * hidden_stride(field.encoded_width, field.matrices.front().rows) +
              output_stride(field.matrices.back().rows));
}

// 0 if no generated kernel can do the pass.
int threads_for(const Architecture& field, const Pass& pass, const DeviceFacts& facts) {
  if (std::max(field.column_count, field.input_dims) > max_columns) return 0;
  if (std::ssize(field.parts) > max_parts) return 0;
  if (!field.matrices.empty() && !fits_tensor_cores(field, pass)) return 0;
  const int64_t bytes = shared_bytes_per_thread(field, pass);
  for (int threads = most_threads; threads >= facts.warp_size; threads /= 2) {
    if (threads * bytes + static_shared_bytes <= facts.max_shared_bytes) return threads;
  }
  return 0;
}

// Each block has its own sums, so there are only as many as can run at once.
Launch launch_for(const Architecture& field, const Pass& pass, int64_t count,
                  const DeviceFacts& facts) {
  const int threads = threads_for(field, pass, facts);
  const int64_t shared = threads * shared_bytes_per_thread(field, pass);
  const int64_t resident = std::min<int64_t>(
      facts.max_shared_bytes / (shared + static_shared_bytes), max_blocks_per_multiprocessor);
  const int64_t most = shared > 0 && pass.backward ? resident * facts.multiprocessors : 1 << 20;
  return {.blocks = {std::min(divide_up(count, threads), most)},
          .threads = threads,
          .shared_bytes = shared};
}

const float* aligned(Queue& queue, const float* parameters, int64_t count) {
  if (reinterpret_cast<uintptr_t>(parameters) % 16 == 0) return parameters;
  auto* moved = queue.scratch<float>(count);
  queue.copy(moved, parameters, count * 4);
  return moved;
}

const uint16_t* halved_weights(Queue& queue, const Architecture& field, const float* parameters) {
  const int64_t count = field.matrix_parameters;
  auto* weights = queue.scratch<uint16_t>(2 * count);
  queue.launch(HalveWeights{parameters, weights, count, field.encoded_width,
                            field.matrices.front().rows, field.matrices.back().rows},
               strided_over(count));
  return weights;
}

void launch_deterministic(Queue& queue, Kernel kernel, FusedArgs args, const Launch& launch,
                          float* gradients, int64_t count) {
  auto* sums = queue.scratch<uint64_t>(count + 1);
  queue.zero(sums, (count + 1) * 8);
  args.largest = reinterpret_cast<uint32_t*>(sums + count);
  queue.launch(kernel, &args, sizeof args, launch);
  args.fixed_sums = sums;
  queue.launch(kernel, &args, sizeof args, launch);
  queue.launch(FromFixedPoint{sums, args.largest, args.pass.count, count, gradients},
               strided_over(count));
}

class GpuFieldKernels final : public FieldKernels {
 public:
  explicit GpuFieldKernels(Device device) : device_(device) {}

  bool fuses(const Architecture& field, const Pass& pass) const override {
    return kernel_for(field, pass) != nullptr;
  }

  void run(const Architecture& field, const Pass& pass, const PassArgs& given) const override {
    Kernel kernel = kernel_for(field, pass);
    Queue queue(device_);
    const Launch launch = launch_for(field, pass, given.count, queue.facts());
    const int64_t weight_count = pass.parameter_gradients ? field.matrix_parameters : 0;
    const bool merges = weight_count > 0 || pass.loss != Loss::none;
    FusedArgs args{.pass = given, .sum_stride = merges ? weight_count + 2 : 0};
    args.pass.parameters = aligned(queue, given.parameters, field.parameter_count());
    if (!field.matrices.empty()) args.weights = halved_weights(queue, field, given.parameters);
    if (merges) args.sums = queue.scratch<float>(launch.blocks.x * args.sum_stride);

    const int64_t entry_count = pass.parameter_gradients ? field.encoding_parameters : 0;
    float* entry_gradients = given.parameter_gradients + weight_count;
    if (field.deterministic && entry_count > 0) {
      launch_deterministic(queue, kernel, args, launch, entry_gradients, entry_count);
    } else {
      if (entry_count > 0) queue.zero(entry_gradients, entry_count * 4);
      queue.launch(kernel, &args, sizeof args, launch);
    }
    if (!merges) return;
    queue.launch(MergeSums{args.sums, args.sum_stride, launch.blocks.x, weight_count,
                           given.parameter_gradients, given.loss},
                 strided_over(weight_count + 1));
  }

 private:
  // Null if there is none. Threads that want a new one at once each compile it.
  Kernel kernel_for(const Architecture& field, const Pass& pass) const {
    const int threads = threads_for(field, pass, facts_of(device_));
    if (threads == 0 || programs::chosen_policy() == programs::Policy::never) return nullptr;
    std::string source = source_of(field, pass, threads);
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = kernels_.find(source); found != kernels_.end()) return found->second;
    }
    Kernel kernel = nullptr;
    try {
      kernel = programs::build_kernel(device_, source, generated_name, sizeof(FusedArgs));
    } catch (const Error& error) {
      warn_when_free(fmt::format("a field stays unfused on {}, which is slower: {}",
                                 to_string(device_), error.what()));
    }
    const std::lock_guard lock(mutex_);
    return kernels_.try_emplace(std::move(source), kernel).first->second;
  }

  Device device_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<std::string, Kernel> kernels_;  // by source
};

}  // namespace
}  // namespace gpu::fields

const fields::FieldKernels& fields::FieldKernels::on_gpu(Device device) {
  return gpu::per_device<gpu::fields::GpuFieldKernels>(device);
}

}  // namespace treadle
