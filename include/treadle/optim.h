#pragma once

// Optimizers, with PyTorch's formulas and defaults. All their state is in tensors, so a whole
// training step can be compiled.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "treadle/files.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle::optim {

// The factor on every learning rate, from the number of updates done so far. Both are float64
// tensors of no axes, and it must be written with ops, since it is recorded.
using Schedule = std::function<Tensor(const Tensor& step)>;

// Multiplies by `gamma` every `step_size` steps, or every step.
Schedule step_decay(int64_t step_size, double gamma = 0.1);
Schedule exponential_decay(double gamma);
// Half a cosine from 1 to `final_factor`, where it stays after `total_steps`.
Schedule cosine_decay(int64_t total_steps, double final_factor = 0);
// These rise in a line from 0 to 1, and then stay, or fall until `total_steps`.
Schedule warmup(int64_t warmup_steps);
Schedule warmup_cosine(int64_t warmup_steps, int64_t total_steps, double final_factor = 0);
Schedule warmup_linear(int64_t warmup_steps, int64_t total_steps, double final_factor = 0);

// These replace the gradients of the parameters that have one. The first scales them all alike so
// that their joint Euclidean norm is at most `max_norm`, and returns the norm that they had.
Tensor clip_grad_norm(const Tensors& parameters, double max_norm);
void clip_grad_norm_each(const Tensors& parameters, double max_norm);
void clip_grad_value(const Tensors& parameters, double max_value);

// One parameter, as a rule sees it. All is float32, or float64 for such a parameter.
struct Update {
  Tensor weight;
  Tensors state;  // zeros at first
  Tensor gradient;
  // Float64, of no axes. The count is of this parameter's updates, and is 1 in its first.
  Tensor lr;
  Tensor count;
  // A bool of no axes, or undefined for true. If false, the update is computed but not kept.
  Tensor due;
};

// The formula of an optimizer. It holds only constants, and may wrap another rule.
class Rule {
 public:
  virtual ~Rule() = default;

  // The learning rate to start with.
  virtual double lr() const = 0;
  virtual std::vector<std::string> state_names() const = 0;
  virtual Shape state_shape(size_t /*index*/, const Shape& weight) const { return weight; }
  // Rebinds `weight` and `state` to their next values, and reads no value. It may write to one of
  // them instead, but only if the update is due.
  virtual void apply(Update& update) const = 0;
  // What to evaluate a model with, such as an average of the weights. It is given no gradient, and
  // the count of the updates so far.
  virtual Tensor inference_weight(const Update& last) const { return last.weight; }
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct AdamOptions {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  std::optional<double> weight_decay;  // 0 for Adam and 0.01 for AdamW
  bool amsgrad = false;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};

std::shared_ptr<const Rule> sgd(const SGDOptions& options = {});
std::shared_ptr<const Rule> adam(const AdamOptions& options = {});
// Decays the weights themselves, where Adam adds the decay to the gradient.
std::shared_ptr<const Rule> adamw(const AdamOptions& options = {});
std::shared_ptr<const Rule> rmsprop(const RMSpropOptions& options = {});

struct ParameterGroup {
  Tensors parameters;
  std::shared_ptr<const Rule> rule;
};

// A group for each parameter, with the optimizer that a JSON config in tiny-cuda-nn's format
// describes: see docs/field-configs.md.
std::vector<ParameterGroup> groups_from_config(const Tensors& parameters, std::string_view config);

// What happens around any rule.
struct StepOptions {
  Schedule schedule;
  // Only every so many steps update, by the mean of their gradients.
  int64_t accumulation_steps = 1;
  // Clipping, in this order and after accumulation. The parameters' own gradients stay unchanged.
  std::optional<double> clip_value;
  std::optional<double> clip_norm_each;
  std::optional<double> clip_norm;
  // Keeps a float32 copy of each 16-bit parameter, so that small updates add up.
  bool master_weights = true;
};

// Updates leaves in place from their gradients. It leaves out tensors that require none when it is
// made. One thread at a time may use it. A parameter's state lies on its device, and the learning
// rates and the count of updates on the first parameter's.
class Optimizer {
 public:
  explicit Optimizer(std::vector<ParameterGroup> groups, StepOptions options = {});
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  virtual ~Optimizer();

  // A parameter without a gradient is left as it is, and so is its state.
  void step();
  // Removes the gradients.
  void zero_grad();

  Tensors parameters() const;
  // Their values for evaluation, with no history: averages, under a rule that keeps them.
  Tensors inference_parameters() const;
  // The optimizer's own tensors, not copies: writing to them restores it.
  NamedTensors state_dict() const;

  // The rate before the schedule's factor, of one group or all. A compiled step follows it.
  void set_lr(double lr, std::optional<int> group = {});
  // These read values. The rate is that of the next update, with the schedule's factor.
  double current_lr(int group = 0) const;
  int64_t update_count() const;

 private:
  struct [[gnu::visibility("hidden")]] State;
  std::unique_ptr<State> state_;
};

// Optimizers of one group.

struct SGD : Optimizer {
  explicit SGD(Tensors leaves, const SGDOptions& options = {}, StepOptions around = {})
      : Optimizer({{std::move(leaves), sgd(options)}}, std::move(around)) {}
};

struct Adam : Optimizer {
  explicit Adam(Tensors leaves, const AdamOptions& options = {}, StepOptions around = {})
      : Optimizer({{std::move(leaves), adam(options)}}, std::move(around)) {}
};

struct AdamW : Optimizer {
  explicit AdamW(Tensors leaves, const AdamOptions& options = {}, StepOptions around = {})
      : Optimizer({{std::move(leaves), adamw(options)}}, std::move(around)) {}
};

struct RMSprop : Optimizer {
  explicit RMSprop(Tensors leaves, const RMSpropOptions& options = {}, StepOptions around = {})
      : Optimizer({{std::move(leaves), rmsprop(options)}}, std::move(around)) {}
};

}  // namespace treadle::optim
#pragma GCC visibility pop
