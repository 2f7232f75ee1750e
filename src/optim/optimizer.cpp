// A step never branches on a value, so that one plan serves every step. While gradients accumulate,
// the update is computed each time, and `where` keeps the old values until it is due.

#include <limits>
#include <map>

#include "ops/checks.h"
#include "ops/devices.h"
#include "optim/clipping.h"
#include "optim/ranges.h"
#include "optim/updates.h"
#include "treadle/autograd.h"
#include "treadle/compile.h"
#include "treadle/elementwise.h"
#include "treadle/optim.h"
#include "treadle/values.h"

namespace treadle::optim {
namespace {

struct Group {
  std::shared_ptr<const Rule> rule;
  Tensor lr;
};

// A parameter, and what is kept for it.
struct Entry {
  Tensor leaf;
  size_t position = 0;  // among all that were given
  size_t group = 0;
  Tensor count;
  Tensors state;
  Tensor master;  // for 16 bits
  // For accumulation: the gradients since the last update, and whether there were any.
  Tensor gradient_sum;
  Tensor has_gradient;
};

// The average of a gradient that stays zero would decay into the subnormal numbers and stick there,
// where arithmetic can be many times slower.
Tensor without_subnormals(const Tensor& x) {
  const double smallest = x.dtype() == DType::float64 ? std::numeric_limits<double>::min()
                                                      : std::numeric_limits<float>::min();
  return where(less(abs(x), smallest), 0, x);
}

// Where the parameter is no longer its master rounded, something else has written to it, and wins.
Tensor working_weight(const Entry& entry) {
  if (!entry.master.defined()) return astype(entry.leaf, working_dtype(entry.leaf));
  const Tensor unchanged = equal(astype(entry.master, entry.leaf.dtype()), entry.leaf);
  return where(unchanged, entry.master, astype(entry.leaf, DType::float32));
}

// `due` is a bool, or undefined for true.
void update_entry(Entry& entry, const Rule& rule, const Tensor& gradient, const Tensor& lr,
                  const Tensor& due) {
  const Tensor count = entry.count + 1;
  assign(entry.count, if_due(due, count, entry.count));
  const Tensor weight = working_weight(entry);
  Update update{weight, entry.state, gradient, lr, astype(count, DType::float64), due};
  rule.apply(update);

  // All is computed before any is written, since a rule may hand one of its inputs back.
  Tensors state(entry.state.size());
  for (size_t index = 0; index < state.size(); ++index) {
    if (same_view(update.state.at(index), entry.state[index])) continue;
    state[index] = if_due(due, without_subnormals(update.state[index]), entry.state[index]);
  }
  const Tensor next_weight = if_due(due, update.weight, weight);
  if (!same_view(next_weight, entry.leaf)) assign(entry.leaf, next_weight);
  if (entry.master.defined()) assign(entry.master, next_weight);
  for (size_t index = 0; index < state.size(); ++index) {
    if (state[index].defined()) assign(entry.state[index], state[index]);
  }
}

void check_options(const StepOptions& options) {
  const OptionChecks check{"Optimizer"};
  check.at_least("accumulation_steps", options.accumulation_steps, 1);
  check.positive("clip_value", options.clip_value.value_or(1));
  check.positive("clip_norm_each", options.clip_norm_each.value_or(1));
  check.positive("clip_norm", options.clip_norm.value_or(1));
}

void check_leaves(const std::vector<Entry>& entries) {
  if (entries.empty()) fail<ArgumentError>("Optimizer: no parameter requires a gradient");
  std::map<const autograd::Node*, size_t> positions;
  for (const Entry& entry : entries) {
    if (!is_leaf(entry.leaf)) {
      fail<ArgumentError>("Optimizer: parameter {}, {}, is the result of an op, not a leaf",
                          entry.position, describe(entry.leaf));
    }
    const auto [first, is_new] = positions.emplace(entry.leaf.history().node.get(), entry.position);
    if (!is_new) {
      fail<ArgumentError>("Optimizer: parameters {} and {} are the same; give each once",
                          first->second, entry.position);
    }
  }
}

}  // namespace

struct Optimizer::State {
  StepOptions options;
  std::vector<Group> groups;
  std::vector<Entry> entries;
  Tensor updates;
  Tensor accumulated;  // steps since the last update
  Compiled fused_step{[this](const Tensors& /*arguments*/) {
    step();
    return Tensors();
  }};

