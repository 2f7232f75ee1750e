#include "compiler/graph.h"

namespace treadle::compiler {

Tensor tensor_of(const View& view, const std::shared_ptr<Storage>& storage, int64_t base) {
  if (count_of(view.shape) == 0) return Tensor::over(storage, 0, view.shape, view.dtype);
  return Tensor::over(storage, base + view.byte_offset, {}, view.dtype)
      .as_strided(view.shape, view.strides);
}

Program Step::program() const {
  Program program{.shape = shape, .reduction = reduction, .reduced_axes = reduced_axes};
  for (const Instruction& instruction : code) program.code.push_back(instruction);
  for (const uint8_t result : results) program.results.push_back(result);
  return program;
}

bool Step::same_work(const Step& other) const {
  if (is_program() != other.is_program() || inputs != other.inputs) return false;
  if (!is_program()) return in_place == other.in_place && op->equals(*other.op);
  return shape == other.shape && code == other.code && results == other.results &&
         reduction == other.reduction && reduced_axes == other.reduced_axes;
}

std::vector<int> Graph::writer_counts() const {
  std::vector<int> counts(buffers.size());
  for (const Step& step : steps) {
    for (const View& output : step.outputs) ++counts[output.buffer];
  }
  return counts;
}

}  // namespace treadle::compiler
