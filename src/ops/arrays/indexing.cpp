#include "treadle/indexing.h"

#include <algorithm>

#include "ops/arrays/subscript.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "ops/elementwise.h"
#include "ops/selection.h"
#include "treadle/values.h"

namespace treadle {
namespace {

Tensor converted(std::string_view op, const Operand& value, const Tensor& target) {
  if (value.tensor() == nullptr) return full({}, value.scalar(), target.dtype(), target.device());
  require_defined(*value.tensor(), op);
  return astype(*value.tensor(), target.dtype());
}

// As in NumPy, a value may have more axes than its destination, if the extra ones have size 1.
Tensor fitted(std::string_view op, const Tensor& value, const Shape& destination) {
  const int extra = value.rank() - destination.rank();
  for (int axis = 0; axis < value.rank(); ++axis) {
    const int64_t size = value.shape()[axis];
    if (size != 1 && (axis < extra || size != destination[axis - extra])) {
      fail<ArgumentError>("{}: a value of shape {} doesn't broadcast to the selected shape {}", op,
                          value.shape(), destination);
    }
  }
  if (extra <= 0) return value;
  return reshape(value, Shape(std::span(value.shape().begin() + extra, value.shape().end())));
}

// Whether a write computes a new tensor for `target`, which is then known to be allowed.
bool rebinds(std::string_view op, const Tensor& target, const Operand& value) {
  const bool tracked = tracks({target}) || (value.tensor() != nullptr && tracks({*value.tensor()}));
  if (!tracked || !is_floating(target.dtype())) return false;
  require_rebindable(target, op);
  return true;
}

// The view with its gradient, at no cost if it is the whole.
Tensor viewed(const Tensor& x, const BasicView& view) {
  return view.is_all_of(x) ? x : partial_view("index", x, view);
}

// A write through a subscript, in the cheapest of three forms: an assignment to the view, a `where`
// over it, or a scatter.
class SubscriptWrite {
 public:
  SubscriptWrite(std::string_view op, const Tensor& x, const Indices& indices, const Operand& value,
                 Write write)
      : op_(op), write_(write), value_(converted(op, value, x)) {
    const Subscript subscript(op, x.shape(), indices);
    view_ = subscript.view();
    if (write == Write::set && value_.element_count() == 1) mask_ = subscript.lone_mask();
    if (mask_.defined()) {
      mask_ = indices_on(x.device(), mask_);
      value_ = reshape(value_, {});
    } else if (write == Write::set && subscript.is_basic()) {
      value_ = fitted(op, value_, view_.shape);
    } else {
      selection_ = subscript.selection(indices_);
      value_ = fitted(op, value_, selection_->shape);
    }
  }

  void apply(const Tensor& target) const {
    Tensor part = view_(target);
    if (selection_) return scatter_into(part, *selection_, indices_, value_, write_);
    assign(part, mask_.defined() ? where(mask_, value_, part) : value_);
  }

  Tensor applied_to_copy(const Tensor& x) const {
    if (!selection_ && !mask_.defined()) return with_view_set(op_, x, view_, value_);
    const Tensor part = viewed(x, view_);
    const Tensor written = selection_ ? scatter(part, *selection_, indices_, value_, write_)
                                      : where(mask_, value_, part);
    return view_.is_all_of(x) ? written : with_view_set(op_, x, view_, written);
  }

