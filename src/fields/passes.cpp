#include "fields/passes.h"

#include <algorithm>

#include "backends/backends.h"
#include "fields/decomposed.h"
#include "ops/door.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle::fields {
namespace {

struct PassParameters {
  ArchitecturePointer field;
  Pass pass;

  bool operator==(const PassParameters&) const = default;
};

// From the inputs, the parameters, and what PassArgs calls `given` and `pdf`. Backward, it gives
// the loss and both gradients, each empty unless it is wanted.
struct FusedPass final : ValueOp<FusedPass, PassParameters> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return pass.backward ? "field_backward" : "field"; }

  OutputTypes check(Inputs inputs) const override {
    if (!pass.backward) return TensorType{{inputs[0].size(0), field->output_dims}};
    const auto type = [](bool wanted, const Shape& shape) {
      return TensorType{wanted ? shape : Shape{0}};
    };
    return {type(pass.loss != Loss::none, {}), type(pass.input_gradients, inputs[0].shape()),
            type(pass.parameter_gradients, inputs[1].shape())};
  }

  void run(const Backend& backend, Inputs inputs, Outputs outputs) const override {
    PassArgs args{inputs[0].size(0), inputs[0].data<float>(), inputs[1].data<float>()};
    if (pass.backward) {
      args.given = inputs[2].data<float>();
      args.pdf = inputs[3].data<float>();
      if (pass.loss != Loss::none) args.loss = outputs[0].data<float>();
      if (pass.input_gradients) args.input_gradients = outputs[1].data<float>();
      if (pass.parameter_gradients) args.parameter_gradients = outputs[2].data<float>();
    } else {
      args.outputs = outputs[0].data<float>();
    }
    kernels_of<FieldKernels>(backend).run(*field, pass, args);
  }

  profile::Work work(Inputs inputs) const override {
    return {.operations = inputs[0].size(0) * field->matrix_parameters * (pass.backward ? 6 : 2),
            .bytes = 4 * field->parameter_count()};
  }
};

bool fuses(const Architecture& field, const Pass& pass, const Tensor& inputs) {
  return inputs.dtype() == DType::float32 && inputs.size(0) > 0 && field.output_dims > 0 &&
         kernels_of<FieldKernels>(backend_for(inputs.device())).fuses(field, pass);
}

LossAndGradients fused_backward(const PassParameters& chosen, const Tensor& inputs,
                                const Tensor& parameters, const Tensor& given, const Tensor& pdf) {
  const Tensors results =
      dispatch_many(FusedPass(chosen), {contiguous(inputs), contiguous(parameters),
                                        contiguous(given), pdf.defined() ? contiguous(pdf) : pdf});
  return {results[0],
          {chosen.pass.input_gradients ? results[1] : Tensor(),
           chosen.pass.parameter_gradients ? results[2] : Tensor()}};
}

ArchitecturePointer encoding_of(Architecture field) {
  field.matrices.clear();
  field.matrix_parameters = 0;
  field.output_dims = field.encoded_width;
  field.activation = field.output_activation = Activation::none;
  return std::make_shared<const Architecture>(std::move(field));
}

DType precision_for(const Architecture& field, const Tensor& inputs) {
  const bool halves = field.float16 && !field.matrices.empty() && !inputs.device().is_cpu() &&
                      inputs.dtype() == DType::float32;
  return halves ? DType::float16 : inputs.dtype();
}

// A network's encoding is a field of its own, which may have a kernel though the whole has none.
Tensor composed(const Architecture& field, const Tensor& inputs, const Tensor& parameters,
                DType precision) {
  if (field.matrices.empty()) return decomposed_encoding(field, inputs, parameters);
  const Tensors parts = split_at(parameters, {field.matrix_parameters});
  return decomposed_network(field, evaluate(encoding_of(field), inputs, parts[1]), parts[0],
                            precision);
}

// A power of two that brings the largest near 1, and so the rest into float16's range.
Tensor scale_for_float16(const Tensor& gradients) {
  if (gradients.element_count() == 0) return ones({}, gradients.dtype(), gradients.device());
  const Tensor largest = maximum(max(abs(gradients)), 1e-30);
  const double headroom = std::sqrt(static_cast<double>(gradients.size(0)));  // for sums over them
  return exp2(-ceil(log2(largest * std::max(headroom / 64, 1.0))));
}

