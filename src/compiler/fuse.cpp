// Each step in turn takes in the programs that it depends on. A program may move down to it as long
// as nothing in between depends on that program, so the order of reads and writes is kept.
// Programs depend on each other through a buffer, so those that are joined share a device.

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/passes.h"

namespace treadle::compiler {
namespace {

// Whether two views share memory other than position by position.
bool clash(const View& left, const View& right) {
  if (left.buffer != right.buffer || left == right) return false;
  const Extent a = extent_of(left.shape, left.strides, left.dtype);
  const Extent b = extent_of(right.shape, right.strides, right.dtype);
  return std::max(left.byte_offset + a.begin, right.byte_offset + b.begin) <
         std::min(left.byte_offset + a.end, right.byte_offset + b.end);
}

bool clash(const std::vector<View>& left, const std::vector<View>& right) {
  return std::ranges::any_of(left, [&](const View& a) {
    return std::ranges::any_of(right, [&](const View& b) { return clash(a, b); });
  });
}

Shape row_major_strides(const Shape& shape) {
  Shape strides = dense_strides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] *= shape[axis] == 1 ? 0 : 1;
  return strides;
}

// Possible if each view is row-major or a single element.
bool reshape(Step& program, const Shape& shape) {
  if (program.shape == shape) return true;
  if (count_of(program.shape) != count_of(shape)) return false;
  const Shape row_major = row_major_strides(program.shape);
  for (std::vector<View>* views : {&program.inputs, &program.outputs}) {
    for (View& view : *views) {
      const bool single = std::ranges::count(view.strides, 0) == view.strides.rank();
      if (!single && view.strides != row_major) return false;
      view.shape = shape;
      view.strides = row_major_strides(shape);
      for (int axis = 0; single && axis < shape.rank(); ++axis) view.strides[axis] = 0;
    }
  }
  program.shape = shape;
  return true;
}

template <class T>
size_t find_or_add(std::vector<T>& items, const T& item) {
  const size_t index = std::ranges::find(items, item) - items.begin();
  if (index == items.size()) items.push_back(item);
  return index;
}

// Makes `first` do `second` too. A load of what `first` stores takes the value instead.
void append(Step& first, const Step& second) {
  std::vector<uint8_t> moved_to;
  for (Instruction instruction : second.code) {
    for (int i = 0; i < operand_count(instruction.opcode); ++i) {
      instruction.operands[i] = moved_to[instruction.operands[i]];
    }
    if (instruction.opcode == Opcode::load) {
      const View& input = second.inputs[instruction.immediate];
      const auto stored = std::ranges::find(first.outputs, input);
      if (stored != first.outputs.end()) {
        moved_to.push_back(first.results[stored - first.outputs.begin()]);
        continue;
      }
      instruction.immediate = find_or_add(first.inputs, input);
    }
    moved_to.push_back(find_or_add(first.code, instruction));
  }
  for (size_t i = 0; i < second.outputs.size(); ++i) {
    const size_t place = find_or_add(first.outputs, second.outputs[i]);
    first.results.resize(first.outputs.size());
    first.results[place] = moved_to[second.results[i]];
  }
  first.reduction = second.reduction;
  first.reduced_axes = second.reduced_axes;
}

class Fuser {
 public:
  explicit Fuser(Graph& graph)
      : graph_(graph),
        uses_(graph.buffers.size()),
        joined_(graph.steps.size()),
        pinned_(graph.steps.size()) {
    std::iota(joined_.begin(), joined_.end(), 0);
    for (const Step& step : graph.steps) count_reads(step, 1);
  }

  void run() {
    for (int index = 0; index < std::ssize(graph_.steps); ++index) {
      for (const int earlier : note_dependencies(index)) {
        if (!take_in(earlier, index)) pinned_[earlier] = true;
      }
    }
    std::erase_if(graph_.steps, [](const Step& step) { return step.outputs.empty(); });
  }

 private:
  struct Uses {
    int reads = 0;  // from memory, in the whole graph
    int last_writer = -1;
    std::vector<int> readers_since;
  };

  void count_reads(const Step& step, int change) {
    for (const View& input : step.inputs) {
      if (input.defined()) uses_[input.buffer].reads += change;
    }
    if (!step.in_place) return;
    for (const View& output : step.outputs) uses_[output.buffer].reads += change;
  }

  int home_of(int step) {
    while (joined_[step] != step) step = joined_[step] = joined_[joined_[step]];
    return step;
  }

  // Returns the steps that must come before this one, latest first.
  std::vector<int> note_dependencies(int index) {
    std::vector<int> earlier;
    const auto depend_on = [&](int step) {
      if (step >= 0 && step != index) earlier.push_back(home_of(step));
    };
    for (const View& input : graph_.steps[index].inputs) {
      if (!input.defined()) continue;
      depend_on(uses_[input.buffer].last_writer);
      uses_[input.buffer].readers_since.push_back(index);
    }
    for (const View& output : graph_.steps[index].outputs) {
      Uses& uses = uses_[output.buffer];
      depend_on(std::exchange(uses.last_writer, index));
      for (const int reader : std::exchange(uses.readers_since, {})) depend_on(reader);
    }
    std::ranges::sort(earlier, std::greater());
    earlier.erase(std::unique(earlier.begin(), earlier.end()), earlier.end());
    return earlier;
  }

  bool take_in(int earlier, int index) {
    Step& first = graph_.steps[earlier];
    Step& second = graph_.steps[index];
    if (pinned_[earlier] || !first.is_program() || !second.is_program() ||
        first.reduction != Reduction::none ||
        first.code.size() + second.code.size() > Program::max_instructions) {
      return false;
    }
    Step both = first;
    if (!reshape(both, second.shape) || clash(both.outputs, second.inputs) ||
        clash(both.outputs, second.outputs) || clash(both.inputs, second.outputs)) {
      return false;
    }
    append(both, second);
    count_reads(first, -1);
    count_reads(second, -1);
    count_reads(both, 1);
    drop_unread_stores(both);
    if (both.inputs.size() > Program::max_inputs || both.outputs.size() > Program::max_outputs) {
      count_reads(both, -1);
      count_reads(first, 1);
      count_reads(second, 1);
      return false;
    }
    first = {};
    second = std::move(both);
    joined_[earlier] = index;
    return true;
  }

  // The last output stays, and goes with the dead code if need be.
  void drop_unread_stores(Step& program) const {
    for (auto i = std::ssize(program.outputs) - 1; i-- > 0;) {
      const int buffer = program.outputs[i].buffer;
      if (uses_[buffer].reads > 0 || graph_.buffers[buffer].role != Buffer::Role::temporary) {
        continue;
      }
      program.outputs.erase(program.outputs.begin() + i);
      program.results.erase(program.results.begin() + i);
    }
  }

  Graph& graph_;
  std::vector<Uses> uses_;
  std::vector<int> joined_;   // the step that took each one in, or itself
  std::vector<bool> pinned_;  // whether a later step depends on it
};

}  // namespace

void fuse(Graph& graph) {
  Fuser(graph).run();
}

}  // namespace treadle::compiler
