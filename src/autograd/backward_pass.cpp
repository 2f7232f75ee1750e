#include "autograd/backward_pass.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/errors.h"
#include "treadle/autograd.h"

namespace treadle::autograd {

BackwardPass::BackwardPass(const Tensors& outputs, const Tensors& inputs) {
  uint64_t earliest = inputs.empty() ? 0 : UINT64_MAX;
  for (const Tensor& input : inputs) {
    inputs_.push_back(input.history());
    earliest = std::min(earliest, input.history().node->sequence());
  }
  const auto discover = [&](const History& history) {
    if (history.node == nullptr) return;
    const bool too_early = history.node->sequence() < earliest;  // to depend on an input
    beyond_inputs_ |= too_early || history.node->slot() != nullptr;
    if (too_early) return;
    const auto [entry, added] = visits_.try_emplace(history.node.get());
    if (!added) return;
    entry->second.node = history.node;
    order_.push_back(&entry->second);
  };
  for (const Tensor& output : outputs) discover(outputs_.emplace_back(output.history()));
  for (size_t next = 0; next < order_.size(); ++next) {
    for (const History& edge : order_[next]->node->edges()) discover(edge);
  }
  std::ranges::sort(order_, [](const Visit* left, const Visit* right) {
    return left->node->sequence() > right->node->sequence();
  });

  for (size_t index = 0; index < inputs_.size(); ++index) {
    const auto found = visits_.find(inputs_[index].node.get());
    if (found != visits_.end()) found->second.inputs.push_back(index);
  }
  for (size_t index = order_.size(); index-- > 0;) {
    Visit& visit = *order_[index];
    visit.needed = !visit.inputs.empty() || (inputs.empty() && visit.node->slot() != nullptr) ||
                   std::ranges::any_of(visit.node->edges(), [&](const History& edge) {
                     return needed_visit(edge) != nullptr;
                   });
  }
}

BackwardPass::Results BackwardPass::run(const Tensors& seeds, bool release,
                                        const Arithmetic& arithmetic) {
  Results results{.gradients = Tensors(inputs_.size())};
  for (size_t index = 0; index < seeds.size(); ++index) {
    send(outputs_[index], seeds[index], arithmetic);
  }
  for (Visit* visit : order_) {
    if (visit->gradients.empty()) continue;
    for (const size_t input : visit->inputs) {
      results.gradients[input] = visit->gradients[inputs_[input].output];
    }
    if (!visit->node->is_leaf()) {
      apply_rule(*visit, release, arithmetic);
    } else if (inputs_.empty()) {
      results.leaves.push_back({visit->node->slot(), std::move(visit->gradients[0])});
    }
    visit->gradients = Tensors();
  }
  return results;
}

BackwardPass::Visit* BackwardPass::needed_visit(const History& history) {
  if (history.node == nullptr) return nullptr;
  const auto found = visits_.find(history.node.get());
  return found != visits_.end() && found->second.needed ? &found->second : nullptr;
}

void BackwardPass::send(const History& history, Tensor gradient, const Arithmetic& arithmetic) {
  Visit* visit = needed_visit(history);
  if (visit == nullptr) return;
  visit->gradients.resize(std::max<size_t>(visit->node->output_types().size(), 1));
  Tensor& total = visit->gradients[history.output];
  total = total.defined() ? arithmetic.add(total, gradient) : std::move(gradient);
}

void BackwardPass::apply_rule(Visit& visit, bool release, const Arithmetic& arithmetic) {
  Node& node = *visit.node;
  const std::vector<History>& edges = node.edges();
  Positions wanted;
  for (size_t input = 0; input < edges.size(); ++input) {
    if (needed_visit(edges[input]) != nullptr) wanted.bits |= Positions::bit(input);
  }
  if (wanted.bits == 0) return;

  Tensors kept = node.kept(release);
  const std::span inputs(kept.data(), edges.size());
  const std::span outputs = std::span(kept).subspan(edges.size());
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (inputs[input].defined()) inputs[input].set_history(edges[input]);
  }
  for (int output = 0; output < std::ssize(outputs); ++output) {
    const TensorType& type = node.output_types()[output];
    if (!is_floating(type.dtype)) continue;
    if (outputs[output].defined()) outputs[output].set_history({visit.node, output});
    if (!visit.gradients[output].defined()) visit.gradients[output] = arithmetic.zeros(type);
  }

  const Tensors found =
      node.rule().gradients({inputs, outputs, node.input_types(), visit.gradients, wanted});
  if (found.size() > edges.size()) {
    fail<GradientError>("{}: its rule gave {} gradients for {} inputs", node.rule().name(),
                        found.size(), edges.size());
  }
  for (size_t input = 0; input < found.size(); ++input) {
    if (!found[input].defined() || needed_visit(edges[input]) == nullptr) continue;
    send(edges[input], arithmetic.fit(found[input], node.input_types()[input], node.rule().name()),
         arithmetic);
  }
}

bool can_reach_leaf(const Tensors& tensors) {
  std::unordered_set<const Node*> seen;
  std::vector<const Node*> waiting;
  const auto discover = [&](const History& history) {
    const Node* node = history.node.get();
    if (node != nullptr && !node->spent() && seen.insert(node).second) waiting.push_back(node);
  };
  for (const Tensor& tensor : tensors) discover(tensor.history());
  while (!waiting.empty()) {
    const Node* node = waiting.back();
    waiting.pop_back();
    if (node->is_leaf()) return true;
    for (const History& edge : node->edges()) discover(edge);
  }
  return false;
}

}  // namespace treadle::autograd
