#include "compiler/recorder.h"

#include <utility>

#include "core/errors.h"

namespace treadle::compiler {
namespace {

thread_local Recorder* current_recorder = nullptr;

Recorder* function_recorder() {
  Recorder* recorder = current_recorder;
  return recorder != nullptr && recorder->purpose() == Recorder::Purpose::function ? recorder
                                                                                   : nullptr;
}

}  // namespace

Tensor Slot::get() const {
  const std::lock_guard lock(mutex_);
  return value_;
}

// The old value dies after the lock is released.
void Slot::set(Tensor value) {
  const std::lock_guard lock(mutex_);
  std::swap(value_, value);
}

Tensor read(const std::shared_ptr<Slot>& slot) {
  Recorder* recorder = function_recorder();
  if (recorder == nullptr) return slot->get();
  Recorder::SlotUse& use = recorder->use_of(slot);
  if (!use.read && !use.written) {
    use.read = true;
    use.found = slot->get();
    use.value = recorder->argument_like(use.found);
    use.buffer = recorder->view_of(use.value).buffer;
  }
  return use.value;
}

void write(const std::shared_ptr<Slot>& slot, Tensor value) {
  Recorder* recorder = function_recorder();
  if (recorder == nullptr) return slot->set(std::move(value));
  Recorder::SlotUse& use = recorder->use_of(slot);
  use.written = true;
  use.value = std::move(value);
}

Recorder* Recorder::current() {
  return current_recorder;
}

Recorder* Recorder::make_current(Recorder* recorder) {
  return std::exchange(current_recorder, recorder);
}

Tensor Recorder::allocate(const TensorType& type) {
  const Buffer buffer{.bytes = bytes_of(type.shape, type.dtype), .device = type.device};
  return Tensor::over(add_pending(buffer, true), 0, type.shape, type.dtype)
      .as_strided(type.shape, dense_strides(type.shape, type.order));
}

Tensor Recorder::argument_like(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const Extent extent = extent_of(tensor.shape(), tensor.strides(), tensor.dtype());
  const Buffer buffer{Buffer::Role::argument, extent.end - extent.begin, tensor.device()};
  Tensor argument = tensor_of({0, -extent.begin, tensor.shape(), tensor.strides(), tensor.dtype()},
                              add_pending(buffer, tensor.storage()->writable()));
  argument.set_history(tensor.history());
  return argument;
}

void Recorder::record(const Op& op, Inputs inputs, Outputs outputs, bool in_place) {
  Step step;
  if (Program program; op.lower(inputs, outputs, program)) {
    step = {.shape = program.shape,
            .code = {program.code.begin(), program.code.end()},
            .results = {program.results.begin(), program.results.end()},
            .reduction = program.reduction,
            .reduced_axes = program.reduced_axes};
    for (const Tensor& input : inputs) step.inputs.push_back(spread(input, step.shape));
    for (const Tensor& output : outputs) {
      const bool reduced = step.reduction != Reduction::none && &output == &outputs.back();
      step.outputs.push_back(reduced ? view_of(output) : spread(output, step.shape));
    }
  } else {
    step = {.op = op.clone(), .in_place = in_place};
    if (step.op == nullptr) {
      fail<RecordingError>("{} can't be recorded: call it outside compile and lazy scopes",
                           op.name());
    }
    for (const Tensor& input : inputs) step.inputs.push_back(view_of(input));
    for (const Tensor& output : outputs) step.outputs.push_back(view_of(output));
  }
  for (const View& output : step.outputs) sources_[output.buffer].written = true;
  graph_.steps.push_back(std::move(step));
}

View Recorder::view_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const std::shared_ptr<Storage>& storage = tensor.storage();
  const auto known = buffer_of_.find(storage.get());
  if (known == buffer_of_.end() && storage->pending()) fail_on_pending(tensor);
  const int buffer = known != buffer_of_.end()
                         ? known->second
                         : add_buffer({Buffer::Role::captured, storage->bytes(), storage->device()},
                                      storage.get(), {.captured = storage});
  return {buffer, tensor.byte_offset(), tensor.shape(), tensor.strides(), tensor.dtype()};
}

Recorder::SlotUse& Recorder::use_of(const std::shared_ptr<Slot>& slot) {
  const auto [entry, added] = use_of_.try_emplace(slot.get(), slots_.size());
  if (added) slots_.push_back({.slot = slot});
  return slots_[entry->second];
}

bool Recorder::captures(const Storage& storage) const {
  const auto known = buffer_of_.find(&storage);
  return known != buffer_of_.end() && captured(known->second) != nullptr;
}

bool Recorder::made(const Storage& storage) const {
  const auto known = buffer_of_.find(&storage);
  return known != buffer_of_.end() && !graph_.buffers[known->second].is_external();
}

bool Recorder::writes_to(const Storage& storage) const {
  const auto known = buffer_of_.find(&storage);
  return known != buffer_of_.end() && sources_[known->second].written;
}

std::shared_ptr<PendingStorage> Recorder::add_pending(const Buffer& buffer, bool writable) {
  auto storage = std::make_shared<PendingStorage>(buffer.bytes, buffer.device, writable);
  add_buffer(buffer, storage.get(), {.pending = storage});
  return storage;
}

int Recorder::add_buffer(const Buffer& buffer, const Storage* storage, Source source) {
  const auto index = static_cast<int>(sources_.size());
  graph_.buffers.push_back(buffer);
  sources_.push_back(std::move(source));
  buffer_of_[storage] = index;
  return index;
}

View Recorder::spread(const Tensor& tensor, const Shape& shape) {
  View view = view_of(tensor);
  view.shape = shape;
  view.strides = broadcast_strides(tensor, shape);
  return view;
}

}  // namespace treadle::compiler
