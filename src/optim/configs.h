#pragma once

// Optimizers from tiny-cuda-nn's JSON.

#include <functional>
#include <vector>

#include "formats/json.h"
#include "optim/field_rules.h"

namespace treadle::optim {

class OptimizerConfig {
 public:
  // What a rule may need to know of its parameter. See ShampooOptions for the turns.
  struct Role {
    bool is_matrix = false;
    int64_t turn = 0;
    int64_t turns = 1;
  };

  // A rule for so many of the parameters' elements, counted through them in order.
  struct Range {
    int64_t count = INT64_MAX;
    std::function<RulePointer(const Role&)> rule;
  };

  explicit OptimizerConfig(const Json& config);

  // The elements after which a Composite changes the rule.
  std::vector<int64_t> boundaries() const;
  // One for each parameter. A boundary within one is an error.
  std::vector<ParameterGroup> groups(const Tensors& parameters) const;

 private:
  std::vector<Range> ranges_;  // the last has no end
};

}  // namespace treadle::optim
