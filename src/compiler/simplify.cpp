#include <algorithm>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "compiler/passes.h"

namespace treadle::compiler {
namespace {

// A buffer's epoch counts the writes to it so far, so a view and an epoch name a value.
std::vector<int> epochs_of_inputs(const Step& step, const std::vector<int>& epochs) {
  std::vector<int> found;
  for (const View& input : step.inputs) found.push_back(input.defined() ? epochs[input.buffer] : 0);
  return found;
}

uint64_t hash_of(const Step& step, const std::vector<int>& epochs) {
  uint64_t hash = step.is_program() ? 0 : std::hash<std::string_view>()(step.op->name());
  const auto mix = [&](uint64_t value) { hash = (hash ^ value ^ value >> 32) * 0x100000001B3; };
  for (const View& input : step.inputs) {
    mix(input.buffer);
    mix(input.byte_offset);
    std::ranges::for_each(input.shape, mix);
    std::ranges::for_each(input.strides, mix);
  }
  std::ranges::for_each(step.outputs[0].shape, mix);
  for (const int epoch : epochs) mix(epoch);
  for (const Instruction& instruction : step.code) {
    mix(static_cast<uint64_t>(instruction.opcode));
    mix(instruction.immediate);
  }
  return hash;
}

bool same_layouts(const std::vector<View>& left, const std::vector<View>& right,
                  const Graph& graph) {
  return std::ranges::equal(left, right, [&](View a, const View& b) {
    if (graph.buffers[a.buffer].device != graph.buffers[b.buffer].device) return false;
    a.buffer = b.buffer;
    return a == b;
  });
}

// Whether the step alone writes its outputs, and all of each.
bool defines_outputs(const Step& step, const Graph& graph, const std::vector<int>& writers) {
  return !step.in_place && std::ranges::all_of(step.outputs, [&](const View& output) {
    const Buffer& buffer = graph.buffers[output.buffer];
    return !buffer.is_external() && writers[output.buffer] == 1 &&
           bytes_of(output.shape, output.dtype) == buffer.bytes;
  });
}

}  // namespace

void merge_duplicates(Graph& graph) {
  struct Seen {
    size_t step;
    std::vector<int> epochs;
  };
  const std::vector<int> writers = graph.writer_counts();
  std::vector<int> epochs(graph.buffers.size());
  std::vector<int> replacement(graph.buffers.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  std::unordered_multimap<uint64_t, Seen> seen;
  for (size_t index = 0; index < graph.steps.size(); ++index) {
    Step& step = graph.steps[index];
    for (View& input : step.inputs) {
      if (input.defined()) input.buffer = replacement[input.buffer];
    }
    const std::vector<int> read = epochs_of_inputs(step, epochs);
    for (const View& output : step.outputs) ++epochs[output.buffer];
    if (!defines_outputs(step, graph, writers)) continue;
    const uint64_t hash = hash_of(step, read);
    const auto [first, last] = seen.equal_range(hash);
    const auto twin = std::find_if(first, last, [&](const auto& entry) {
      const Step& earlier = graph.steps[entry.second.step];
      return entry.second.epochs == read && earlier.same_work(step) &&
             same_layouts(earlier.outputs, step.outputs, graph);
    });
    if (twin == last) {
      seen.emplace(hash, Seen{index, read});
      continue;
    }
    // The step is now dead, unless its output is a result, which needs memory of its own.
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      replacement[step.outputs[i].buffer] = graph.steps[twin->second.step].outputs[i].buffer;
    }
  }
}

void inline_constants(Graph& graph) {
  const std::vector<int> writers = graph.writer_counts();
  std::vector<std::optional<Instruction>> filling(graph.buffers.size());
  for (Step& step : graph.steps) {
    if (!step.is_program()) continue;
    for (Instruction& instruction : step.code) {
      if (instruction.opcode != Opcode::load) continue;
      const auto& constant = filling[step.inputs[instruction.immediate].buffer];
      if (constant && constant->dtype == instruction.dtype) instruction = *constant;
    }
    const Instruction& result = step.code[step.results[0]];
    if (result.opcode == Opcode::constant && step.reduction == Reduction::none &&
        defines_outputs(step, graph, writers)) {
      filling[step.outputs[0].buffer] = result;
    }
  }
}

void prune(Step& program) {
  std::vector<int> moved_to(program.code.size(), -1);  // -1 for the unused
  for (const uint8_t result : program.results) moved_to[result] = 0;
  for (size_t index = program.code.size(); index-- > 0;) {
    if (moved_to[index] < 0) continue;
    const Instruction& instruction = program.code[index];
    for (int i = 0; i < operand_count(instruction.opcode); ++i) {
      moved_to[instruction.operands[i]] = 0;
    }
  }
  std::vector<View> inputs;
  int count = 0;
  for (size_t index = 0; index < program.code.size(); ++index) {
    if (moved_to[index] < 0) continue;
    Instruction instruction = program.code[index];
    for (int i = 0; i < operand_count(instruction.opcode); ++i) {
      instruction.operands[i] = moved_to[instruction.operands[i]];
    }
    if (instruction.opcode == Opcode::load) {
      inputs.push_back(program.inputs[instruction.immediate]);
      instruction.immediate = inputs.size() - 1;
    }
    moved_to[index] = count;
    program.code[count++] = instruction;
  }
  program.code.resize(count);
  program.inputs = std::move(inputs);
  for (uint8_t& result : program.results) result = moved_to[result];
}

void drop_dead_code(Graph& graph) {
  std::vector<bool> live;
  for (const Buffer& buffer : graph.buffers) live.push_back(buffer.role != Buffer::Role::temporary);
  const auto is_live = [&](const View& view) { return static_cast<bool>(live[view.buffer]); };
  for (size_t index = graph.steps.size(); index-- > 0;) {
    Step& step = graph.steps[index];
    if (std::ranges::none_of(step.outputs, is_live)) {
      step.outputs.clear();
      continue;
    }
    if (step.is_program()) {
      if (!is_live(step.outputs.back())) step.reduction = Reduction::none;
      for (auto i = std::ssize(step.outputs); i-- > 0;) {
        if (is_live(step.outputs[i])) continue;
        step.outputs.erase(step.outputs.begin() + i);
        step.results.erase(step.results.begin() + i);
      }
      prune(step);
    }
    for (const View& input : step.inputs) {
      if (input.defined()) live[input.buffer] = true;
    }
  }
  std::erase_if(graph.steps, [](const Step& step) { return step.outputs.empty(); });
}

}  // namespace treadle::compiler
