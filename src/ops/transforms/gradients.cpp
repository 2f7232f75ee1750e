// The public face of the tape, which needs ops.

#include <algorithm>
#include <cmath>
#include <mutex>

#include "autograd/backward_pass.h"
#include "core/storage.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "ops/elementwise.h"
#include "ops/selection.h"
#include "treadle/autograd.h"
#include "treadle/values.h"

namespace treadle {
namespace {

using autograd::BackwardPass;
using autograd::Node;

bool broadcasts_to(const Shape& shape, const Shape& larger) {
  const int added = larger.rank() - shape.rank();
  for (int axis = 0; added >= 0 && axis < shape.rank(); ++axis) {
    if (shape[axis] != 1 && shape[axis] != larger[axis + added]) return false;
  }
  return added >= 0;
}

Tensor fit(const Tensor& gradient, const TensorType& type, std::string_view rule) {
  if (!broadcasts_to(type.shape, gradient.shape())) {
    fail<GradientError>("{}: its rule gave a gradient of shape {} for an input of shape {}", rule,
                        gradient.shape(), type.shape);
  }
  if (gradient.device() != type.device) {
    fail<GradientError>("{}: its rule gave a gradient on {} for an input on {}", rule,
                        to_string(gradient.device()), to_string(type.device));
  }
  return astype(sum_to(gradient, type.shape), type.dtype);
}

constexpr autograd::Arithmetic arithmetic{
    .add = [](const Tensor& left, const Tensor& right) { return left + right; },
    .zeros =
        [](const TensorType& type) { return uniform_base(type.shape, 0, type.dtype, type.device); },
    .fit = fit};

// Rules pass on views and each other's tensors, but a caller may write to what it gets.
Tensor finished(Tensor gradient, const BackwardOptions& options) {
  if (options.loss_scale != 1) return gradient / options.loss_scale;
  if (!options.create_graph) gradient.set_history({});
  const std::shared_ptr<Storage>& storage = gradient.storage();
  const bool own = storage.use_count() == 1 && !storage->exposed() && gradient.is_contiguous();
  return own ? gradient : copy(gradient);
}

Tensors seeds_for(std::string_view name, const Tensors& outputs, const BackwardOptions& options) {
  const Tensors& given = options.output_gradients;
  if (!given.empty() && given.size() != outputs.size()) {
    fail<ArgumentError>("{}: {} gradients for {} outputs", name, given.size(), outputs.size());
  }
  if (!std::isfinite(options.loss_scale) || options.loss_scale <= 0) {
    fail<ArgumentError>("{}: loss_scale must be positive, not {}", name, options.loss_scale);
  }
  Tensors seeds;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Tensor& output = outputs[index];
    require_floating(output, name);
    if (given.empty() || !given[index].defined()) {
      if (output.element_count() != 1) {
        fail<ArgumentError>(
            "{}: the output must have one element, or come with its gradient, but is {}", name,
            describe(output));
      }
      seeds.push_back(full(output.shape(), options.loss_scale, output.dtype(), output.device()));
      continue;
    }
    if (given[index].shape() != output.shape()) {
      fail<ArgumentError>("{}: a gradient of shape {} for an output of shape {}", name,
                          given[index].shape(), output.shape());
    }
    require_same_device(output, given[index], name);
    const Tensor seed = astype(given[index], output.dtype());
    seeds.push_back(options.loss_scale == 1 ? seed : seed * options.loss_scale);
  }
  return seeds;
}

BackwardPass::Results run(BackwardPass& pass, std::string_view name, const Tensors& outputs,
                          const BackwardOptions& options) {
  const bool release = !options.create_graph && !options.retain_graph;
  return pass.run(seeds_for(name, outputs, options), release, arithmetic);
}

Tensors gradients_of(const Tensors& inputs, BackwardPass& pass, std::string_view name,
                     const Tensors& outputs, const BackwardOptions& options) {
  const GradMode mode(options.create_graph);
  Tensors found = run(pass, name, outputs, options).gradients;
  for (size_t index = 0; index < found.size(); ++index) {
    found[index] = found[index].defined() ? finished(std::move(found[index]), options)
                                          : zeros_like(inputs[index]);
  }
  return found;
}

// A node of its own, so that what the function reaches in other ways isn't taken for the argument.
Tensor variable(const Tensor& argument) {
  require_floating(argument, "grad");
  Tensor alias = stop_gradient(argument);
  if (tracks({argument})) {
    attach_gradient("grad", {&argument, 1}, {&alias, 1}, {},
                    [](const Backward& backward) { return Tensors{backward.gradient()}; });
  } else {
    alias.set_history({std::make_shared<Node>(nullptr)});
  }
  return alias;
}

uint64_t writes_to(Inputs tensors) {
  uint64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.defined() ? tensor.storage()->version() : 0;
  return count;
}

class CustomRule final : public GradientRule {
 public:
  CustomRule(std::string name, GradientFunction gradient)
      : name_(std::move(name)), gradient_(std::move(gradient)) {}

