#include "compiler/trace.h"

namespace treadle::compiler {

Signature::Signature(const Tensor& tensor)
    : layout_{tensor.defined() ? 0 : -1, 0, tensor.shape(), tensor.strides(), tensor.dtype()},
      device_(tensor.device()),
      writable_(tensor.defined() && tensor.storage()->writable()),
      node_(tensor.history().node) {}

bool Signature::fits(const Tensor& tensor) const {
  if (!tensor.defined() || !layout_.defined()) return tensor.defined() == layout_.defined();
  return tensor.shape() == layout_.shape && tensor.dtype() == layout_.dtype &&
         (tensor.strides() == layout_.strides || tensor.element_count() == 0) &&
         tensor.device() == device_ && tensor.storage()->writable() == writable_ &&
         tensor.history().node == node_;
}

Trace::Trace(Recorder& recorder, const Tensors& arguments, const Tensors& results)
    : argument_count_(arguments.size()) {
  for (const Tensor& argument : arguments) {
    signatures_.emplace_back(argument);
    input_buffers_.push_back(recorder.view_of(argument).buffer);
  }
  for (const Tensor& result : results) outputs_.push_back(recorder.view_of(result));
  for (const Recorder::SlotUse& use : recorder.slots()) {
    if (use.read) {
      slots_read_.push_back(use.slot);
      signatures_.emplace_back(use.found);
      input_buffers_.push_back(use.buffer);
    }
    if (use.written) {
      slots_written_.push_back(use.slot);
      outputs_.push_back(recorder.view_of(use.value));
    }
  }
  Graph& graph = recorder.graph();
  for (const View& output : outputs_) {
    if (!output.defined() || graph.buffers[output.buffer].role != Buffer::Role::temporary) continue;
    graph.buffers[output.buffer].role = Buffer::Role::result;
    result_buffers_.push_back(output.buffer);
  }
  for (int buffer = 0; buffer < std::ssize(graph.buffers); ++buffer) {
    if (const auto& storage = recorder.captured(buffer)) captured_.push_back({buffer, storage});
  }
  plan_ = std::make_unique<Plan>(std::move(graph));
}

std::optional<Tensors> Trace::inputs_for(const Tensors& arguments) const {
  if (arguments.size() != argument_count_) return {};
  for (size_t i = 0; i < argument_count_; ++i) {
    if (!signatures_[i].fits(arguments[i])) return {};
  }
  Tensors inputs;
  inputs.reserve(signatures_.size());
  inputs.assign(arguments.begin(), arguments.end());
  for (const auto& slot : slots_read_) {
    inputs.push_back(slot->get());
    if (!signatures_[inputs.size() - 1].fits(inputs.back())) return {};
  }
  return inputs;
}

std::optional<Tensors> Trace::replay(const Tensors& inputs) const {
  const Graph& graph = plan_->graph();
  std::vector<std::byte*> addresses(graph.buffers.size());
  std::vector<const std::shared_ptr<Storage>*> storages(graph.buffers.size());
  std::vector<int> suspects;  // those that may be another's memory too
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (!input.defined()) continue;
    addresses[input_buffers_[i]] =
        input.data() + extent_of(input.shape(), input.strides(), input.dtype()).begin;
    storages[input_buffers_[i]] = &input.storage();
    suspects.push_back(input_buffers_[i]);
  }
  for (const auto& [buffer, storage] : captured_) {
    addresses[buffer] = storage->data();
    storages[buffer] = &storage;
    if (storage->exposed()) suspects.push_back(buffer);
  }
  if (writes_overlap(graph, plan_->writer_counts(), addresses, suspects)) return {};

  std::vector<std::shared_ptr<Storage>> fresh(result_buffers_.size());
  for (size_t i = 0; i < fresh.size(); ++i) {
    const int buffer = result_buffers_[i];
    fresh[i] = Storage::allocate(graph.buffers[buffer].bytes, graph.buffers[buffer].device);
    addresses[buffer] = fresh[i]->data();
    storages[buffer] = &fresh[i];
  }
  for (size_t buffer = 0; buffer < storages.size(); ++buffer) {
    if (graph.buffers[buffer].is_external() && plan_->writer_counts()[buffer] > 0) {
      (*storages[buffer])->note_write();
    }
  }
  plan_->run(addresses);

  Tensors outputs(outputs_.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs_[i].defined()) continue;
    const std::shared_ptr<Storage>& storage = *storages[outputs_[i].buffer];
    outputs[i] = tensor_of(outputs_[i], storage, addresses[outputs_[i].buffer] - storage->data());
  }
  for (size_t i = slots_written_.size(); i-- > 0; outputs.pop_back()) {
    slots_written_[i]->set(std::move(outputs.back()));
  }
  return outputs;
}

}  // namespace treadle::compiler
