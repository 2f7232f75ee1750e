#include "ops/rows.h"

#include "ops/door.h"

namespace treadle {
namespace {

struct ToFloat32 final : Op {
  std::string_view name() const override { return "to_float32"; }

  Shape check(Inputs inputs) const override {
    require(inputs[0].defined() && is_floating(inputs[0].dtype()),
            "the input must be floating-point, not {}",
            inputs[0].defined() ? name_of(inputs[0].dtype()) : "undefined");
    return inputs[0].shape();
  }

  void run(const Backend& backend, Inputs inputs, const Tensor& output) const override {
    backend.to_float32(inputs[0], output.data<float>());
  }
};

struct TakeRows final : Op {
  std::string_view name() const override { return "take_rows"; }

  Shape check(Inputs inputs) const override {
    require_rows(inputs[0], "the input");
    require_indices(inputs[1], "the list of indices", -1, inputs[0].size(0));
    return {inputs[1].size(0), inputs[0].size(1)};
  }

  void run(const Backend& backend, Inputs inputs, const Tensor& output) const override {
    backend.take_rows(input_rows(inputs[0]), inputs[1].data<int32_t>(), output_rows(output));
  }
};

struct Add final : Op {
  std::string_view name() const override { return "add"; }

  Shape check(Inputs inputs) const override {
    require_rows(inputs[0], "the left side");
    require_rows(inputs[1], "the right side", inputs[1].shape()[0] == 1 ? 1 : inputs[0].size(0),
                 inputs[0].size(1));
    return inputs[0].shape();
  }

  void run(const Backend& backend, Inputs inputs, const Tensor& output) const override {
    InputRows right = input_rows(inputs[1]);
    if (right.rows == 1) right.stride = 0;
    backend.add(input_rows(inputs[0]), right, output_rows(output));
  }
};

struct Pool final : Op {
  std::span<const int64_t> lengths;
  Pooling pooling;

  Pool(std::span<const int64_t> runs, Pooling kind) : lengths(runs), pooling(kind) {}
  std::string_view name() const override { return "pool"; }

  Shape check(Inputs inputs) const override {
    int64_t rows = 0;
    for (const int64_t length : lengths) {
      require(length > 0, "a length is {}", length);
      rows += length;
    }
    require_rows(inputs[0], "the input", rows);
    return {std::ssize(lengths), inputs[0].size(1)};
  }

  void run(const Backend& backend, Inputs inputs, const Tensor& output) const override {
    backend.pool(input_rows(inputs[0]), lengths, pooling, output_rows(output));
  }
};

}  // namespace

Tensor to_float32(const Tensor& input) {
  return dispatch(ToFloat32(), {input});
}

Tensor take_rows(const Tensor& input, const Tensor& indices) {
  return dispatch(TakeRows(), {input, indices});
}

Tensor add(const Tensor& left, const Tensor& right) {
  return dispatch(Add(), {left, right});
}

Tensor pool(const Tensor& input, std::span<const int64_t> lengths, Pooling pooling) {
  return dispatch(Pool(lengths, pooling), {input});
}

}  // namespace treadle
