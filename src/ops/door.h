#pragma once

// Every op passes through `dispatch`: the one place that sees each op with its inputs and its
// output.

#include <initializer_list>
#include <span>
#include <string_view>

#include "core/backend.h"
#include "core/errors.h"
#include "core/profile/events.h"
#include "treadle/tensor.h"

namespace treadle {

// An absent input is an undefined tensor.
using Inputs = std::span<const Tensor>;

// An op object holds the parameters that aren't tensors.
class Op {
 public:
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;
  // Throws for bad inputs, and returns the shape of the output.
  virtual Shape check(Inputs inputs) const = 0;
  virtual void run(const Backend& backend, Inputs inputs, const Tensor& output) const = 0;

  virtual DType output_dtype() const { return DType::float32; }
  // Whether the output is the first input, which the op writes in place.
  virtual bool in_place() const { return false; }
  // For the profiler, of inputs that passed `check`.
  virtual profile::Work work(Inputs /*inputs*/) const { return {}; }

 protected:
  Op() = default;
  Op(const Op&) = default;
  Op& operator=(const Op&) = default;

  template <class... Args>
  void require(bool condition, fmt::format_string<Args...> format, Args&&... args) const {
    if (condition) return;
    fail<ArgumentError>("{}: {}", name(), fmt::format(format, std::forward<Args>(args)...));
  }

  // A float32 matrix with contiguous rows. A negative size stands for any.
  void require_rows(const Tensor& tensor, std::string_view role, int64_t rows = -1,
                    int64_t columns = -1) const;
  // A contiguous vector.
  void require_vector(const Tensor& tensor, std::string_view role, int64_t size = -1,
                      DType dtype = DType::float32) const;
  // An int32 vector whose values are at least `lowest` and below `limit`.
  void require_indices(const Tensor& tensor, std::string_view role, int64_t lowest,
                       int64_t limit) const;
};

Tensor dispatch(const Op& op, Inputs inputs);

inline Tensor dispatch(const Op& op, std::initializer_list<Tensor> inputs) {
  return dispatch(op, Inputs(inputs.begin(), inputs.size()));
}

// Views of a tensor that passed `require_rows`, or of an undefined one.
InputRows input_rows(const Tensor& tensor);
OutputRows output_rows(const Tensor& tensor);

bool is_floating(DType dtype);

}  // namespace treadle