Gradients composed_gradients(const Architecture& field, const Tensor& inputs,
                             const Tensor& parameters, const Tensor& output_gradients,
                             Wanted wanted) {
  const bool tracked = tracks({inputs, parameters, output_gradients});
  const DType precision = tracked ? inputs.dtype() : precision_for(field, inputs);
  const Tensor scale = precision == DType::float16 ? scale_for_float16(output_gradients) : Tensor();
  const Tensor seeds = scale.defined() ? output_gradients * scale : output_gradients;

  const GradMode noted(true);
  Tensors operands{inputs, parameters};
  Tensors variables;
  for (const int index : {0, 1}) {
    Tensor& operand = operands[index];
    if (!tracked) operand = stop_gradient(operand);
    if (!(index == 0 ? wanted.inputs : wanted.parameters)) continue;
    // A node of its own, since one operand may have been computed from the other.
    operand = requires_grad(operand) ? copy(operand) : parameter(operand);
    variables.push_back(operand);
  }
  Tensors found = gradients({composed(field, operands[0], operands[1], precision)}, variables,
                            {{seeds}, /*create_graph=*/tracked});
  for (Tensor& gradient : found) gradient = scale.defined() ? gradient / scale : gradient;
  return {wanted.inputs ? found.front() : Tensor(), wanted.parameters ? found.back() : Tensor()};
}

}  // namespace

Tensor evaluate(const ArchitecturePointer& field, const Tensor& inputs, const Tensor& parameters) {
  Tensor outputs;
  {
    const NoGrad the_rule_follows;
    outputs = fuses(*field, {}, inputs)
                  ? dispatch(FusedPass({field}), {contiguous(inputs), contiguous(parameters)})
                  : copy(composed(*field, inputs, parameters, precision_for(*field, inputs)));
  }
  if (!tracks({inputs, parameters})) return outputs;
  // The backward pass computes the activations again, so a call keeps only its operands.
  attach_gradient("field", {inputs, parameters}, {&outputs, 1}, {.inputs = {Positions::every}},
                  [field](const Backward& backward) {
                    const Gradients found =
                        pull_back(field, backward.inputs[0], backward.inputs[1],
                                  backward.gradient(), {backward.wants(0), backward.wants(1)});
                    return Tensors{found.inputs, found.parameters};
                  });
  return outputs;
}

Gradients pull_back(const ArchitecturePointer& field, const Tensor& inputs,
                    const Tensor& parameters, const Tensor& output_gradients, Wanted wanted) {
  if (!wanted.inputs && !wanted.parameters) return {};
  const Pass pass{true, Loss::none, wanted.inputs, wanted.parameters};
  if (tracks({inputs, parameters, output_gradients}) || !fuses(*field, pass, inputs)) {
    return composed_gradients(*field, inputs, parameters, output_gradients, wanted);
  }
  return fused_backward({field, pass}, inputs, parameters, output_gradients, {}).gradients;
}

LossAndGradients fit(const ArchitecturePointer& field, Loss loss, const Tensor& inputs,
                     const Tensor& parameters, const Tensor& targets, const Tensor& pdf,
                     Wanted wanted) {
  const NoGrad untracked;
  const Pass pass{true, loss, wanted.inputs, wanted.parameters};
  if (fuses(*field, pass, inputs)) {
    return fused_backward({field, pass}, inputs, parameters, targets, pdf);
  }
  const ValueAndGrad found = value_and_grad(
      [&](const Tensors& outputs) {
        return Tensors{decomposed_loss(loss, outputs[0], stop_gradient(targets),
                                       pdf.defined() ? stop_gradient(pdf) : pdf)};
      },
      {evaluate(field, inputs, parameters)});
  return {found.values[0], pull_back(field, inputs, parameters, found.gradients[0], wanted)};
}

Tensor rows_of(const Tensor& x, int64_t dims, DType dtype, std::string_view role) {
  if (!x.defined() || x.rank() == 0 || x.size(-1) != dims) {
    fail<ArgumentError>("field: the {} must be [..., {}], not {}", role, dims, describe(x));
  }
  Shape samples = x.shape();
  samples[x.rank() - 1] = 1;
  return reshape(astype(x, dtype), {count_of(samples), dims});
}

Tensor shaped_like(const Tensor& rows, const Tensor& x) {
  Shape shape = x.shape();
  shape[x.rank() - 1] = rows.size(1);
  return reshape(rows, shape);
}

void require_same_samples(const Tensor& inputs, const Tensor& other, std::string_view role) {
  const Shape& left = inputs.shape();
  const Shape& right = other.shape();
  if (std::equal(left.begin(), left.end() - 1, right.begin(), right.end() - 1)) return;
  fail<ArgumentError>("field: the inputs are {}, but the {} are {}", left, role, right);
}

}  // namespace treadle::fields
