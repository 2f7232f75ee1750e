#include "ops/packing.h"

#include "backends/cpu/pack.h"
#include "core/errors.h"

namespace treadle {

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
