#pragma once

#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "autograd/tape.h"

namespace treadle::autograd {

// The few ops that a pass needs of the layer above.
struct Arithmetic {
  Tensor (*add)(const Tensor& left, const Tensor& right);
  Tensor (*zeros)(const TensorType& type);
  // Makes what `rule` gave for an input into a gradient of its type.
  Tensor (*fit)(const Tensor& gradient, const TensorType& type, std::string_view rule);
};

// The part of the tape behind some outputs, for one pass.
class BackwardPass {
 public:
  struct Leaf {
    std::shared_ptr<compiler::Slot> slot;
    Tensor gradient;
  };
  struct Results {
    Tensors gradients;  // of the inputs; undefined where none arrived
    std::vector<Leaf> leaves;
  };

  // With no inputs, it goes to every leaf that accumulates.
  BackwardPass(const Tensors& outputs, const Tensors& inputs);

  // Whether the outputs also depend on a tensor that needed a gradient before the inputs were made,
  // or on a leaf that accumulates.
  bool reaches_beyond_inputs() const { return beyond_inputs_; }

  // `seeds` are the gradients of the first outputs. The rules run in the thread's GradMode.
  Results run(const Tensors& seeds, bool release, const Arithmetic& arithmetic);

 private:
  struct Visit {
    std::shared_ptr<Node> node;
    bool needed = false;
    std::vector<size_t> inputs;  // those of the pass that are its outputs
    Tensors gradients;           // of its outputs, once the first has arrived
  };

  Visit* needed_visit(const History& history);
  void send(const History& history, Tensor gradient, const Arithmetic& arithmetic);
  void apply_rule(Visit& visit, bool release, const Arithmetic& arithmetic);

  std::vector<History> outputs_;
  std::vector<History> inputs_;
  std::unordered_map<const Node*, Visit> visits_;
  std::vector<Visit*> order_;  // the latest node first
  bool beyond_inputs_ = false;
};

// Whether a gradient could still flow from any of these to a leaf.
bool can_reach_leaf(const Tensors& tensors);

}  // namespace treadle::autograd