 private:
  std::string_view op_;
  Write write_;
  Tensor value_;
  BasicView view_;
  Tensor mask_;
  std::optional<Selection> selection_;
  Tensors indices_;
};

void write_at(std::string_view op, Tensor& target, const Indices& indices, const Operand& value,
              Write write) {
  require_defined(target, op);
  if (rebinds(op, target, value)) {
    target = SubscriptWrite(op, target, indices, value, write).applied_to_copy(target);
  } else {
    SubscriptWrite(op, target, indices, value, write).apply(target);
  }
}

Selection along_axis(std::string_view op, const Tensor& x, const Tensor& indices, int axis,
                     IndexMode mode) {
  require_defined(x, op);
  require_defined(indices, op);
  axis = checked_axis(axis, x.rank(), op);
  bool fits = indices.rank() == x.rank();
  Shape shape = indices.shape();
  for (int other = 0; fits && other < x.rank(); ++other) {
    const int64_t size = x.shape()[other];
    if (other == axis || size == 1) continue;
    fits = shape[other] == 1 || shape[other] == size;
    shape[other] = size;
  }
  if (!fits) {
    fail<ArgumentError>("{}: indices of shape {} don't fit shape {} along axis {}", op,
                        indices.shape(), x.shape(), axis);
  }
  return selection_along(op, shape, x.rank(), axis, mode);
}

}  // namespace

Tensor index(const Tensor& x, const Indices& indices) {
  require_defined(x, "index");
  const Subscript subscript("index", x.shape(), indices);
  const BasicView& view = subscript.view();
  if (subscript.is_basic()) return tracks({x}) ? partial_view("index", x, view) : view(x);
  Tensors positions;
  const Selection selection = subscript.selection(positions);
  return gather(viewed(x, view), selection, positions);
}

void assign_at(Tensor& target, const Indices& indices, Operand value) {
  write_at("assign_at", target, indices, value, Write::set);
}

void accumulate_at(Tensor& target, const Indices& indices, Operand value) {
  write_at("accumulate_at", target, indices, value, Write::add);
}

Tensor add_at(const Tensor& x, const Indices& indices, Operand value) {
  require_defined(x, "add_at");
  return SubscriptWrite("add_at", x, indices, value, Write::add).applied_to_copy(x);
}

Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis, IndexMode mode) {
  require_defined(x, "take");
  require_defined(indices, "take");
  if (!axis) return take(reshape(x, {x.element_count()}), indices, 0, mode);
  if (!is_integer(indices.dtype())) {
    fail<DTypeError>("take: indices must be integers, not {}", indices.dtype());
  }
  Indices entries(checked_axis(*axis, x.rank(), "take"), Slice{});
  entries.emplace_back(indices);
  Tensors positions;
  Selection selection = Subscript("take", x.shape(), entries).selection(positions);
  selection.mode = mode;
  return gather(x, selection, positions);
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis, IndexMode mode) {
  return gather(x, along_axis("take_along_axis", x, indices, axis, mode), {indices});
}

void put_along_axis(Tensor& target, const Tensor& indices, Operand value, int axis) {
  constexpr std::string_view op = "put_along_axis";
  const Selection selection = along_axis(op, target, indices, axis, IndexMode::raise);
  const bool rebinding = rebinds(op, target, value);
  const Tensor values = fitted(op, converted(op, value, target), selection.shape);
  if (rebinding) {
    target = scatter(target, selection, {indices}, values, Write::set);
  } else {
    scatter_into(target, selection, {indices}, values, Write::set);
  }
}

Tensors nonzero(const Tensor& x) {
  require_defined(x, "nonzero");
  if (x.rank() == 0) fail<ArgumentError>("nonzero: a tensor of rank 0 has no positions");
  require_values(x, "nonzero");
  const Tensor mask = readable(x, DType::boolean);
  const std::span<const uint8_t> flags(mask.data<uint8_t>(), mask.element_count());
  const int64_t count = std::ssize(flags) - std::ranges::count(flags, 0);

  // The last axis's tensor first holds flat positions. Each is stored, and kept if its flag is set,
  // since a branch would be mispredicted.
  Tensors positions(x.rank());
  for (Tensor& along : positions) along = Tensor::empty({count}, DType::int64);
  int64_t* const flat = positions.back().data<int64_t>();
  for (int64_t at = 0, found = 0; found < count && at < std::ssize(flags); ++at) {
    flat[found] = at;
    found += flags[at] != 0;
  }
  const Shape strides = dense_strides(x.shape());
  for (int axis = 0; axis + 1 < x.rank(); ++axis) {
    int64_t* const along = positions[axis].data<int64_t>();
    for (int64_t i = 0; i < count; ++i) {
      along[i] = flat[i] / strides[axis];
      flat[i] %= strides[axis];
    }
  }
  for (Tensor& along : positions) along = constant(along, x.device());
  return positions;
}

}  // namespace treadle
