#include <algorithm>

#include "fields/config.h"
#include "fields/trainer_state.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "optim/configs.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"
#include "treadle/values.h"

namespace treadle::fields {
namespace {

Tensor room_for(const Architecture& field, Device device) {
  require_memory(device, 4 * static_cast<double>(field.parameter_count()), "field: the parameters");
  return Tensor::empty({field.parameter_count()}, DType::float32, device);
}

// Its leaves are views: each matrix, and the encoding's parameters, cut where the rule changes.
optim::Optimizer optimizer_of(const Json& json, const Architecture& field,
                              const Tensor& parameters) {
  const optim::OptimizerConfig config(json);
  Tensors leaves;
  for (const auto& [rows, columns, first] : field.matrices) {
    const Tensor own = slice(parameters, 0, first, first + int64_t{rows} * columns);
    leaves.push_back(parameter(reshape(own, {rows, columns})));
  }
  std::vector<int64_t> ends = config.boundaries();
  ends.push_back(field.parameter_count());
  int64_t begin = field.matrix_parameters;
  for (const int64_t end : ends) {
    if (end <= begin || end > field.parameter_count()) continue;
    leaves.push_back(parameter(slice(parameters, 0, std::exchange(begin, end), end)));
  }
  return optim::Optimizer(config.groups(leaves));
}

// A trainer keeps tensors from one call to the next, which a recording would leave without values.
void require_eager() {
  if (!is_recording()) return;
  fail<RecordingError>("Trainer: its steps are fused already; call it outside compile and lazy");
}

}  // namespace

Trainer::State::State(ArchitecturePointer architecture, const Json& config,
                      const TrainerOptions& options)
    : config_text(config.dump()),
      legacy_indexing(options.field.legacy_indexing),
      whole(std::move(architecture)),
      field(whole),
      loss(read_loss(config["loss"], field->output_dims)),
      parameters(room_for(*field, options.device)),
      optimizer(optimizer_of(config["optimizer"], *field, parameters)) {}

Tensors Trainer::State::pieces_of(const Tensor& flat) const {
  Tensors pieces;
  int64_t first = 0;
  for (const Tensor& leaf : optimizer.parameters()) {
    pieces.push_back(reshape(slice(flat, 0, first, first + leaf.element_count()), leaf.shape()));
    first += leaf.element_count();
  }
  return pieces;
}

Tensor Trainer::State::inference_parameters() const {
  Tensors pieces = optimizer.inference_parameters();
  if (std::ranges::equal(pieces, optimizer.parameters(), same_view)) return parameters;
  for (Tensor& piece : pieces) piece = flatten(piece);
  return concat(pieces);
}

BatchResult Trainer::State::accumulate(const Batch& batch) {
  require_eager();
  const bool has_targets = batch.targets.defined();
  if (has_targets == batch.output_gradients.defined() || (batch.pdf.defined() && !has_targets)) {
    fail<ArgumentError>("Trainer: give either targets, with a pdf or not, or output_gradients");
  }
  const NoGrad untracked;
  const auto rows = [&](const Tensor& x, int dims, std::string_view role) {
    const Tensor checked = rows_of(x, dims, DType::float32, role);
    require_same_samples(batch.inputs, x, role);
    return to_device(checked, parameters.device());
  };
  const Tensor inputs = rows(batch.inputs, field->input_dims, "inputs");
  if (inputs.size(0) == 0) fail<ArgumentError>("Trainer: the batch has no samples");
  const int dims = field->output_dims;
  const Wanted wanted{.inputs = batch.input_gradients};
  LossAndGradients found;
  if (has_targets) {
    found = fit(field, loss, inputs, parameters, rows(batch.targets, dims, "targets"),
                batch.pdf.defined() ? rows(batch.pdf, dims, "densities") : Tensor(), wanted);
  } else {
    found.gradients = pull_back(field, inputs, parameters,
                                rows(batch.output_gradients, dims, "outputs' gradients"), wanted);
  }
  const Tensor& added = found.gradients.parameters;
  gradients = gradients.defined() ? gradients + added : added;
  return {found.loss, wanted.inputs ? shaped_like(found.gradients.inputs, batch.inputs) : Tensor()};
}

void Trainer::State::update() {
  require_eager();
  if (!gradients.defined()) fail<ArgumentError>("Trainer: no batch has come since the last update");
  const Tensors leaves = optimizer.parameters();
  const Tensors pieces = pieces_of(std::exchange(gradients, {}));
  for (size_t index = 0; index < leaves.size(); ++index) set_grad(leaves[index], pieces[index]);
  optimizer.step();
  optimizer.zero_grad();
}

Trainer::Trainer(int64_t input_dims, int64_t output_dims, std::string_view config,
                 const TrainerOptions& options) {
  require_eager();
  const Json json = parse_config(config);
  state_ = std::make_unique<State>(std::make_shared<const Architecture>(
                                       read_field(json, input_dims, output_dims, options.field)),
                                   json, options);
  if (options.device.is_cpu()) {
    initialize(*state_->field, options.seed, state_->parameters);
  } else {
    assign(state_->parameters, field().initial_parameters(options.seed, options.device));
  }
}

Trainer::Trainer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

BatchResult Trainer::step(const Batch& batch) {
  const std::lock_guard lock(state_->mutex);
  BatchResult result = state_->accumulate(batch);
  state_->update();
  return result;
}

BatchResult Trainer::accumulate(const Batch& batch) {
  const std::lock_guard lock(state_->mutex);
  return state_->accumulate(batch);
}

void Trainer::update() {
  const std::lock_guard lock(state_->mutex);
  state_->update();
}

Tensor Trainer::operator()(const Tensor& inputs) const {
  require_defined(inputs, "Trainer");
  const std::lock_guard lock(state_->mutex);
  return Field(state_->field)(to_device(inputs, state_->parameters.device()),
                              state_->inference_parameters());
}

Field Trainer::field() const {
  const std::lock_guard lock(state_->mutex);
  return Field(state_->field);
}

const std::string& Trainer::config() const {
  return state_->config_text;
}

Tensor Trainer::parameters() const {
  return state_->parameters;
}

Tensor Trainer::inference_parameters() const {
  const std::lock_guard lock(state_->mutex);
  return state_->inference_parameters();
}

int64_t Trainer::update_count() const {
  const std::lock_guard lock(state_->mutex);
  return state_->optimizer.update_count();
}

void Trainer::set_learning_rate(double rate) {
  const std::lock_guard lock(state_->mutex);
  state_->optimizer.set_lr(rate);
}

void Trainer::set_max_level(double share) {
  const std::lock_guard lock(state_->mutex);
  state_->field = Field(state_->whole).with_max_level(share).architecture_;
}

}  // namespace treadle::fields
