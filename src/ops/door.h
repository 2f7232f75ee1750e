#pragma once

// Every op passes through the door: the one place that checks it, notes it on the tape if an input
// needs a gradient, and then runs it or records it.

#include <functional>
#include <string_view>
#include <typeinfo>

#include "core/op.h"
#include "ops/checks.h"

namespace treadle {

struct NoParameters {
  bool operator==(const NoParameters&) const = default;
};

// The base of an op that can be recorded and differentiated. All its state is `Parameters`, an
// aggregate with `==`, whose members it inherits:
//
//   struct Sort final : ValueOp<Sort, SortOptions> { using ValueOp::ValueOp; ... };
template <class Self, class Parameters = NoParameters>
struct ValueOp : CheckedOp, Parameters {
  ValueOp() = default;
  explicit ValueOp(const Parameters& chosen) : Parameters(chosen) {}

  const Parameters& parameters() const { return *this; }
  std::shared_ptr<const Op> clone() const final {
    return std::make_shared<Self>(static_cast<const Self&>(*this));
  }
  bool equals(const Op& other) const final {
    return typeid(other) == typeid(Self) &&
           parameters() == static_cast<const Self&>(other).parameters();
  }
};

Tensor dispatch(const Op& op, Inputs inputs);
// For an op with several outputs.
Tensors dispatch_many(const Op& op, Inputs inputs);
// Runs an op whose output is `target`, which it may read too, or write in part. Inputs that overlap
// the target are copied first, unless they are the very same view. Throws if gradients are
// involved.
void dispatch_into(const Op& op, Inputs inputs, const Tensor& target);
// The same for several targets, which lie apart.
void dispatch_many_into(const Op& op, Inputs inputs, Outputs targets);

// Uninitialized, for writes to fill. Unlike Tensor::empty, it is new at each replay of a plan.
Tensor allocate(const TensorType& type);
// A result from a tensor that the caller has just filled in on the host. A plan replays it as a
// copy, so that writes to it don't reach the next call.
Tensor constant(const Tensor& filled, Device device = {});
// Throws a RecordingError, which names `reader`, unless the values of `x` may be read now.
void require_values(const Tensor& x, std::string_view reader);
bool is_recording();

// Whether an op on these would be noted on the tape.
bool tracks(Inputs inputs);

// Gives a rule to `outputs` that were made from `inputs` with the tape off: for views, and for
// composites with a better rule than their parts'. Call it only if `tracks(inputs)`. `name` is a
// literal, and `rule` captures no tensor that may change.
void attach_gradient(std::string_view name, Inputs inputs, std::span<Tensor> outputs, Kept kept,
                     std::function<Tensors(const Backward&)> rule);

// A write that involves gradients computes a new tensor, and rebinds `target` to it. This throws
// if that would differ from writing in place: if `target` is a leaf, or shares its memory.
void require_rebindable(const Tensor& target, std::string_view writer);

}  // namespace treadle
