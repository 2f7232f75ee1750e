#include "optim/ranges.h"
#include "optim/updates.h"
#include "treadle/elementwise.h"
#include "treadle/optim.h"

namespace treadle::optim {
namespace {

Tensor decayed_gradient(const Update& update, double weight_decay) {
  return weight_decay == 0 ? update.gradient : update.gradient + weight_decay * update.weight;
}

class SGDRule final : public Rule {
 public:
  explicit SGDRule(const SGDOptions& options) : options_(options) {
    const OptionChecks check{"SGD"};
    check.not_negative("lr", options.lr);
    check.not_negative("momentum", options.momentum);
    check.not_negative("dampening", options.dampening);
    check.not_negative("weight_decay", options.weight_decay);
    if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
      fail<ArgumentError>("SGD: nesterov needs momentum and no dampening, not {} and {}",
                          options.momentum, options.dampening);
    }
  }

  double lr() const override { return options_.lr; }
  std::vector<std::string> state_names() const override {
    if (options_.momentum == 0) return {};
    return {"momentum_buffer"};
  }

  void apply(Update& update) const override {
    Tensor direction = decayed_gradient(update, options_.weight_decay);
    if (options_.momentum != 0) {
      Tensor& velocity = update.state[0];
      velocity = options_.momentum * velocity + dampened(direction, update);
      direction = options_.nesterov ? direction + options_.momentum * velocity : velocity;
    }
    update.weight = update.weight - rounded(update.lr, update) * direction;
  }

 private:
  // The first gradient enters whole.
  Tensor dampened(const Tensor& gradient, const Update& update) const {
    if (options_.dampening == 0) return gradient;
    return where(equal(update.count, 1), gradient, (1 - options_.dampening) * gradient);
  }

  SGDOptions options_;
};

class AdamRule final : public Rule {
 public:
  AdamRule(const AdamOptions& options, bool decoupled)
      : options_(options),
        weight_decay_(options.weight_decay.value_or(decoupled ? 0.01 : 0)),
        decoupled_(decoupled) {
    const OptionChecks check{decoupled ? "AdamW" : "Adam"};
    check.not_negative("lr", options.lr);
    check.below_one("betas[0]", options.betas.first);
    check.below_one("betas[1]", options.betas.second);
    check.not_negative("eps", options.eps);
    check.not_negative("weight_decay", weight_decay_);
  }

  double lr() const override { return options_.lr; }
  std::vector<std::string> state_names() const override {
    std::vector<std::string> names = {"exp_avg", "exp_avg_sq"};
    if (options_.amsgrad) names.emplace_back("max_exp_avg_sq");
    return names;
  }

  void apply(Update& update) const override {
    const auto [beta1, beta2] = options_.betas;
    const Tensor rate = rounded(update.lr / (1.0 - pow(beta1, update.count)), update);
    const Tensor correction = rounded(rsqrt(1.0 - pow(beta2, update.count)), update);
    if (decoupled_ && weight_decay_ != 0) {
      update.weight = update.weight * rounded(1.0 - update.lr * weight_decay_, update);
    }
    const Tensor gradient = decayed_gradient(update, decoupled_ ? 0 : weight_decay_);
    Tensors& state = update.state;
    state[0] = moving_average(state[0], gradient, beta1);
    state[1] = moving_average(state[1], square(gradient), beta2);
    if (options_.amsgrad) state[2] = maximum(state[2], state[1]);
    const Tensor spread = sqrt(state.back()) * correction + options_.eps;
    update.weight = update.weight - rate * (state[0] / spread);
  }

 private:
  AdamOptions options_;
  double weight_decay_;
  bool decoupled_;
};

class RMSpropRule final : public Rule {
 public:
  explicit RMSpropRule(const RMSpropOptions& options) : options_(options) {
    const OptionChecks check{"RMSprop"};
    check.not_negative("lr", options.lr);
    check.below_one("alpha", options.alpha);
    check.not_negative("eps", options.eps);
    check.not_negative("weight_decay", options.weight_decay);
    check.not_negative("momentum", options.momentum);
  }

  double lr() const override { return options_.lr; }
  std::vector<std::string> state_names() const override {
    std::vector<std::string> names = {"square_avg"};
    if (options_.centered) names.emplace_back("grad_avg");
    if (options_.momentum != 0) names.emplace_back("momentum_buffer");
    return names;
  }

  void apply(Update& update) const override {
    const Tensor gradient = decayed_gradient(update, options_.weight_decay);
    Tensors& state = update.state;
    state[0] = moving_average(state[0], square(gradient), options_.alpha);
    Tensor variance = state[0];
    if (options_.centered) {
      state[1] = moving_average(state[1], gradient, options_.alpha);
      // Rounding can take the difference below zero when the gradient hardly changes.
      variance = maximum(variance - square(state[1]), 0);
    }
    Tensor direction = gradient / (sqrt(variance) + options_.eps);
    if (options_.momentum != 0) {
      state.back() = options_.momentum * state.back() + direction;
      direction = state.back();
    }
    update.weight = update.weight - rounded(update.lr, update) * direction;
  }

 private:
  RMSpropOptions options_;
};

}  // namespace

std::shared_ptr<const Rule> sgd(const SGDOptions& options) {
  return std::make_shared<SGDRule>(options);
}

std::shared_ptr<const Rule> adam(const AdamOptions& options) {
  return std::make_shared<AdamRule>(options, false);
}

std::shared_ptr<const Rule> adamw(const AdamOptions& options) {
  return std::make_shared<AdamRule>(options, true);
}

std::shared_ptr<const Rule> rmsprop(const RMSpropOptions& options) {
  return std::make_shared<RMSpropRule>(options);
}

}  // namespace treadle::optim
