// Rotary embeddings, which ops/attention.h declares.

#include <array>

#include "ops/attention.h"
#include "ops/door.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"

namespace treadle {
namespace {

struct Magnitude {
  float magnitude = 1;

  bool operator==(const Magnitude&) const = default;
};

struct HeadSize {
  int64_t head_size = 0;

  bool operator==(const HeadSize&) const = default;
};

struct RotaryAngles final : ValueOp<RotaryAngles, Magnitude> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "rotary_angles"; }

  OutputTypes check(Inputs inputs) const override {
    require_list(inputs[0], "the positions");
    require_vector(inputs[1], "the frequencies");
    return TensorType{{inputs[0].size(0), 2 * inputs[1].size(0)}};
  }
  Device device_for(Inputs inputs) const override { return inputs[1].device(); }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.rotary_angles(inputs[0].data<int32_t>(), inputs[1].data<float>(), magnitude,
                          output_rows(outputs[0]));
  }
};

// Its output may be its input, and must be if heads are wider than the angles.
struct Rotate final : ValueOp<Rotate, HeadSize> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "rotate"; }

  OutputTypes check(Inputs inputs) const override {
    require_rows(inputs[0], "the heads");
    require_rows(inputs[1], "the angles", inputs[0].size(0));
    const int64_t size = inputs[1].size(1);
    require(size > 0 && size % 2 == 0 && size <= head_size,
            "can't turn {} elements of heads of size {} in pairs", size, head_size);
    require(inputs[0].size(1) % head_size == 0, "rows of width {} aren't whole heads of size {}",
            inputs[0].size(1), head_size);
    return TensorType{inputs[0].shape()};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.rotate(input_rows(inputs[0]), head_size, input_rows(inputs[1]),
                   output_rows(outputs[0]));
  }

  Kept keeps(Positions /*wanted*/) const override { return {.inputs = {Positions::bit(1)}}; }
  Tensors gradients(const Backward& backward) const override {
    const Tensors halves = split(backward.inputs[1], 2, 1);
    const Tensor back = contiguous(concat({halves[0], -halves[1]}, 1));
    return {dispatch(*this, {contiguous(backward.gradient()), back})};
  }
};

}  // namespace

Tensor rotary_angles(const Tensor& positions, const Tensor& frequencies, float magnitude) {
  return dispatch(RotaryAngles({magnitude}), {positions, frequencies});
}

Tensor rotate(const Tensor& rows, int64_t columns, const Tensor& angles, int64_t head_size) {
  const Tensor heads = slice(rows, 1, 0, columns);
  const int64_t turned = angles.shape()[1];
  const Rotate op({head_size == 0 ? turned : head_size});
  const std::array<TensorReference, 2> inputs{heads, angles};
  if (!tracks(inputs)) {
    dispatch_into(op, inputs, heads);
    return rows;
  }
  const Tensor rest = slice(rows, 1, columns, rows.size(1));
  if (op.head_size == turned) return contiguous(concat({dispatch(op, inputs), rest}, 1));
  op.check(inputs);
  const Tensors parts =
      split_at(reshape(heads, {rows.size(0), columns / head_size, head_size}), {turned}, 2);
  const Tensor first = dispatch(Rotate({turned}), {contiguous(flatten(parts[0], 1)), angles});
  const Tensor joined = concat({reshape(first, parts[0].shape()), parts[1]}, 2);
  return contiguous(concat({flatten(joined, 1), rest}, 1));
}

}  // namespace treadle
