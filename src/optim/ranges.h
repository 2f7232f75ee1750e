#pragma once

// Checks of options. NaN fails them all.

#include <cmath>
#include <cstdint>
#include <string_view>

#include "core/errors.h"

namespace treadle::optim {

struct OptionChecks {
  std::string_view owner;

  void not_negative(std::string_view option, double value) const {
    if (std::isfinite(value) && value >= 0) return;
    fail<ArgumentError>("{}: {} must be finite and at least 0, not {}", owner, option, value);
  }
  void positive(std::string_view option, double value) const {
    if (value > 0) return;
    fail<ArgumentError>("{}: {} must be above 0, not {}", owner, option, value);
  }
  void below_one(std::string_view option, double value) const {
    if (value >= 0 && value < 1) return;
    fail<ArgumentError>("{}: {} must be at least 0 and below 1, not {}", owner, option, value);
  }
  void at_least(std::string_view option, int64_t value, int64_t lowest) const {
    if (value >= lowest) return;
    fail<ArgumentError>("{}: {} must be at least {}, not {}", owner, option, lowest, value);
  }
};

}  // namespace treadle::optim
