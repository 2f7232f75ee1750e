#include "ops/door.h"

#include "backends/backends.h"
#include "core/storage.h"

namespace treadle {
namespace {

std::string describe(const Tensor& tensor) {
  if (!tensor.defined()) return "an undefined tensor";
  return fmt::format("{} {} with strides {}", name_of(tensor.dtype()), to_string(tensor.shape()),
                     to_string(tensor.strides()));
}

std::string size_or_any(int64_t size) {
  return size < 0 ? "any" : std::to_string(size);
}

bool has_size(const Tensor& tensor, int axis, int64_t size) {
  return size < 0 || tensor.shape()[axis] == size;
}

bool has_layout(const Tensor& tensor, DType dtype, int rank) {
  return tensor.defined() && tensor.dtype() == dtype && tensor.rank() == rank &&
         (tensor.size(-1) <= 1 || tensor.stride(-1) == 1) &&
         reinterpret_cast<uintptr_t>(tensor.data()) % size_of(dtype) == 0;
}

Tensor execute(const Op& op, Inputs inputs) {
  const Shape shape = op.check(inputs);
  const Device device = inputs.front().device();
  const Backend& backend = backend_for(device);
  Tensor output = op.in_place() ? inputs.front() : Tensor::empty(shape, op.output_dtype(), device);
  if (op.in_place()) output.storage()->note_write();
  op.run(backend, inputs, output);
  return output;
}

Tensor execute_and_record(const Op& op, Inputs inputs) {
  const auto begin = profile::Clock::now();
  Tensor output = execute(op, inputs);
  const auto end = profile::Clock::now();
  profile::record_op(
      {op.name(), begin, end, inputs.front().shape(), output.shape(), op.work(inputs)});
  return output;
}

}  // namespace

void Op::require_rows(const Tensor& tensor, std::string_view role, int64_t rows,
                      int64_t columns) const {
  if (has_layout(tensor, DType::float32, 2) && has_size(tensor, 0, rows) &&
      has_size(tensor, 1, columns)) {
    return;
  }
  require(false, "{} must be float32 [{}, {}] with contiguous rows, not {}", role,
          size_or_any(rows), size_or_any(columns), describe(tensor));
}

void Op::require_vector(const Tensor& tensor, std::string_view role, int64_t size,
                        DType dtype) const {
  if (has_layout(tensor, dtype, 1) && has_size(tensor, 0, size)) return;
  require(false, "{} must be contiguous {} [{}], not {}", role, name_of(dtype), size_or_any(size),
          describe(tensor));
}

void Op::require_indices(const Tensor& tensor, std::string_view role, int64_t lowest,
                         int64_t limit) const {
  require_vector(tensor, role, -1, DType::int32);
  for (const int32_t index : std::span(tensor.data<int32_t>(), tensor.size(0))) {
    require(index >= lowest && index < limit, "{} holds {}, but must stay within 0 to {}", role,
            index, limit - 1);
  }
}

Tensor dispatch(const Op& op, Inputs inputs) {
  return profile::is_recording() ? execute_and_record(op, inputs) : execute(op, inputs);
}

InputRows input_rows(const Tensor& tensor) {
  const OutputRows rows = output_rows(tensor);
  return {rows.data, rows.rows, rows.columns, rows.stride};
}

OutputRows output_rows(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.shape()[0], tensor.shape()[1], tensor.strides()[0]};
}

bool is_floating(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16 || dtype == DType::float32 ||
         dtype == DType::float64;
}

}  // namespace treadle
