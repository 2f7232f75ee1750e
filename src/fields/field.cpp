#include <algorithm>
#include <cctype>
#include <cmath>

#include "fields/config.h"
#include "fields/decomposed.h"
#include "fields/passes.h"
#include "ops/checks.h"
#include "ops/devices.h"
#include "optim/clipping.h"
#include "treadle/autograd.h"
#include "treadle/creation.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle::fields {
namespace {

struct Operands {
  Tensor inputs;
  Tensor parameters;
};

Operands checked(const Architecture& field, const Tensor& inputs, const Tensor& parameters) {
  require_floating(parameters, "field");
  if (parameters.shape() != Shape{field.parameter_count()}) {
    fail<ArgumentError>("field: the parameters must be [{}], not {}", field.parameter_count(),
                        describe(parameters));
  }
  const DType dtype = optim::working_dtype(parameters);
  const Tensor rows = rows_of(inputs, field.input_dims, dtype, "inputs");
  require_same_device(inputs, parameters, "field");
  return {rows, astype(parameters, dtype)};
}

bool is_identifier(const std::string& name) {
  const auto allowed = [](unsigned char letter) {
    return letter < 128 && (std::isalnum(letter) != 0 || letter == '_');
  };
  return !name.empty() && std::ranges::all_of(name, allowed) && std::isdigit(name[0]) == 0;
}

}  // namespace

Field::Field(std::shared_ptr<const Architecture> architecture)
    : architecture_(std::move(architecture)) {}

Field::Field(int64_t input_dims, int64_t output_dims, std::string_view config,
             const Options& options)
    : Field(std::make_shared<const Architecture>(
          read_field(parse_config(config), input_dims, output_dims, options))) {}

Field Field::encoding(int64_t input_dims, std::string_view config, const Options& options) {
  return Field(std::make_shared<const Architecture>(
      read_bare_encoding(parse_config(config), input_dims, options)));
}

int64_t Field::input_dims() const {
  return architecture_->input_dims;
}

int64_t Field::output_dims() const {
  return architecture_->output_dims;
}

int64_t Field::parameter_count() const {
  return architecture_->parameter_count();
}

Tensor Field::initial_parameters(uint64_t seed, Device device) const {
  require_memory({}, 4 * static_cast<double>(parameter_count()), "field: the parameters");
  const Tensor parameters = empty({parameter_count()});
  initialize(*architecture_, seed, parameters);
  return to_device(parameters, device);
}

Tensor Field::operator()(const Tensor& inputs, const Tensor& parameters) const {
  const Operands operands = checked(*architecture_, inputs, parameters);
  return shaped_like(evaluate(architecture_, operands.inputs, operands.parameters), inputs);
}

Gradients Field::gradients(const Tensor& inputs, const Tensor& parameters,
                           const Tensor& output_gradients, Wanted wanted) const {
  const Operands operands = checked(*architecture_, inputs, parameters);
  const Tensor given =
      rows_of(output_gradients, output_dims(), operands.inputs.dtype(), "outputs' gradients");
  require_same_samples(inputs, output_gradients, "outputs' gradients");
  require_same_device(inputs, given, "field");
  Gradients found = pull_back(architecture_, operands.inputs, operands.parameters, given, wanted);
  if (wanted.inputs) found.inputs = shaped_like(found.inputs, inputs);
  return found;
}

Field Field::with_max_level(double share) const {
  if (std::isnan(share)) fail<ArgumentError>("with_max_level: the share is NaN");
  Architecture coarse = *architecture_;
  for (Part& part : coarse.parts) {
    if (part.kind != Part::Kind::level || part.level < share * part.levels + 1e-3) continue;
    part = {.column = part.column, .count = part.count, .first = part.first};
  }
  return Field(std::make_shared<const Architecture>(std::move(coarse)));
}

std::string Field::device_function(const std::string& name) const {
  if (!is_identifier(name)) {
    fail<ArgumentError>("device_function: {:.80} is not a name in C++", json_quote(name));
  }
  return device_function_source(*architecture_, name);
}

Layer::Layer(Field of, uint64_t seed)
    : field(std::move(of)), params(parameter(field.initial_parameters(seed))) {}

Tensor loss(std::string_view name, const Tensor& outputs, const Tensor& targets,
            const Tensor& pdf) {
  require_floating(outputs, "loss");
  require_defined(targets, "loss");
  for (const Tensor* other : {&targets, &pdf}) {
    if (!other->defined() || (other->shape() == outputs.shape() && outputs.rank() > 0)) continue;
    fail<ArgumentError>(
        "loss: the outputs are {} and the {} {}, but they need one shape with an axis",
        outputs.shape(), other == &pdf ? "pdf" : "targets", other->shape());
  }
  const Json config = Json::parse(fmt::format("{{\"otype\": {}}}", json_quote(name)), "loss");
  const DType dtype = optim::working_dtype(outputs);
  return decomposed_loss(read_loss(config, outputs.size(-1)), astype(outputs, dtype),
                         astype(targets, dtype), pdf.defined() ? astype(pdf, dtype) : pdf);
}

}  // namespace treadle::fields
