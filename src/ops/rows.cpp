#include "ops/rows.h"

#include "backends/cpu/pack.h"
#include "ops/door.h"
#include "treadle/indexing.h"
#include "treadle/values.h"

namespace treadle {
namespace {

struct ToFloat32 final : CheckedOp {
  std::string_view name() const override { return "to_float32"; }

  OutputTypes check(Inputs inputs) const override {
    require(inputs[0].defined() && is_floating(inputs[0].dtype()),
            "the input must be floating-point, not {}",
            inputs[0].defined() ? name_of(inputs[0].dtype()) : "undefined");
    require(inputs[0].device().is_cpu(), "the input must be on the CPU");
    return TensorType{inputs[0].shape()};
  }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    cpu::to_float32(inputs[0], outputs[0].data<float>());
  }
};

struct TakeRows final : ValueOp<TakeRows> {
  std::string_view name() const override { return "take_rows"; }

  OutputTypes check(Inputs inputs) const override {
    require_rows(inputs[0], "the input");
    require_list(inputs[1], "the list of indices");
    return TensorType{{inputs[1].size(0), inputs[0].size(1)}};
  }
  Device device_for(Inputs inputs) const override { return inputs[0].device(); }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    require_indices(inputs[1], "the list of indices", -1, inputs[0].size(0));
    backend.take_rows(input_rows(inputs[0]), inputs[1].data<int32_t>(), output_rows(outputs[0]));
  }

  Kept keeps(Positions /*wanted*/) const override { return {.inputs = {Positions::bit(1)}}; }
  // The index -1 names a spare last row.
  Tensors gradients(const Backward& backward) const override {
    const Shape& shape = backward.input_types[0].shape;
    const Device device = backward.gradient().device();
    const Tensor sums = add_at(zeros({shape[0] + 1, shape[1]}, DType::float32, device),
                               {to_device(backward.inputs[1], device)}, backward.gradient());
    return {slice(sums, 0, 0, shape[0])};
  }
};

struct Pool final : CheckedOp {
  std::span<const int64_t> lengths;
  Pooling pooling;

  Pool(std::span<const int64_t> runs, Pooling kind) : lengths(runs), pooling(kind) {}
  std::string_view name() const override { return "pool"; }

  OutputTypes check(Inputs inputs) const override {
    int64_t rows = 0;
    for (const int64_t length : lengths) {
      require(length > 0, "a length is {}", length);
      rows += length;
    }
    require_rows(inputs[0], "the input", rows);
    return TensorType{{std::ssize(lengths), inputs[0].size(1)}};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    backend.pool(input_rows(inputs[0]), lengths, pooling, output_rows(outputs[0]));
  }
};

}  // namespace

Tensor to_float32(const Tensor& input) {
  return dispatch(ToFloat32(), {input});
}

Tensor take_rows(const Tensor& input, const Tensor& indices) {
  return dispatch(TakeRows(), {input, indices});
}

std::vector<float> read_columns(const Tensor& input, std::span<const int32_t> columns) {
  if (input.element_count() - 1 > INT32_MAX) {
    fail<UnsupportedError>("read_columns: {} has more than 2³¹ elements", describe(input));
  }
  std::vector<int32_t> places(columns.begin(), columns.end());
  for (int64_t row = 0; row < std::ssize(places); ++row) {
    places[row] += static_cast<int32_t>(row * input.size(1));
  }
  return to_vector<float>(take_rows(reshape(input, {input.element_count(), 1}),
                                    Tensor::of(places, {std::ssize(places)})));
}

Tensor pool(const Tensor& input, std::span<const int64_t> lengths, Pooling pooling) {
  return dispatch(Pool(lengths, pooling), {input});
}

}  // namespace treadle