  bool accumulates() const { return options.accumulation_steps > 1; }

  double bytes_on(Device device) const {
    double total = 0;
    for (const Entry& entry : entries) {
      if (entry.leaf.device() != device) continue;
      const auto add = [&](const Shape& shape, DType dtype) {
        total += static_cast<double>(bytes_of(shape, dtype));
      };
      const Rule& rule = *groups[entry.group].rule;
      for (size_t index = 0; index < rule.state_names().size(); ++index) {
        add(rule.state_shape(index, entry.leaf.shape()), working_dtype(entry.leaf));
      }
      add({2, entry.leaf.element_count()}, entry.leaf.dtype());
    }
    return total;
  }

  void allocate() {
    const Device device = entries.front().leaf.device();
    require_memory(device, bytes_on(device), "Optimizer: the parameters, gradients and state");
    updates = zeros({}, DType::int64, device);
    accumulated = zeros({}, DType::int64, device);
    for (Group& group : groups) group.lr = full({}, group.rule->lr(), DType::float64, device);
    for (Entry& entry : entries) allocate(entry);
  }

  void allocate(Entry& entry) const {
    const Device device = entry.leaf.device();
    const Rule& rule = *groups[entry.group].rule;
    const auto blank = [&](const Shape& shape) {
      return zeros(shape, working_dtype(entry.leaf), device);
    };
    entry.count = zeros({}, DType::int64, device);
    for (size_t index = 0; index < rule.state_names().size(); ++index) {
      entry.state.push_back(blank(rule.state_shape(index, entry.leaf.shape())));
    }
    if (options.master_weights && size_of(entry.leaf.dtype()) == 2) {
      entry.master = astype(entry.leaf, DType::float32);
    }
    if (accumulates()) {
      entry.gradient_sum = blank(entry.leaf.shape());
      entry.has_gradient = zeros({}, DType::boolean, device);
    }
  }

  Group& group_at(int index) {
    if (index < 0 || index >= std::ssize(groups)) {
      fail<IndexError>("Optimizer: no group {} among {}", index, groups.size());
    }
    return groups[index];
  }

  Tensors scheduled_rates() const {
    Tensors rates;
    for (const Group& group : groups) rates.push_back(group.lr);
    if (!options.schedule) return rates;
    const Tensor factor = options.schedule(astype(updates, DType::float64));
    if (!factor.defined() || factor.rank() != 0) {
      fail<ArgumentError>("Optimizer: the schedule must give a tensor of no axes, not {}",
                          describe(factor));
    }
    for (Tensor& rate : rates) rate = rate * to_device(factor, rate.device());
    return rates;
  }

  // `gradients` become the means so far. Returns whether each parameter is to be updated.
  Tensors accumulate(Tensors& gradients, const Tensor& all_due) {
    Tensors updated;
    for (size_t index = 0; index < entries.size(); ++index) {
      Entry& entry = entries[index];
      const Tensor due = to_device(all_due, entry.leaf.device());
      const bool present = gradients[index].defined();
      const Tensor total = present ? entry.gradient_sum + gradients[index] : entry.gradient_sum;
      const Tensor any = logical_or(entry.has_gradient, present);
      gradients[index] = total / options.accumulation_steps;
      updated.push_back(logical_and(any, due));
      assign(entry.gradient_sum, where(due, 0, total));
      assign(entry.has_gradient, logical_and(any, logical_not(due)));
    }
    return updated;
  }

