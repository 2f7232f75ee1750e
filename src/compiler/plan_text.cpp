#include <fmt/core.h>

#include <bit>

#include "compiler/plan.h"

namespace treadle::compiler {
namespace {

// The role's initial and the buffer's number, as in "t4", with the offset if there is one.
std::string place_of(const View& view, const Graph& graph) {
  if (!view.defined()) return "none";
  const char role = "trac"[static_cast<int>(graph.buffers[view.buffer].role)];
  const int64_t offset = view.byte_offset / size_of(view.dtype);
  return fmt::format("{}{}{}", role, view.buffer, offset == 0 ? "" : fmt::format("+{}", offset));
}

std::string list_of(const std::vector<View>& views, const Graph& graph) {
  std::string text;
  for (const View& view : views) {
    text += (text.empty() ? "" : ", ") + place_of(view, graph);
    if (view.defined()) text += fmt::format(" {}{}", name_of(view.dtype), to_string(view.shape));
  }
  return text;
}

std::string operands_of(const Instruction& instruction, const Step& step, const Graph& graph) {
  const uint64_t bits = instruction.immediate;
  if (instruction.opcode == Opcode::load) return place_of(step.inputs[bits], graph);
  if (instruction.opcode == Opcode::constant) {
    if (is_floating(instruction.dtype)) return fmt::format("{:.7g}", std::bit_cast<double>(bits));
    return is_unsigned(instruction.dtype) ? std::to_string(bits)
                                          : std::to_string(static_cast<int64_t>(bits));
  }
  std::string text;
  for (int i = 0; i < operand_count(instruction.opcode); ++i) {
    text += fmt::format("{}%{}", i == 0 ? "" : ", ", instruction.operands[i]);
  }
  return text;
}

std::string listing_of(const Step& step, const Graph& graph) {
  std::string text;
  for (size_t index = 0; index < step.code.size(); ++index) {
    const Instruction& instruction = step.code[index];
    text += fmt::format("    %{}: {} = {} {}\n", index, name_of(instruction.dtype),
                        name_of(instruction.opcode), operands_of(instruction, step, graph));
  }
  for (size_t index = 0; index < step.outputs.size(); ++index) {
    std::string value = fmt::format("%{}", step.results[index]);
    if (step.reduction != Reduction::none && index + 1 == step.outputs.size()) {
      Shape axes;
      for (int axis = 0; axis < step.shape.rank(); ++axis) {
        if ((step.reduced_axes >> axis & 1) != 0) axes.push_back(axis);
      }
      value = fmt::format("{} {} over axes {}", name_of(step.reduction), value, to_string(axes));
    }
    text += fmt::format("    {} = {}\n", place_of(step.outputs[index], graph), value);
  }
  return text;
}

}  // namespace

std::string Plan::text() const {
  std::string text =
      fmt::format("ops recorded: {}, kernels: {}, temporary bytes: {} ({} without reuse)\n",
                  recorded_steps_, kernels_.size(), arena_.bytes(), arena_.bytes_without_sharing);
  for (size_t index = 0; index < kernels_.size(); ++index) {
    const Step& step = graph_.steps[index];
    const Device device = graph_.buffers[step.outputs[0].buffer].device;
    const std::string place = device.is_cpu() ? "" : " on " + to_string(device);
    if (step.is_program()) {
      text += fmt::format("{}. fused over {}{}, {}\n{}", index + 1, to_string(step.shape), place,
                          kernels_[index].program->engine(), listing_of(step, graph_));
    } else {
      text += fmt::format("{}. {} = {}({}){}\n", index + 1, list_of(step.outputs, graph_),
                          step.op->name(), list_of(step.inputs, graph_), place);
    }
  }
  return text;
}

}  // namespace treadle::compiler
