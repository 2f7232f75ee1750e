#pragma once

// NumPy's indexing and assignment, with gradients. Negative positions count from the end, and one
// that is out of range is an IndexError, thrown before anything is written. Indices and masks lie
// on the indexed tensor's device, or on the CPU.

#include <concepts>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "treadle/scalar.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

// Python's start:stop:step. Bounds beyond the axis are moved to its ends.
struct Slice {
  std::optional<int64_t> start = {};
  std::optional<int64_t> stop = {};
  int64_t step = 1;
};

struct NewAxis {};
struct Ellipsis {};
inline constexpr NewAxis newaxis;
inline constexpr Ellipsis ellipsis;

// One entry between the brackets. A tensor holds integers of any dtype, or is a mask of bools.
using Index = std::variant<int64_t, Slice, NewAxis, Ellipsis, Tensor>;
using Indices = std::vector<Index>;

// x[indices], as in `index(x, {0, Slice{.stop = 2}, ellipsis, rows})`. The result is a view unless
// a tensor is among them. A mask is read, so it can't be recorded.
Tensor index(const Tensor& x, const Indices& indices);

// x[indices] = value, under the rules of `assign`. Of several writes to one element the last wins,
// and it alone gets a gradient. A single mask with a value of one element can be recorded.
void assign_at(Tensor& target, const Indices& indices, Operand value);
// x[indices] += value, where an element that is named several times gets every value: in order on
// a CPU, and on a GPU in an order that is the same on every run.
void accumulate_at(Tensor& target, const Indices& indices, Operand value);
// The same into a copy of `x`.
Tensor add_at(const Tensor& x, const Indices& indices, Operand value);

// What becomes of an index outside its axis.
enum class IndexMode : uint8_t {
  raise,   // negative ones count from the end; beyond that, an IndexError
  strict,  // negative ones are an IndexError too, as befits labels and tokens
  wrap,
  clip,  // negative ones become 0
};

// The axes of `indices` take the place of `axis`. With no axis, `x` is flattened.
Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis = {},
            IndexMode mode = IndexMode::raise);
// `indices` has the rank of `x`, and they broadcast along the other axes.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis = -1,
                       IndexMode mode = IndexMode::raise);
// Writes where `take_along_axis` reads, as `assign_at` does.
void put_along_axis(Tensor& target, const Tensor& indices, Operand value, int axis = -1);

// For each axis, the int64 positions of the elements that aren't zero, in row-major order. It reads
// them, so it can't be recorded.
Tensors nonzero(const Tensor& x);

}  // namespace treadle
#pragma GCC visibility pop
