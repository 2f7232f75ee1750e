#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "backends/cpu/isa.h"
#include "support/floats.h"
#include "support/gaussian.h"

namespace treadle::testing {

// Runs a test once for each instruction set that this CPU has.
class OnEachIsa : public ::testing::TestWithParam<const cpu::Isa*> {
 protected:
  void SetUp() override { cpu::use_isa(*GetParam()); }
  void TearDown() override { cpu::use_isa(cpu::available_isas().front()); }
};

inline std::vector<const cpu::Isa*> every_isa() {
  std::vector<const cpu::Isa*> isas;
  for (const cpu::Isa& isa : cpu::available_isas()) isas.push_back(&isa);
  return isas;
}

#define TREADLE_ON_EACH_ISA(Suite)                                             \
  using Suite = ::treadle::testing::OnEachIsa;                                 \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(testing::every_isa()), \
                           [](const auto& test) { return std::string(test.param->name); })

}  // namespace treadle::testing
