#pragma once

// The tape is a graph of nodes, which tensors hold by their History. It knows no particular op.

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "compiler/recorder.h"
#include "core/op.h"

namespace treadle::autograd {

using History = Tensor::History;

class Node {
 public:
  // A leaf. One with no slot accumulates nothing.
  explicit Node(std::shared_ptr<compiler::Slot> slot);
  Node(std::shared_ptr<const GradientRule> rule, Inputs inputs, Outputs outputs);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  // Takes a chain of any length apart without recursion.
  ~Node();

  bool is_leaf() const { return rule_ == nullptr; }
  // Higher than that of every node it depends on.
  uint64_t sequence() const { return sequence_; }
  const std::shared_ptr<compiler::Slot>& slot() const { return slot_; }
  const GradientRule& rule() const { return *rule_; }
  // One for each input; empty for an input that needs no gradient.
  const std::vector<History>& edges() const { return edges_; }
  std::span<const TensorType> input_types() const { return {types_.data(), edges_.size()}; }
  std::span<const TensorType> output_types() const {
    return std::span(types_).subspan(edges_.size());
  }

  // The inputs and then the outputs, without history, and undefined unless the rule keeps them.
  // Throws if one has been released or written to.
  Tensors kept(bool release);
  // Whether a backward pass has gone through and released it.
  bool spent() const { return spent_; }

 private:
  struct KeptTensor {
    size_t position;
    uint64_t version;
    Tensor tensor;
  };

  uint64_t sequence_;
  std::shared_ptr<compiler::Slot> slot_;
  std::shared_ptr<const GradientRule> rule_;
  std::vector<History> edges_;
  std::vector<TensorType> types_;
  std::mutex mutex_;
  std::vector<KeptTensor> kept_;
  std::atomic<bool> spent_ = false;
};

// Notes that `outputs` came from `inputs`. Only floating-point outputs get a history.
void note(std::shared_ptr<const GradientRule> rule, Inputs inputs, std::span<Tensor> outputs);

}  // namespace treadle::autograd
