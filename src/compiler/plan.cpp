#include "compiler/plan.h"

#include <algorithm>

#include "backends/backends.h"
#include "compiler/passes.h"
#include "core/gpu/queue.h"
#include "treadle/device.h"

namespace treadle::compiler {
namespace {

// This holds each GPU until the work is done, so every plan takes them in the same order.
void as_graphs(std::span<const Arena::Block> blocks, FunctionRef<void()> work) {
  if (blocks.empty()) return work();
  gpu::as_graph(blocks.front().device, [&] { as_graphs(blocks.subspan(1), work); });
}

}  // namespace

Plan::Plan(Graph graph, bool optimize)
    : graph_(std::move(graph)),
      recorded_steps_(graph_.steps.size()),
      storages_(graph_.buffers.size()) {
  if (optimize) {
    merge_duplicates(graph_);
    inline_constants(graph_);
    drop_dead_code(graph_);
    fuse(graph_);
  }
  drop_dead_code(graph_);
  arena_ = plan_memory(graph_);
  writers_ = graph_.writer_counts();
  for (const Step& step : graph_.steps) kernels_.push_back(bind(step));
}

Plan::Kernel Plan::bind(const Step& step) {
  const auto tensors_of = [&](const std::vector<View>& views) {
    Tensors tensors(views.size());
    for (size_t i = 0; i < views.size(); ++i) {
      if (!views[i].defined()) continue;
      const Buffer& buffer = graph_.buffers[views[i].buffer];
      auto& storage = storages_[views[i].buffer];
      if (storage == nullptr) {
        storage = std::make_shared<PendingStorage>(buffer.bytes, buffer.device);
        used_buffers_.push_back(views[i].buffer);
      }
      tensors[i] = tensor_of(views[i], storage);
    }
    return tensors;
  };
  Kernel kernel{tensors_of(step.inputs), tensors_of(step.outputs)};
  kernel.backend = &backend_for(kernel.outputs[0].device());
  if (step.is_program()) {
    kernel.program = kernels_of<ProgramKernels>(*kernel.backend)
                         .bind(step.program(), kernel.inputs, kernel.outputs);
  }
  return kernel;
}

void Plan::run(std::span<std::byte* const> addresses, const std::vector<bool>& chosen) const {
  const std::lock_guard lock(running_);
  if (profile::is_recording()) return run_steps(addresses, chosen);  // each is timed alone
  as_graphs(arena_.blocks, [&] { run_steps(addresses, chosen); });
}

void Plan::run_steps(std::span<std::byte* const> addresses, const std::vector<bool>& chosen) const {
  std::vector<std::shared_ptr<Storage>> blocks(arena_.blocks.size());
  for (const int buffer : used_buffers_) {
    std::byte* address = addresses[buffer];
    if (address == nullptr && arena_.offsets[buffer] >= 0) {
      const Device device = graph_.buffers[buffer].device;
      const size_t block = arena_.block_on(device);
      if (!blocks[block]) blocks[block] = Storage::allocate(arena_.blocks[block].bytes, device);
      address = blocks[block]->data() + arena_.offsets[buffer];
    }
    storages_[buffer]->point_to(address);
  }
  for (size_t index = 0; index < kernels_.size(); ++index) {
    if (chosen.empty() || chosen[index]) run_step(index);
  }
}

void Plan::run_step(size_t index) const {
  const Kernel& kernel = kernels_[index];
  const Step& step = graph_.steps[index];
  const bool timed = profile::is_recording();
  if (timed) synchronize(kernel.backend->device());
  const auto begin = timed ? profile::Clock::now() : profile::Clock::time_point();
  if (step.is_program()) {
    kernel.program->run(kernel.inputs, kernel.outputs);
  } else {
    step.op->run(*kernel.backend, kernel.inputs, kernel.outputs);
  }
  if (!timed) return;
  synchronize(kernel.backend->device());
  profile::record_op({step.is_program() ? "fused" : step.op->name(), begin, profile::Clock::now(),
                      kernel.inputs.empty() ? Shape() : kernel.inputs[0].shape(),
                      kernel.outputs.back().shape(),
                      step.is_program() ? profile::Work() : step.op->work(kernel.inputs)});
}

bool writes_overlap(const Graph& graph, const std::vector<int>& writers,
                    std::span<std::byte* const> addresses, std::span<const int> suspects) {
  const auto begin = [&](size_t buffer) { return reinterpret_cast<intptr_t>(addresses[buffer]); };
  const auto end = [&](size_t buffer) { return begin(buffer) + graph.buffers[buffer].bytes; };
  for (size_t other = 0; other < graph.buffers.size(); ++other) {
    if (!graph.buffers[other].is_external()) continue;
    for (const size_t suspect : suspects) {
      if (suspect != other && writers[suspect] + writers[other] > 0 &&
          graph.buffers[suspect].device == graph.buffers[other].device &&
          std::max(begin(suspect), begin(other)) < std::min(end(suspect), end(other))) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace treadle::compiler
