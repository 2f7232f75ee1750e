#include "optim/configs.h"

#include <algorithm>

#include "formats/settings.h"
#include "ops/checks.h"

namespace treadle::optim {
namespace {

using Role = OptimizerConfig::Role;
using Ranges = std::vector<OptimizerConfig::Range>;

constexpr int64_t endless = INT64_MAX;
constexpr int64_t most_steps = int64_t{1} << 52;

Ranges ranges_of(Settings settings);

double rate_in(Settings& settings) {
  return settings.not_negative("learning_rate", 1e-3);
}

Decay decay_in(Settings& settings) {
  return {settings.not_negative("relative_decay", 0), settings.not_negative("absolute_decay", 0)};
}

Ranges read_adam(Settings& settings) {
  const double lr = rate_in(settings);
  const Decay decay = decay_in(settings);
  const SparseAdamSettings matrices{
      .beta1 = settings.fraction("beta1", 0.9),
      .beta2 = settings.fraction("beta2", 0.999),
      .epsilon = settings.not_negative("epsilon", 1e-8),
      .l2_reg = settings.not_negative("l2_reg", 1e-8),
      .relative_decay = decay.relative,
      .absolute_decay = decay.absolute,
      .weight_limit = settings.not_negative("clipping_magnitude", 0),
      .gradient_limit = settings.not_negative("gradient_clipping_magnitude", 0),
      .adabound = settings.flag("adabound", false)};
  SparseAdamSettings others = matrices;
  others.l2_reg = settings.not_negative("non_matrix_l2_reg", 0);
  others.skips_zeros = settings.flag("skip_zero_grad_non_matrix_params", true);
  const double factor = settings.not_negative("non_matrix_learning_rate_factor", 1);
  const RulePointer for_matrices =
      settings.flag("optimize_matrix_params", true) ? sparse_adam(lr, 1, matrices) : frozen();
  const RulePointer for_others = settings.flag("optimize_non_matrix_params", true)
                                     ? sparse_adam(lr, factor, others)
                                     : frozen();
  return {{.rule = [=](const Role& role) { return role.is_matrix ? for_matrices : for_others; }}};
}

Ranges for_all(const RulePointer& rule) {
  return {{.rule = [rule](const Role& /*role*/) { return rule; }}};
}

Ranges read_sgd(Settings& settings) {
  return for_all(
      sgd({.lr = rate_in(settings), .weight_decay = settings.not_negative("l2_reg", 1e-8)}));
}

Ranges read_novograd(Settings& settings) {
  return for_all(novograd({rate_in(settings), settings.fraction("beta1", 0.9),
                           settings.fraction("beta2", 0.999),
                           settings.not_negative("epsilon", 1e-8), decay_in(settings)}));
}

Ranges read_shampoo(Settings& settings) {
  const ShampooOptions options{rate_in(settings),
                               settings.fraction("beta1", 0.9),
                               settings.fraction("beta2", 0.99),
                               settings.fraction("beta3", 0.9),
                               settings.fraction("beta_shampoo", 0.9),
                               settings.not_negative("epsilon", 1e-8),
                               settings.fraction("identity", 0.01),
                               settings.not_negative("l2_reg", 1e-5),
                               settings.flag("cg_on_momentum", true),
                               settings.flag("frobenius_normalization", true),
                               decay_in(settings)};
  return {{.rule = [options](const Role& role) {
    ShampooOptions own = options;
    own.turn = role.turn;
    own.turns = role.turns;
    return shampoo(own);
  }}};
}

// Wrappers treat each element by itself, so one around a Composite goes around each of its rules.
template <class... Options>
Ranges wrapped(Settings& settings, auto wrap, Options... options) {
  Ranges ranges = ranges_of(Settings(settings["nested"]));
  for (auto& range : ranges) {
    range.rule = [=, nested = range.rule](const Role& role) {
      return wrap(nested(role), options...);
    };
  }
  return ranges;
}

Ranges read_average(Settings& settings) {
  return wrapped(settings, windowed_average, settings.integer("n_samples", 128, 1, 1 << 20));
}

Ranges read_ema(Settings& settings) {
  settings.flag("full_precision", false);  // the average is never rounded to 16 bits
  return wrapped(settings, exponential_average, settings.fraction("decay", 0.99));
}

Ranges read_batched(Settings& settings) {
  return wrapped(settings, batched, settings.integer("batch_size_multiplier", 16, 1, most_steps));
}

Ranges read_lookahead(Settings& settings) {
  return wrapped(settings, lookahead, settings.not_negative("alpha", 0.5),
                 settings.integer("n_steps", 16, 1, most_steps));
}

Ranges read_exponential_decay(Settings& settings) {
  return wrapped(settings, decayed_rate,
                 RateDecay{settings.not_negative("decay_base", 0.1),
                           settings.integer("decay_start", 10'000, 0, most_steps),
                           settings.integer("decay_interval", 10'000, 1, most_steps),
                           settings.integer("decay_end", 10'000'000, 0, most_steps)});
}

// What follows the last of its ranges is left as it is.
Ranges read_composite(Settings& settings) {
  const Json nested = settings["nested"];
  if (!nested.is_array()) nested.reject("must be a list of optimizers");
  Ranges all;
  for (const Json& config : nested.elements()) {
    Settings own(config);
    const Json count = own["n_params_to_optimize"];
    if (count.is_null()) count.reject("is missing");
    int64_t left = own.integer("n_params_to_optimize", 0, 0, int64_t{1} << 40);
    for (auto& range : ranges_of(own)) {
      range.count = std::min(range.count, left);
      left -= range.count;
      if (range.count > 0) all.push_back(range);
    }
  }
  all.push_back(for_all(frozen()).front());
  return all;
}

Ranges ranges_of(Settings settings) {
  static constexpr std::pair<std::string_view, Ranges (*)(Settings&)> readers[] = {
      {"Adam", read_adam},
      {"SGD", read_sgd},
      {"Novograd", read_novograd},
      {"Shampoo", read_shampoo},
      {"Average", read_average},
      {"Batched", read_batched},
      {"Composite", read_composite},
      {"EMA", read_ema},
      {"ExponentialDecay", read_exponential_decay},
      {"Lookahead", read_lookahead},
  };
  Ranges ranges = settings.choice("otype", "Adam", readers)(settings);
  settings.warn_of_unknown_keys("this optimizer");
  return ranges;
}

void add_groups(std::span<const Tensor> parameters, const OptimizerConfig::Range& range,
                std::vector<ParameterGroup>& groups) {
  std::vector<Role> roles;
  const Shape* before = nullptr;
  int64_t turns = 0;
  for (const Tensor& parameter : parameters) {
    const bool is_matrix = parameter.rank() >= 2;
    if (is_matrix && (before == nullptr || *before != parameter.shape())) ++turns;
    if (is_matrix) before = &parameter.shape();
    roles.push_back({is_matrix, std::max<int64_t>(turns - 1, 0)});
  }
  for (size_t index = 0; index < parameters.size(); ++index) {
    roles[index].turns = std::max<int64_t>(turns, 1);
    groups.push_back({{parameters[index]}, range.rule(roles[index])});
  }
}

}  // namespace

OptimizerConfig::OptimizerConfig(const Json& config) : ranges_(ranges_of(Settings(config))) {}

std::vector<int64_t> OptimizerConfig::boundaries() const {
  std::vector<int64_t> ends;
  for (const Range& range : ranges_) {
    if (range.count != endless) ends.push_back((ends.empty() ? 0 : ends.back()) + range.count);
  }
  return ends;
}

std::vector<ParameterGroup> OptimizerConfig::groups(const Tensors& parameters) const {
  for (const Tensor& parameter : parameters) require_defined(parameter, "Optimizer");
  std::vector<ParameterGroup> groups;
  for (const Range& range : ranges_) {
    size_t end = groups.size();
    int64_t left = range.count;
    while (end < parameters.size() && left > 0) left -= parameters[end++].element_count();
    if (left < 0) {
      fail<ArgumentError>(
          "Composite: n_params_to_optimize ends {} elements before parameter {}, {}, does", -left,
          end - 1, describe(parameters[end - 1]));
    }
    if (left > 0 && range.count != endless) {
      fail<ArgumentError>("Composite: n_params_to_optimize reaches {} elements past the parameters",
                          left);
    }
    add_groups(std::span(parameters).subspan(groups.size(), end - groups.size()), range, groups);
  }
  return groups;
}

std::vector<ParameterGroup> groups_from_config(const Tensors& parameters, std::string_view config) {
  return OptimizerConfig(Json::parse(config, "the optimizer's config")).groups(parameters);
}

}  // namespace treadle::optim
