#include <algorithm>
#include <cmath>
#include <iterator>
#include <random>

#include "ops/door.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle {
namespace {

constexpr int max_order = 4;

bool is_real(const Tensor& x) {
  return x.defined() && is_floating(x.dtype());
}

// Of either sign and never near zero, so that no error in a derivative is hidden.
Tensor random_weights(const Tensor& result, std::mt19937_64& random) {
  std::vector<double> values(result.element_count());
  for (double& value : values) {
    const uint64_t bits = random();
    value = (0.5 + static_cast<double>(bits >> 11) * 0x1p-53) * (bits % 2 == 0 ? 1 : -1);
  }
  return from_values(values, result.shape(), result.device());
}

// The sum of a function's real results, each times its weights, on the CPU.
Tensor weighted_sum(const Tensors& results, std::span<const Tensor> weights) {
  Tensor total = zeros({}, DType::float64);
  auto weight = weights.begin();
  for (const Tensor& result : results) {
    if (!is_real(result)) continue;
    if (weight == weights.end() || weight->shape() != result.shape()) {
      fail<GradientError>("check_gradients: the shapes of the results change between calls");
    }
    total = total + to_device(sum(result * *weight++), {});
  }
  return total;
}

// Of that sum, by each real argument in turn.
Tensors derivatives(const Function& function, const Tensors& arguments,
                    std::span<const Tensor> weights) {
  Tensors reals;
  std::ranges::copy_if(arguments, std::back_inserter(reals), is_real);
  return grad([&](const Tensors& variables) {
    Tensors all = arguments;
    auto variable = variables.begin();
    for (Tensor& argument : all) {
      if (is_real(argument)) argument = *variable++;
    }
    return weighted_sum(function(all), weights);
  })(reals);
}

class Checker {
 public:
  Checker(const GradientCheck& check, size_t argument_count)
      : check_(check), argument_count_(argument_count) {}

  // The next order is this one of the derivatives, as a function of the arguments and the weights.
  void run(const Function& function, const Tensors& arguments, int order) {
    Tensors weights;
    for (const Tensor& result : function(arguments)) {
      if (is_real(result)) weights.push_back(random_weights(result, random_));
    }
    if (weights.empty()) {
      fail<ArgumentError>("check_gradients: the function returns no floating-point tensor");
    }
    const Tensors found = derivatives(function, arguments, weights);
    auto derivative = found.begin();
    for (size_t index = 0; index < arguments.size(); ++index) {
      if (!is_real(arguments[index])) continue;
      const auto at = [&](const Tensor& changed) {
        Tensors all = arguments;
        all[index] = changed;
        return item(weighted_sum(function(all), weights)).as<double>();
      };
      compare(*derivative++, arguments[index], at, index, order);
    }
    if (order == check_.order) return;
    Tensors extended = arguments;
    extended.insert(extended.end(), weights.begin(), weights.end());
    const auto own = std::ssize(arguments);
    run(
        [&](const Tensors& all) {
          return derivatives(function, {all.begin(), all.begin() + own},
                             std::span(all).subspan(own));
        },
        extended, order + 1);
  }

 private:
  void compare(const Tensor& derivative, const Tensor& argument,
               const std::function<double(const Tensor&)>& at, size_t index, int order) const {
    const std::vector<double> found = to_vector<double>(derivative);
    std::vector<double> values = to_vector<double>(argument);
    for (size_t element = 0; element < values.size(); ++element) {
      const double value = values[element];
      const auto shifted = [&](double step) {
        values[element] = value + step;
        return at(from_values(values, argument.shape(), argument.device()));
      };
      const double expected = (shifted(check_.step) - shifted(-check_.step)) / (2 * check_.step);
      values[element] = value;
      const double allowed =
          check_.absolute_tolerance + check_.relative_tolerance * std::abs(expected);
      if (std::isfinite(expected) && std::abs(found[element] - expected) <= allowed) continue;
      fail<GradientError>(
          "check_gradients: at order {}, the derivative by element {} of {} is {:.8g}, but "
          "differences give {:.8g}",
          order, element,
          index < argument_count_ ? fmt::format("argument {}", index) : "a result's gradient",
          found[element], expected);
    }
  }

  GradientCheck check_;
  size_t argument_count_;
  std::mt19937_64 random_{1};
};

}  // namespace

void check_gradients(const Function& function, const Tensors& arguments,
                     const GradientCheck& check) {
  if (check.order < 1 || check.order > max_order || !(check.step > 0)) {
    fail<ArgumentError>(
        "check_gradients: needs an order from 1 to {} and a positive step, not {} and {}",
        max_order, check.order, check.step);
  }
  Tensors wide;
  for (const Tensor& argument : arguments) {
    wide.push_back(is_real(argument) ? astype(stop_gradient(argument), DType::float64) : argument);
  }
  const GradMode on(true);
  Checker(check, arguments.size()).run(function, wide, 1);
}

}  // namespace treadle
