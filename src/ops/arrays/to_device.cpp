#include "core/transfer.h"
#include "ops/door.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle {
namespace {

struct Destination {
  Device target;

  bool operator==(const Destination&) const = default;
};

// Of a contiguous tensor.
struct Transfer final : ValueOp<Transfer, Destination> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "to_device"; }

  OutputTypes check(Inputs inputs) const override {
    return TensorType{inputs[0].shape(), inputs[0].dtype()};
  }
  Device device_for(Inputs /*inputs*/) const override { return target; }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    copy_memory({outputs[0].data(), target}, {inputs[0].data(), inputs[0].device()},
                bytes_of(inputs[0].shape(), inputs[0].dtype()));
  }

  Kept keeps(Positions /*wanted*/) const override { return {}; }
  Tensors gradients(const Backward& backward) const override {
    return {to_device(backward.gradient(), backward.input_types[0].device)};
  }
};

}  // namespace

Tensor to_device(const Tensor& x, Device device) {
  require_defined(x, "to_device");
  return x.device() == device ? x : dispatch(Transfer({device}), {contiguous(x)});
}

}  // namespace treadle
