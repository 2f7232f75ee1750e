#include "optim/field_rules.h"

#include <algorithm>

#include "ops/door.h"
#include "ops/sparse_adam.h"
#include "optim/updates.h"
#include "treadle/autograd.h"
#include "treadle/creation.h"
#include "treadle/linalg.h"
#include "treadle/values.h"

namespace treadle::optim {
namespace {

Tensor descended(const Update& update, const Tensor& rate, const Tensor& direction, Decay decay) {
  const Tensor& weight = update.weight;
  const Tensor decayed = decay.relative * weight + copysign(decay.absolute, weight);
  return weight - rounded(rate, update) * (direction + decayed);
}

class FrozenRule final : public Rule {
 public:
  double lr() const override { return 0; }
  std::vector<std::string> state_names() const override { return {}; }
  void apply(Update& /*update*/) const override {}
};

class SparseAdamRule final : public Rule {
 public:
  SparseAdamRule(double lr, double lr_factor, const SparseAdamSettings& settings)
      : lr_(lr), lr_factor_(lr_factor), settings_(settings) {}

  double lr() const override { return lr_; }
  std::vector<std::string> state_names() const override {
    return {"first_moments", "second_moments", "param_steps"};
  }

  void apply(Update& update) const override {
    treadle::sparse_adam({update.gradient, update.lr * lr_factor_, update.count, update.due,
                          update.weight, update.state[0], update.state[1], update.state[2]},
                         settings_);
  }

 private:
  double lr_;
  double lr_factor_;
  SparseAdamSettings settings_;
};

class NovogradRule final : public Rule {
 public:
  explicit NovogradRule(const NovogradOptions& options) : options_(options) {}

  double lr() const override { return options_.lr; }
  std::vector<std::string> state_names() const override { return {"direction", "square_norm"}; }
  Shape state_shape(size_t index, const Shape& weight) const override {
    return index == 0 ? weight : Shape();
  }

  void apply(Update& update) const override {
    const auto averaged = [&](const Tensor& average, const Tensor& value, double kept) {
      return where(equal(update.count, 1), value, moving_average(average, value, kept));
    };
    Tensors& state = update.state;
    state[1] = averaged(state[1], sum(square(update.gradient)), options_.beta2);
    state[0] =
        averaged(state[0], update.gradient / (sqrt(state[1]) + options_.epsilon), options_.beta1);
    update.weight = descended(update, update.lr, state[0], options_.decay);
  }

 private:
  NovogradOptions options_;
};

struct RootOptions {
  double identity = 0;

  bool operator==(const RootOptions&) const = default;
};

// From statistics and a bool: if that is true, writes their inverse fourth root, after mixing in
// the identity. It is an op so that a recorded step pays for the factorization only then.
struct RefreshRoot final : ValueOp<RefreshRoot, RootOptions> {
  using ValueOp::ValueOp;
  std::string_view name() const override { return "shampoo_root"; }

  OutputTypes check(Inputs /*inputs*/) const override { return {}; }

  void run(const Backend& /*backend*/, Inputs inputs, Outputs outputs) const override {
    if (!item(inputs[1]).as<bool>()) return;
    const auto [values, vectors] = linalg::eigh(astype(inputs[0], DType::float64));
    const Tensor mixed = maximum((1 - identity) * maximum(values, 0) + identity, 1e-30);
    assign(Tensor(outputs[0]), matmul(vectors * pow(mixed, -0.25), matrix_transpose(vectors)));
  }
};

class ShampooRule final : public Rule {
 public:
  explicit ShampooRule(const ShampooOptions& options) : options_(options) {}

  double lr() const override { return options_.lr; }
  std::vector<std::string> state_names() const override {
    return {"mean", "mean_square", "direction", "left", "right", "left_root", "right_root"};
  }
  Shape state_shape(size_t index, const Shape& weight) const override {
    if (index < direction) return weight;
    if (weight.rank() < 2) return {0};
    const Shape matrix = matrix_shape(weight);
    const int64_t side = matrix[index == left || index == left_root ? 0 : 1];
    return index == direction ? matrix : Shape{side, side};
  }

  void apply(Update& update) const override {
    Tensors& state = update.state;
    const Tensor gradient = update.gradient + options_.l2_reg * update.weight;
    state[mean] = debiased_average(update, state[mean], gradient, options_.beta1);
    state[mean_square] =
        debiased_average(update, state[mean_square], square(gradient), options_.beta2);
    const Tensor momentum = state[mean] / (sqrt(state[mean_square]) + options_.epsilon);
    if (update.weight.rank() < 2) {
      update.weight = descended(update, update.lr, momentum, options_.decay);
      return;
    }
    const Shape shape = matrix_shape(update.weight.shape());
    precondition(update, reshape(momentum, shape));
    observe(update, reshape(options_.cg_on_momentum ? momentum : update.gradient, shape));
  }

 private:
  enum Slot : uint8_t { mean, mean_square, direction, left, right, left_root, right_root };

  static Shape matrix_shape(const Shape& weight) {
    const Shape matrix{weight[0], count_of(weight) / std::max<int64_t>(weight[0], 1)};
    if (std::max(matrix[0], matrix[1]) > max_shampoo_side) {
      fail<ArgumentError>("Shampoo: a matrix may have {} rows and columns, but one is {}",
                          max_shampoo_side, matrix);
    }
    return matrix;
  }

  // The first update has no roots yet, and leaves the weight as it is.
  void precondition(Update& update, const Tensor& momentum) const {
    Tensors& state = update.state;
    const Tensor turned = matmul(matmul(state[left_root], momentum), state[right_root]);
    state[direction] = debiased_average(update, state[direction], turned, options_.beta_shampoo);
    Tensor rate = where(equal(update.count, 1), 0, update.lr);
    if (options_.frobenius_normalization) {
      const Tensor length = sqrt(sum(square(state[direction])));
      rate = rate * where(equal(length, 0), 0, sqrt(sum(square(momentum))) / length);
    }
    update.weight =
        descended(update, rate, reshape(state[direction], update.weight.shape()), options_.decay);
  }

  void observe(Update& update, const Tensor& sample) const {
    Tensors& state = update.state;
    const Tensor transposed = matrix_transpose(sample);
    state[left] = debiased_average(update, state[left], matmul(sample, transposed), options_.beta3);
    state[right] =
        debiased_average(update, state[right], matmul(transposed, sample), options_.beta3);

    const auto interval = [&](int64_t all) { return std::max<int64_t>(all / options_.turns, 1); };
    const Tensor count = astype(update.count, DType::int64);
    const Tensor every = where(less(count, 100), interval(10), interval(200));
    const Tensor own_turn = equal(remainder(count, every * options_.turns), every * options_.turn);
    const Tensor due = due_and(update.due, logical_or(equal(count, 1), own_turn));
    dispatch_into(RefreshRoot({options_.identity}), {state[left], due}, state[left_root]);
    dispatch_into(RefreshRoot({options_.identity}), {state[right], due}, state[right_root]);
  }

  ShampooOptions options_;
};

}  // namespace

RulePointer frozen() {
  return std::make_shared<FrozenRule>();
}

RulePointer sparse_adam(double lr, double lr_factor, const SparseAdamSettings& settings) {
  return std::make_shared<SparseAdamRule>(lr, lr_factor, settings);
}

RulePointer novograd(const NovogradOptions& options) {
  return std::make_shared<NovogradRule>(options);
}

RulePointer shampoo(const ShampooOptions& options) {
  return std::make_shared<ShampooRule>(options);
}

}  // namespace treadle::optim
