#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/isa.h"
#include "support/gaussian.h"
#include "treadle/tensor.h"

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

inline std::span<float> values_of(const Tensor& tensor) {
  return {tensor.data<float>(), static_cast<size_t>(tensor.element_count())};
}

inline std::vector<float> copy_of(const Tensor& tensor) {
  return {values_of(tensor).begin(), values_of(tensor).end()};
}

inline float& at(const Tensor& matrix, int64_t row, int64_t column) {
  return matrix.data<float>()[row * matrix.strides()[0] + column * matrix.strides()[1]];
}

// The norm of the difference over the norm of `expected`. NaN if the sizes differ.
inline double relative_error(const Tensor& actual, const std::vector<double>& expected) {
  if (actual.element_count() != std::ssize(expected)) return NAN;
  double difference = 0;
  double size = 1e-300;
  for (size_t index = 0; index < expected.size(); ++index) {
    difference += std::pow(actual.data<float>()[index] - expected[index], 2);
    size += std::pow(expected[index], 2);
  }
  return std::sqrt(difference / size);
}

}  // namespace treadle::testing
