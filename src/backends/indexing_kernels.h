#pragma once

#include <cstdint>
#include <string_view>

#include "core/op.h"
#include "treadle/indexing.h"

namespace treadle {

// Pairs each position of `shape` with an element of an indexed tensor. It comes with index tensors,
// which broadcast to `shape`.
struct Selection {
  static constexpr int64_t by_index = -1;

  std::string_view op;  // a literal, for errors
  Shape shape;
  // For each axis of the indexed tensor, the axis of `shape` that it broadcasts along; or
  // `by_index`, if the next index tensor gives its positions.
  Shape sources;
  // For each index tensor, the axis that errors name.
  Shape named_axes;
  IndexMode mode = IndexMode::raise;

  bool operator==(const Selection&) const = default;
};

enum class Write : uint8_t { set, add };

// Index tensors are int64 or uint64, and all of them are read and checked before anything is
// written. Every operand may have any strides.
class IndexingKernels {
 public:
  static const IndexingKernels& on_cpu();
  static const IndexingKernels& on_gpu(Device device);
  virtual ~IndexingKernels() = default;

  virtual void gather(const Selection& selection, const Tensor& x, Inputs indices,
                      const Tensor& result) const = 0;
  // Writes reach each element in row-major order, though a GPU may sum many adds in bundles first.
  // `values` broadcasts to the selection, and doesn't overlap `target`. 16-bit floats can't be
  // added.
  virtual void scatter(const Selection& selection, Write write, const Tensor& values,
                       Inputs indices, const Tensor& target) const = 0;
  // 0, 1, 2... into a contiguous int64 tensor.
  virtual void count_up(const Tensor& result) const = 0;
};

}  // namespace treadle
