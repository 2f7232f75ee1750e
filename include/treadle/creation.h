#pragma once

// New tensors with a pattern. `full`, `zeros` and `ones` are in treadle/values.h.
//
// A `k` chooses a diagonal: 0 is the main one, and positive ones lie above it.

#include <optional>

#include "treadle/scalar.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

// Uninitialized.
Tensor empty(const Shape& shape, DType dtype = DType::float32, Device device = {});
Tensor empty_like(const Tensor& x, std::optional<DType> dtype = {});
Tensor full_like(const Tensor& x, Scalar value, std::optional<DType> dtype = {});

// From `start`, or 0, up to but not including `stop`. By default int64 if all three are integers,
// else float32.
Tensor arange(Scalar stop);
Tensor arange(Scalar start, Scalar stop, Scalar step = 1, std::optional<DType> dtype = {},
              Device device = {});

struct LinspaceOptions {
  DType dtype = DType::float32;
  bool endpoint = true;  // whether `stop` is the last number
  Device device;
};

Tensor linspace(double start, double stop, int64_t count, const LinspaceOptions& options = {});

// Ones on a diagonal.
Tensor eye(int64_t rows, std::optional<int64_t> columns = {}, int64_t k = 0,
           DType dtype = DType::float32, Device device = {});
// Ones on and below a diagonal.
Tensor tri(int64_t rows, std::optional<int64_t> columns = {}, int64_t k = 0,
           DType dtype = DType::float32, Device device = {});
// Each matrix of `x`, with zeros above, or below, a diagonal.
Tensor tril(const Tensor& x, int64_t k = 0);
Tensor triu(const Tensor& x, int64_t k = 0);

// For each vector along the last axis, a square matrix with it on a diagonal.
Tensor diag_embed(const Tensor& x, int64_t k = 0);
// Of a vector, `diag_embed`; of a matrix, a copy of its diagonal.
Tensor diag(const Tensor& x, int64_t k = 0);
// `diag` of the flattened tensor.
Tensor diagflat(const Tensor& x, int64_t k = 0);

// With `xy`, the first two vectors run along each other's axis.
enum class GridIndexing : uint8_t { xy, ij };

// Each vector, repeated over the axes of all the others. The results are copies.
Tensors meshgrid(const Tensors& vectors, GridIndexing indexing = GridIndexing::xy);

// Adds a last axis of size `classes`. An index outside [0, classes) is an IndexError.
Tensor one_hot(const Tensor& indices, int64_t classes, DType dtype = DType::float32);

}  // namespace treadle
#pragma GCC visibility pop