  void step() {
    const NoGrad untracked;
    const Tensors rates = scheduled_rates();
    Tensors gradients;
    for (const Entry& entry : entries) {
      const Tensor given = grad_of(entry.leaf);
      gradients.push_back(given.defined() ? astype(given, working_dtype(entry.leaf)) : given);
    }

    Tensors updated(entries.size());
    if (accumulates()) {
      const Tensor due = greater_equal(accumulated + 1, options.accumulation_steps);
      updated = accumulate(gradients, due);
      assign(accumulated, where(due, 0, accumulated + 1));
      updates += due;
    } else {
      updates += 1;
    }

    if (options.clip_value) clip_values(gradients, *options.clip_value);
    if (options.clip_norm_each) clip_each_norm(gradients, *options.clip_norm_each);
    if (options.clip_norm) clip_joint_norm(gradients, *options.clip_norm);
    for (size_t index = 0; index < entries.size(); ++index) {
      if (!gradients[index].defined()) continue;
      Entry& entry = entries[index];
      update_entry(entry, *groups[entry.group].rule, gradients[index],
                   to_device(rates[entry.group], entry.leaf.device()), updated[index]);
    }
  }
};

Optimizer::Optimizer(std::vector<ParameterGroup> groups, StepOptions options)
    : state_(std::make_unique<State>()) {
  check_options(options);
  state_->options = std::move(options);
  const NoGrad untracked;
  size_t position = 0;
  for (ParameterGroup& group : groups) {
    const size_t index = state_->groups.size();
    if (!group.rule) fail<ArgumentError>("Optimizer: group {} has no rule", index);
    state_->groups.push_back({group.rule});
    for (Tensor& leaf : group.parameters) {
      require_defined(leaf, "Optimizer");
      if (requires_grad(leaf)) state_->entries.push_back({std::move(leaf), position, index});
      ++position;
    }
  }
  check_leaves(state_->entries);
  state_->allocate();
}

Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::step() {
  const NoGrad untracked;
  state_->fused_step({});
}

void Optimizer::zero_grad() {
  for (const Entry& entry : state_->entries) set_grad(entry.leaf, {});
}

Tensors Optimizer::parameters() const {
  Tensors leaves;
  for (const Entry& entry : state_->entries) leaves.push_back(entry.leaf);
  return leaves;
}

Tensors Optimizer::inference_parameters() const {
  const NoGrad untracked;
  Tensors weights;
  for (const Entry& entry : state_->entries) {
    const Tensor weight = state_->groups[entry.group].rule->inference_weight(
        {.weight = working_weight(entry),
         .state = entry.state,
         .count = astype(entry.count, DType::float64)});
    weights.push_back(stop_gradient(astype(weight, entry.leaf.dtype())));
  }
  return weights;
}

NamedTensors Optimizer::state_dict() const {
  NamedTensors named = {{"updates", state_->updates}};
  if (state_->accumulates()) named["accumulated"] = state_->accumulated;
  for (size_t index = 0; index < state_->groups.size(); ++index) {
    named[fmt::format("lr.{}", index)] = state_->groups[index].lr;
  }
  for (const Entry& entry : state_->entries) {
    const auto add = [&](std::string_view name, const Tensor& tensor) {
      if (tensor.defined()) named[fmt::format("{}.{}", entry.position, name)] = tensor;
    };
    add("step", entry.count);
    add("master", entry.master);
    add("gradient_sum", entry.gradient_sum);
    add("has_gradient", entry.has_gradient);
    const std::vector<std::string> names = state_->groups[entry.group].rule->state_names();
    for (size_t index = 0; index < names.size(); ++index) add(names[index], entry.state[index]);
  }
  return named;
}

void Optimizer::set_lr(double lr, std::optional<int> group) {
  OptionChecks{"set_lr"}.not_negative("lr", lr);
  if (group) return assign(state_->group_at(*group).lr, lr);
  for (Group& each : state_->groups) assign(each.lr, lr);
}

double Optimizer::current_lr(int group) const {
  state_->group_at(group);
  return item(state_->scheduled_rates()[group]).as<double>();
}

int64_t Optimizer::update_count() const {
  return item(state_->updates).as<int64_t>();
}

}  // namespace treadle::optim
