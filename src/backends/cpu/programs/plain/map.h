#pragma once

// Makes a step of a function of single elements. Such steps are compiled once, for the baseline
// instruction set.

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "backends/cpu/programs/step.h"

namespace treadle::cpu::programs {

// A cheap function runs on whole granules, which compilers turn into SIMD code, so it must be
// defined for any bits. A costly one sees only the real elements.
enum class Cost : uint8_t { cheap, costly };

template <Cost Price, class Function, class... Operands, size_t... Index>
void map(const Step& step, const Stream* values, int64_t count, std::index_sequence<Index...>) {
  using Result = std::invoke_result_t<Function, Operands...>;
  const Stream streams[] = {values[step.operands[Index]]...};
  auto* result = values[step.result].at<Result>(0);
  for (int64_t start = 0; start < count; start += granule) {
    const int64_t length = Price == Cost::cheap && count > 1 ? granule : count - start;
    const auto compute = [&](int64_t i) {
      result[start + i] = Function{}(streams[Index].template at<Operands>(start)[i]...);
    };
    if (Price == Cost::cheap && length == granule) {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
      for (int64_t i = 0; i < granule; ++i) compute(i);
    } else {
      for (int64_t i = 0; i < std::min(length, granule); ++i) compute(i);
    }
  }
}

template <Cost Price, class Function, class... Operands>
void map(const Step& step, const Stream* values, int64_t count) {
  map<Price, Function, Operands...>(step, values, count, std::index_sequence_for<Operands...>{});
}

// These turn a lambda into a kernel whose operands have the lambda's parameter types.
template <Cost Price, class Function, class Result, class... Operands>
Kernel kernel_of(Result (Function::* /*call*/)(Operands...) const) {
  return &map<Price, Function, Operands...>;
}

template <class Function>
Kernel cheap(Function /*function*/) {
  return kernel_of<Cost::cheap>(&Function::operator());
}

template <class Function>
Kernel costly(Function /*function*/) {
  return kernel_of<Cost::costly>(&Function::operator());
}

template <class T>
Kernel comparing_kernel(Opcode opcode) {
  switch (opcode) {
    case Opcode::equal:
      return cheap([](T x, T y) { return x == y ? 1.0F : 0.0F; });
    case Opcode::not_equal:
      return cheap([](T x, T y) { return x != y ? 1.0F : 0.0F; });
    case Opcode::less:
      return cheap([](T x, T y) { return x < y ? 1.0F : 0.0F; });
    case Opcode::less_equal:
      return cheap([](T x, T y) { return x <= y ? 1.0F : 0.0F; });
    case Opcode::minimum:
      return cheap([](T x, T y) { return x < y || std::isnan(x) ? x : y; });
    case Opcode::maximum:
      return cheap([](T x, T y) { return x > y || std::isnan(x) ? x : y; });
    default:
      return cheap([](float test, T x, T y) { return test != 0 ? x : y; });
  }
}

}  // namespace treadle::cpu::programs
