#include <numbers>

#include "optim/ranges.h"
#include "treadle/elementwise.h"
#include "treadle/optim.h"

namespace treadle::optim {
namespace {

// Curves fall from 1 to 0 as `progress` goes from 0 to 1.
using Curve = Tensor (*)(const Tensor& progress);

Tensor half_cosine(const Tensor& progress) {
  return 0.5 + 0.5 * cos(progress * std::numbers::pi);
}
Tensor line(const Tensor& progress) {
  return 1.0 - progress;
}

Schedule rise_and_fall(std::string_view name, Curve curve, int64_t warmup_steps,
                       int64_t total_steps, double final_factor) {
  const OptionChecks check{name};
  check.at_least("warmup_steps", warmup_steps, 0);
  check.not_negative("final_factor", final_factor);
  if (total_steps <= warmup_steps) {
    fail<ArgumentError>("{}: total_steps must be above {}, not {}", name, warmup_steps,
                        total_steps);
  }
  return [=](const Tensor& step) {
    const Tensor progress = minimum((step - warmup_steps) / (total_steps - warmup_steps), 1.0);
    Tensor falling = final_factor + (1 - final_factor) * curve(progress);
    if (warmup_steps == 0) return falling;
    return where(less(step, warmup_steps), step / warmup_steps, falling);
  };
}

}  // namespace

Schedule step_decay(int64_t step_size, double gamma) {
  const OptionChecks check{"step_decay"};
  check.at_least("step_size", step_size, 1);
  check.not_negative("gamma", gamma);
  return [=](const Tensor& step) { return pow(gamma, floor(step / step_size)); };
}

Schedule exponential_decay(double gamma) {
  OptionChecks{"exponential_decay"}.not_negative("gamma", gamma);
  return [=](const Tensor& step) { return pow(gamma, step); };
}

Schedule cosine_decay(int64_t total_steps, double final_factor) {
  return rise_and_fall("cosine_decay", half_cosine, 0, total_steps, final_factor);
}

Schedule warmup(int64_t warmup_steps) {
  OptionChecks{"warmup"}.at_least("warmup_steps", warmup_steps, 1);
  return [=](const Tensor& step) { return minimum(step / warmup_steps, 1.0); };
}

Schedule warmup_cosine(int64_t warmup_steps, int64_t total_steps, double final_factor) {
  return rise_and_fall("warmup_cosine", half_cosine, warmup_steps, total_steps, final_factor);
}

Schedule warmup_linear(int64_t warmup_steps, int64_t total_steps, double final_factor) {
  return rise_and_fall("warmup_linear", line, warmup_steps, total_steps, final_factor);
}

}  // namespace treadle::optim
