#include "ops/sequences.h"

#include "core/transfer.h"
#include "ops/checks.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle {

void require_lengths(std::span<const int64_t> lengths, int64_t rows, std::string_view op) {
  int64_t total = 0;
  for (const int64_t length : lengths) {
    if (length < 0 || length > rows) {
      fail<ArgumentError>("{}: a length is {}, and there are {} rows", op, length, rows);
    }
    total += length;
  }
  if (total != rows) {
    fail<ArgumentError>("{}: the lengths add up to {}, but there are {} rows", op, total, rows);
  }
}

void require_spans(std::span<const StateSpan> spans, int64_t rows, std::string_view op) {
  int64_t total = 0;
  for (const StateSpan& span : spans) {
    if (span.first_row != total || span.rows < 0) {
      fail<ArgumentError>("{}: the span after row {} has {} rows from row {}", op, total, span.rows,
                          span.first_row);
    }
    total += span.rows;
  }
  require_lengths({&total, 1}, rows, op);
}

void copy_states(const Tensor& source, const Tensor& target) {
  copy_memory({target.data(), target.device()}, {source.data(), source.device()},
              bytes_of(source.shape(), source.dtype()));
}

std::vector<StateSpan> spans_over(const Tensor& states, std::span<const int64_t> lengths) {
  std::vector<StateSpan> spans;
  StateSpan span{.state = states.element_count() > 0 ? states.data<float>() : nullptr};
  for (const int64_t length : lengths) {
    span.rows = length;
    spans.push_back(span);
    span.first_row += length;
    span.state += states.element_count() / std::ssize(lengths);
  }
  return spans;
}

SequenceArguments::SequenceArguments(std::string_view op, const Tensor& x,
                                     std::vector<int64_t> lengths,
                                     std::initializer_list<const Tensor*> others)
    : op_(op),
      shape_(x.shape()),
      device_(x.device()),
      lengths_(std::move(lengths)),
      precision_(op, {&x}, others) {
  require_floating(x, op);
  if (x.rank() == 3 && lengths_.empty()) {
    lengths_.assign(x.size(0), x.size(1));
    rows_ = x.size(0) * x.size(1);
  } else if (x.rank() == 2) {
    rows_ = x.size(0);
    if (lengths_.empty()) lengths_.push_back(rows_);
    require_lengths(lengths_, rows_, op);
  } else {
    fail<ArgumentError>(
        "{}: x must be [rows, channels], or without lengths [batch, length, channels], not {}", op,
        shape_);
  }
}

Tensor SequenceArguments::checked(const Tensor& tensor, std::string_view role,
                                  const Shape& shape) const {
  if (tensor.shape() != shape) {
    fail<ArgumentError>("{}: {} must have shape {} beside x of shape {}, not {}", op_, role, shape,
                        shape_, tensor.shape());
  }
  return precision_.widen(tensor);
}

Tensor SequenceArguments::rows(const Tensor& tensor, std::string_view role, int64_t columns) const {
  if (!tensor.defined()) return {};
  Shape shape = shape_;
  shape[shape.rank() - 1] = columns;
  return reshape(contiguous(checked(tensor, role, shape)), {rows_, columns});
}

Tensor SequenceArguments::per_channel(const Tensor& tensor, std::string_view role) const {
  return tensor.defined() ? contiguous(checked(tensor, role, {channels()})) : Tensor();
}

Tensor SequenceArguments::weights(const Tensor& tensor, std::string_view role) const {
  if (tensor.rank() != 2) {
    fail<ArgumentError>("{}: {} must be a matrix with a row for each channel, not {}", op_, role,
                        describe(tensor));
  }
  return contiguous(matrix_transpose(checked(tensor, role, {channels(), tensor.size(1)})));
}

Tensor SequenceArguments::states(const Tensor& tensor, int64_t rows, int64_t columns) const {
  const Shape shape{std::ssize(lengths_), rows, columns};
  return tensor.defined() ? checked(tensor, "the state", shape)
                          : zeros(shape, precision_.computed(), device_);
}

nn::OutputAndState SequenceArguments::results(const Tensor& output, const Tensor& states) const {
  return {precision_.narrow(reshape(output, shape_)), precision_.narrow(states)};
}

}  // namespace treadle
