#include "autograd/tape.h"

#include <utility>

#include "core/errors.h"
#include "treadle/autograd.h"

namespace treadle {
namespace {

thread_local bool tape_is_on = true;

}  // namespace

GradMode::GradMode(bool enabled) : previous_(std::exchange(tape_is_on, enabled)) {}

GradMode::~GradMode() {
  tape_is_on = previous_;
}

bool GradMode::enabled() {
  return tape_is_on;
}

void GradMode::set(bool enabled) {
  tape_is_on = enabled;
}

Tensor stop_gradient(const Tensor& x) {
  Tensor stopped = x;
  stopped.set_history({});
  return stopped;
}

bool requires_grad(const Tensor& x) {
  return x.history().node != nullptr;
}

bool is_leaf(const Tensor& x) {
  return requires_grad(x) && x.history().node->is_leaf();
}

namespace autograd {
namespace {

std::atomic<uint64_t> next_sequence = 0;

// While a destructor is draining this list, the others add to it.
thread_local std::vector<std::shared_ptr<const void>>* doomed = nullptr;

}  // namespace

Node::Node(std::shared_ptr<compiler::Slot> slot)
    : sequence_(next_sequence.fetch_add(1, std::memory_order_relaxed)), slot_(std::move(slot)) {}

Node::Node(std::shared_ptr<const GradientRule> rule, Inputs inputs, Outputs outputs)
    : Node(nullptr) {
  rule_ = std::move(rule);
  edges_.reserve(inputs.size());
  types_.reserve(inputs.size() + outputs.size());
  Positions wanted;
  for (const Tensor& input : inputs) {
    if (requires_grad(input)) wanted.bits |= Positions::bit(edges_.size());
    edges_.push_back(input.history());
  }
  const auto add = [&](Inputs tensors, Positions keep) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (keep.has(i) && tensors[i].defined()) {
        kept_.push_back(
            {types_.size(), tensors[i].storage()->version(), stop_gradient(tensors[i])});
      }
      types_.push_back({tensors[i].shape(), tensors[i].dtype(), 0, tensors[i].device()});
    }
  };
  const Kept keep = rule_->keeps(wanted);
  add(inputs, keep.inputs);
  add(outputs, keep.outputs);
}

// A rule or a slot may hold tensors, and through them other nodes.
Node::~Node() {
  std::vector<std::shared_ptr<const void>> own;
  const bool outermost = doomed == nullptr;
  if (outermost) doomed = &own;
  for (History& edge : edges_) {
    if (edge.node != nullptr && !edge.node->is_leaf()) doomed->push_back(std::move(edge.node));
  }
  if (!outermost) {
    if (rule_ != nullptr) doomed->push_back(std::move(rule_));
    if (slot_ != nullptr) doomed->push_back(std::move(slot_));
    return;
  }
  rule_.reset();
  slot_.reset();
  while (!own.empty()) {
    const std::shared_ptr<const void> last = std::move(own.back());
    own.pop_back();
  }
  doomed = nullptr;
}

Tensors Node::kept(bool release) {
  Tensors tensors(types_.size());
  const std::lock_guard lock(mutex_);
  for (const auto& [position, version, tensor] : kept_) {
    if (!tensor.defined()) {
      fail<GradientError>(
          "backward: an earlier pass released what {} had saved; give that pass retain_graph",
          rule_->name());
    }
    if (tensor.storage()->version() != version) {
      fail<GradientError>(
          "backward: the gradient of {} needs its {}, a {} {} tensor that has since been written "
          "to in place; write to a copy",
          rule_->name(), position < edges_.size() ? "input" : "result", name_of(tensor.dtype()),
          to_string(tensor.shape()));
    }
    tensors[position] = tensor;
  }
  if (release) {
    for (KeptTensor& entry : kept_) entry.tensor = {};
    spent_ = true;
  }
  return tensors;
}

void note(std::shared_ptr<const GradientRule> rule, Inputs inputs, std::span<Tensor> outputs) {
  std::shared_ptr<Node> node;
  for (int index = 0; index < std::ssize(outputs); ++index) {
    if (!is_floating(outputs[index].dtype())) continue;
    if (node == nullptr) node = std::make_shared<Node>(rule, inputs, outputs);
    outputs[index].set_history({node, index});
  }
}

}  // namespace autograd
}  // namespace treadle
