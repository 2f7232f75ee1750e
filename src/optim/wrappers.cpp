// Rules around another rule.

#include <algorithm>

#include "optim/field_rules.h"
#include "optim/updates.h"
#include "treadle/indexing.h"
#include "treadle/reductions.h"

namespace treadle::optim {
namespace {

// Its state is the nested rule's, and then its own.
class Wrapper : public Rule {
 public:
  Wrapper(RulePointer nested, std::vector<std::string> own_names)
      : nested_(std::move(nested)), names_(nested_->state_names()), first_own_(names_.size()) {
    for (std::string& name : own_names) {
      while (std::ranges::count(names_, name) > 0) name.insert(0, "outer_");
      names_.push_back(name);
    }
  }

  double lr() const final { return nested_->lr(); }
  std::vector<std::string> state_names() const final { return names_; }
  Shape state_shape(size_t index, const Shape& weight) const final {
    return index < first_own_ ? nested_->state_shape(index, weight) : own_shape(weight);
  }
  Tensor inference_weight(const Update& last) const override {
    return nested_->inference_weight(for_nested(last));
  }

 protected:
  virtual Shape own_shape(const Shape& weight) const { return weight; }

  Update for_nested(Update update) const {
    update.state.resize(first_own_);
    return update;
  }

  // Applies the nested rule to `inner`, and takes its results over where `condition` holds, or
  // everywhere if that is undefined.
  void apply_nested(Update& update, Update inner, const Tensor& condition = {}) const {
    nested_->apply(inner);
    update.weight = if_due(condition, inner.weight, update.weight);
    for (size_t index = 0; index < first_own_; ++index) {
      update.state[index] = if_due(condition, inner.state[index], update.state[index]);
    }
  }
  void apply_nested(Update& update) const { apply_nested(update, for_nested(update)); }

 private:
  RulePointer nested_;
  std::vector<std::string> names_;
  size_t first_own_;
};

Tensor once_updated(const Update& last, const Tensor& value) {
  return where(equal(last.count, 0), last.weight, value);
}

// Keeps the last weights in a ring, and adds them up only when it is asked.
class WindowedAverage final : public Wrapper {
 public:
  WindowedAverage(RulePointer nested, int64_t samples)
      : Wrapper(std::move(nested), {"samples"}), samples_(samples) {}

  void apply(Update& update) const override {
    apply_nested(update);
    Tensor ring = update.state.back();
    const Tensor place = reshape(remainder(astype(update.count, DType::int64), samples_), {1});
    const Tensor sample = expand_dims(update.weight, 0);
    assign_at(ring, {place},
              update.due.defined() ? where(update.due, sample, index(ring, {place})) : sample);
  }

  Tensor inference_weight(const Update& last) const override {
    const Tensor count = rounded(minimum(last.count, samples_), last);
    return once_updated(last, sum(last.state.back(), {.axes = 0}) / count);
  }

 private:
  Shape own_shape(const Shape& weight) const override {
    Shape ring{samples_};
    for (const int64_t size : weight) ring.push_back(size);
    return ring;
  }

  int64_t samples_;
};

class ExponentialAverage final : public Wrapper {
 public:
  ExponentialAverage(RulePointer nested, double decay)
      : Wrapper(std::move(nested), {"average"}), decay_(decay) {}

  void apply(Update& update) const override {
    apply_nested(update);
    update.state.back() = debiased_average(update, update.state.back(), update.weight, decay_);
  }

  Tensor inference_weight(const Update& last) const override {
    return once_updated(last, last.state.back());
  }

 private:
  double decay_;
};

class Batched final : public Wrapper {
 public:
  Batched(RulePointer nested, int64_t multiplier)
      : Wrapper(std::move(nested), {"mean_gradient"}), multiplier_(multiplier) {}

  void apply(Update& update) const override {
    const Tensor complete = equal(remainder(update.count, multiplier_), 0);
    Update inner = for_nested(update);
    inner.gradient = update.state.back() + update.gradient / multiplier_;
    inner.count = ceil(update.count / multiplier_);
    inner.due = due_and(update.due, complete);
    update.state.back() = where(complete, 0, inner.gradient);
    apply_nested(update, inner, complete);
  }

  Tensor inference_weight(const Update& last) const override {
    Update inner = last;
    inner.count = floor(last.count / multiplier_);
    return Wrapper::inference_weight(inner);
  }

 private:
  int64_t multiplier_;
};

class Lookahead final : public Wrapper {
 public:
  Lookahead(RulePointer nested, double alpha, int64_t steps)
      : Wrapper(std::move(nested), {"slow_weight"}), alpha_(alpha), steps_(steps) {}

  void apply(Update& update) const override {
    const Tensor meet = equal(remainder(update.count - 1, steps_), 0);
    const Tensor slow = update.state.back();
    const Tensor between = where(equal(update.count, 1), update.weight,
                                 moving_average(slow, update.weight, 1 - alpha_));
    update.state.back() = where(meet, between, slow);
    update.weight = where(meet, between, update.weight);
    apply_nested(update);
  }

  Tensor inference_weight(const Update& last) const override {
    return once_updated(last, last.state.back());
  }

 private:
  double alpha_;
  int64_t steps_;
};

class DecayedRate final : public Wrapper {
 public:
  DecayedRate(RulePointer nested, const RateDecay& decay)
      : Wrapper(std::move(nested), {}), decay_(decay) {}

  void apply(Update& update) const override {
    const Tensor since_start = minimum(update.count - 1, decay_.end) - decay_.start;
    const Tensor drops = maximum(floor(since_start / decay_.interval) + 1, 0);
    Update inner = for_nested(update);
    inner.lr = update.lr * pow(decay_.base, drops);
    apply_nested(update, inner);
  }

 private:
  RateDecay decay_;
};

}  // namespace

RulePointer windowed_average(RulePointer nested, int64_t samples) {
  return std::make_shared<WindowedAverage>(std::move(nested), samples);
}

RulePointer exponential_average(RulePointer nested, double decay) {
  return std::make_shared<ExponentialAverage>(std::move(nested), decay);
}

RulePointer batched(RulePointer nested, int64_t multiplier) {
  return std::make_shared<Batched>(std::move(nested), multiplier);
}

RulePointer lookahead(RulePointer nested, double alpha, int64_t steps) {
  return std::make_shared<Lookahead>(std::move(nested), alpha, steps);
}

RulePointer decayed_rate(RulePointer nested, const RateDecay& decay) {
  return std::make_shared<DecayedRate>(std::move(nested), decay);
}

}  // namespace treadle::optim
