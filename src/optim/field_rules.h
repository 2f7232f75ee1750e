#pragma once

// tiny-cuda-nn's optimizers. A parameter of two axes or more is a matrix. The options have been
// checked; docs/field-configs.md has the formulas.

#include <memory>

#include "backends/sparse_adam_args.h"
#include "treadle/optim.h"

namespace treadle::optim {

using RulePointer = std::shared_ptr<const Rule>;

// Times the learning rate, these shares of the weight and of its sign come off it.
struct Decay {
  double relative = 0;
  double absolute = 0;
};

// Changes nothing.
RulePointer frozen();
RulePointer sparse_adam(double lr, double lr_factor, const SparseAdamSettings& settings);

struct NovogradOptions {
  double lr;
  double beta1;
  double beta2;
  double epsilon;
  Decay decay;
};

RulePointer novograd(const NovogradOptions& options);

struct ShampooOptions {
  double lr;
  double beta1;
  double beta2;
  double beta3;
  double beta_shampoo;
  double epsilon;
  double identity;
  double l2_reg;
  bool cg_on_momentum;
  bool frobenius_normalization;
  Decay decay;
  // Runs of matrices with one shape take turns to have their roots found again.
  int64_t turn = 0;
  int64_t turns = 1;
};

inline constexpr int64_t max_shampoo_side = 8192;

RulePointer shampoo(const ShampooOptions& options);

// These keep an average of the nested rule's weights, for inference.
RulePointer windowed_average(RulePointer nested, int64_t samples);
RulePointer exponential_average(RulePointer nested, double decay);

RulePointer batched(RulePointer nested, int64_t multiplier);
RulePointer lookahead(RulePointer nested, double alpha, int64_t steps);

struct RateDecay {
  double base;
  int64_t start;
  int64_t interval;
  int64_t end;
};

RulePointer decayed_rate(RulePointer nested, const RateDecay& decay);

}  // namespace treadle::optim