  std::string_view name() const override { return name_; }
  Kept keeps(Positions /*wanted*/) const override {
    return {{Positions::every}, {Positions::every}};
  }
  Tensors gradients(const Backward& backward) const override {
    const uint64_t writes = writes_to(backward.gradients);
    Tensors found = gradient_(backward.inputs.copies(), Inputs(backward.outputs).copies(),
                              Inputs(backward.gradients).copies());
    if (writes_to(backward.gradients) != writes) {
      fail<GradientError>(
          "{}: its rule wrote in place to the gradient that it was given, which other ops may "
          "share; write to a copy",
          name_);
    }
    if (found.size() != backward.inputs.size()) {
      fail<GradientError>("{}: its rule gave {} gradients for {} inputs", name_, found.size(),
                          backward.inputs.size());
    }
    return found;
  }

 private:
  std::string name_;
  GradientFunction gradient_;
};

}  // namespace

Tensor parameter(const Tensor& x) {
  require_floating(x, "requires_grad");
  auto slot = std::make_shared<compiler::Slot>();
  write(slot, {});  // so that a leaf made in a compiled function starts each call with no gradient
  Tensor leaf = x;
  leaf.set_history({std::make_shared<Node>(std::move(slot))});
  return leaf;
}

Tensor grad_of(const Tensor& leaf) {
  const auto& node = leaf.history().node;
  return node != nullptr && node->slot() != nullptr ? read(node->slot()) : Tensor();
}

void set_grad(const Tensor& leaf, const Tensor& gradient) {
  const auto& node = leaf.history().node;
  if (node == nullptr || node->slot() == nullptr) {
    if (!gradient.defined()) return;
    fail<GradientError>("grad: {} isn't a leaf that needs a gradient", describe(leaf));
  }
  if (gradient.defined() &&
      (gradient.shape() != leaf.shape() || gradient.dtype() != leaf.dtype())) {
    fail<ArgumentError>("grad: {} can't be the gradient of {}", describe(gradient), describe(leaf));
  }
  if (gradient.defined()) require_same_device(leaf, gradient, "grad");
  write(node->slot(), gradient);
}

void backward(const Tensor& output, const BackwardOptions& options) {
  backward(Tensors{output}, options);
}

void backward(const Tensors& outputs, const BackwardOptions& options) {
  if (std::ranges::none_of(outputs, requires_grad)) {
    fail<GradientError>(
        "backward: the output depends on nothing that needs a gradient, or was computed with "
        "gradients off");
  }
  const GradMode mode(options.create_graph);
  BackwardPass pass(outputs, {});
  for (auto& [slot, found] : run(pass, "backward", outputs, options).leaves) {
    const Tensor gradient = finished(std::move(found), options);
    const std::lock_guard lock(slot->updating());
    const Tensor earlier = read(slot);
    write(slot, earlier.defined() ? earlier + gradient : gradient);
  }
}

Tensors gradients(const Tensors& outputs, const Tensors& inputs, const BackwardOptions& options) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (requires_grad(inputs[index])) continue;
    fail<GradientError>("gradients: input {}, {}, doesn't need a gradient", index,
                        describe(inputs[index]));
  }
  if (inputs.empty()) return {};
  BackwardPass pass(outputs, inputs);
  return gradients_of(inputs, pass, "gradients", outputs, options);
}

ValueAndGrad value_and_grad(const Function& function, const Tensors& arguments) {
  if (arguments.empty()) fail<ArgumentError>("grad: there is no tensor to differentiate by");
  Tensors variables;
  for (const Tensor& argument : arguments) variables.push_back(variable(argument));
  ValueAndGrad result;
  {
    const GradMode on(true);
    result.values = function(Tensors(variables));
  }
  if (result.values.empty()) fail<ArgumentError>("grad: the function returned nothing");
  if (result.values[0].defined() && result.values[0].element_count() != 1) {
    fail<ArgumentError>("grad: the function must return one number, not {}",
                        describe(result.values[0]));
  }
  BackwardPass pass(result.values, variables);
  const bool nested = GradMode::enabled() && pass.reaches_beyond_inputs();
  result.gradients =
      gradients_of(variables, pass, "grad", {result.values[0]}, {.create_graph = nested});
  if (!nested) std::ranges::transform(result.values, result.values.begin(), stop_gradient);
  return result;
}

Function grad(ScalarFunction function) {
  return [function = std::move(function)](const Tensors& arguments) {
    const auto listed = [&](const Tensors& variables) { return Tensors{function(variables)}; };
    return value_and_grad(listed, arguments).gradients;
  };
}

Function custom_gradient(Function forward, GradientFunction gradient, std::string name) {
  const auto rule = std::make_shared<CustomRule>(std::move(name), std::move(gradient));
  return [forward = std::move(forward), rule](const Tensors& arguments) {
    Tensors outputs;
    {
      const NoGrad off;
      outputs = forward(arguments);
    }
    for (Tensor& output : outputs) {
      require_defined(output, rule->name());
      output.set_history({});
    }
    if (tracks(arguments)) autograd::note(rule, arguments, outputs);
    return outputs;
  };
}

}  // namespace treadle
