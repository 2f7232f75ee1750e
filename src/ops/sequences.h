#pragma once

// What the ops that carry a state along sequences share.

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "backends/state_space_kernels.h"
#include "ops/layer_checks.h"
#include "treadle/state_space.h"

namespace treadle {

// Throws unless the sequences cover exactly `rows` rows.
void require_lengths(std::span<const int64_t> lengths, int64_t rows, std::string_view op);
void require_spans(std::span<const StateSpan> spans, int64_t rows, std::string_view op);

// From one contiguous tensor to another like it.
void copy_states(const Tensor& source, const Tensor& target);
// Over contiguous float32 states [sequences, ...].
std::vector<StateSpan> spans_over(const Tensor& states, std::span<const int64_t> lengths);

// Checks a public op's arguments, and brings them to the dtype that it computes in. An undefined
// tensor stays so.
class SequenceArguments {
 public:
  // `others` are the rest of its tensors.
  SequenceArguments(std::string_view op, const Tensor& x, std::vector<int64_t> lengths,
                    std::initializer_list<const Tensor*> others);

  const std::vector<int64_t>& lengths() const { return lengths_; }
  int64_t channels() const { return shape_[shape_.rank() - 1]; }

  // Contiguous [rows, columns], from a tensor with x's other axes.
  Tensor rows(const Tensor& tensor, std::string_view role, int64_t columns) const;
  // A contiguous [channels].
  Tensor per_channel(const Tensor& tensor, std::string_view role) const;
  // Contiguous [size, channels], from [channels, size].
  Tensor weights(const Tensor& tensor, std::string_view role) const;
  // [sequences, rows, columns], with zeros for an undefined one.
  Tensor states(const Tensor& tensor, int64_t rows, int64_t columns) const;
  // In the caller's shape and dtype.
  nn::OutputAndState results(const Tensor& output, const Tensor& states) const;

 private:
  Tensor checked(const Tensor& tensor, std::string_view role, const Shape& shape) const;

  std::string_view op_;
  Shape shape_;
  Device device_;
  std::vector<int64_t> lengths_;
  int64_t rows_ = 0;
  Precision precision_;
};

}  // namespace treadle
