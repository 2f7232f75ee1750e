// Packs weights: rows as ops/packing.h declares, and whole matrices as ops/linear.h does.

#include "ops/packing.h"

#include "backends/cpu/pack.h"
#include "ops/door.h"
#include "ops/linear.h"

namespace treadle {
namespace {

struct Pack final : CheckedOp {
  PackedView weight;  // all but its data

  std::string_view name() const override { return "pack_weight"; }

  OutputTypes check(Inputs parts) const override {
    require(!parts.empty() && (!weight.gated || parts.size() == 2), "cannot pack {} matrices",
            parts.size());
    require(parts[0].device().is_cpu(), "the matrices must be on the CPU");
    for (const Tensor& part : parts) {
      require(part.rank() == 2 && is_floating(part.dtype()) && part.element_count() > 0 &&
                  part.size(1) == weight.inputs &&
                  (!weight.gated || part.size(0) == weight.outputs),
              "cannot pack {} {} into a matrix of {} outputs and {} inputs", part.dtype(),
              part.shape(), weight.outputs, weight.inputs);
    }
    return TensorType{{cpu::packed_bytes(weight)}, DType::uint8};
  }

  void run(const Backend& /*backend*/, Inputs parts, Outputs outputs) const override {
    PackedView target = weight;
    target.data = outputs[0].data();
    cpu::pack(parts, target);
  }
};

}  // namespace

PackedWeight pack_weight(Inputs parts, WeightType type, bool gated) {
  Pack op;
  op.weight = {.type = type, .gated = gated};
  for (const Tensor& part : parts) {
    op.weight.outputs = (gated ? 0 : op.weight.outputs) + part.shape()[0];
    op.weight.inputs = part.shape()[1];
  }
  return {dispatch(op, parts), type, op.weight.outputs, op.weight.inputs, gated};
}

PackedWeight pack_rows(PackedWeight weight, FunctionRef<void(int64_t row, float* values)> read_row,
                       FunctionRef<void()> done_reading) {
  if (weight.outputs < 1 || weight.inputs < 1) {
    fail<ArgumentError>("pack_rows: cannot pack a matrix of {} outputs and {} inputs",
                        weight.outputs, weight.inputs);
  }
  weight.data = Tensor::empty({cpu::packed_bytes(weight.view())}, DType::uint8);
  cpu::pack(read_row, done_reading, weight.view());
  return weight;
}

}  // namespace treadle
