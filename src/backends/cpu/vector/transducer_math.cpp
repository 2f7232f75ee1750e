#include "backends/cpu/vector/transducer_math.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/transducer_math.cpp"
#include <hwy/foreach_target.h>
// Only after that:
#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::CappedTag<double, 8> doubles;
constexpr int64_t double_lanes = hn::MaxLanes(doubles);
using Doubles = hn::Vec<decltype(doubles)>;

HWY_INLINE Doubles load_doubles(const double* from, int64_t count) {
  if (HWY_LIKELY(count >= double_lanes)) return hn::LoadU(doubles, from);
  double buffer[double_lanes];
  for (int64_t lane = 0; lane < double_lanes; ++lane) buffer[lane] = from[lane < count ? lane : 0];
  return hn::LoadU(doubles, buffer);
}

HWY_INLINE void store_doubles(Doubles values, double* to, int64_t count) {
  if (HWY_LIKELY(count >= double_lanes)) return hn::StoreU(values, doubles, to);
  double buffer[double_lanes];
  hn::StoreU(values, doubles, buffer);
  std::memcpy(to, buffer, count * sizeof(double));
}

// Highway's takes no NaN or infinity. Results that would be near the subnormal numbers are 0.
HWY_INLINE Doubles exp_of(Doubles x) {
  const Doubles lowest = hn::Set(doubles, -600);
  const auto within = x > lowest;
  const Doubles power = hn::Exp(doubles, hn::IfThenElseZero(within, x));
  return hn::IfThenElse(within, power, hn::IfThenZeroElse(x <= lowest, x));
}

void exp_of_floats(const float* input, int64_t count, double shift, float factor, float* output) {
  const auto high = static_cast<float>(shift);
  const Floats low = splat(static_cast<float>(shift - high));
  const auto at = [&](int64_t i, int64_t size) {
    return exp(load(input + i, size, -infinity) - splat(high) - low) * splat(factor);
  };
  if (count < lanes) return store(at(0, count), output, count);
  // The last vector overlaps those before it, so it is read before they are written.
  const Floats last = at(count - lanes, lanes);
  for (int64_t i = 0; i < count - lanes; i += lanes) {
    __builtin_prefetch(input + i + 512);
    __builtin_prefetch(output + i + 512, 1);
    store(at(i, lanes), output + i);
  }
  store(last, output + count - lanes);
}

void exp_of_doubles(const double* input, int64_t count, double shift, double factor,
                    double* output) {
  for (int64_t i = 0; i < count; i += double_lanes) {
    const Doubles power = exp_of(load_doubles(input + i, count - i) - hn::Set(doubles, shift));
    store_doubles(power * hn::Set(doubles, factor), output + i, count - i);
  }
}

void add_logarithms(const double* terms, int64_t ways, int64_t count, double* output) {
  const Doubles one = hn::Set(doubles, 1);
  for (int64_t i = 0; i < count; i += double_lanes) {
    const auto term = [&](int64_t way) { return load_doubles(terms + way * count + i, count - i); };
    Doubles largest = term(0);
    for (int64_t way = 1; way < ways; ++way) largest = hn::Max(largest, term(way));
    const Doubles shift = hn::Max(largest, hn::Set(doubles, std::numeric_limits<double>::lowest()));
    Doubles sum = hn::Zero(doubles);
    for (int64_t way = 0; way < ways; ++way) sum = sum + exp_of(term(way) - shift);
    // The sum is at least 1, unless it is 0 or NaN.
    const Doubles rest = hn::IfThenElse(sum >= one, hn::Log(doubles, hn::Max(sum, one)), sum);
    store_doubles(largest + rest, output + i, count - i);
  }
}

void activate_floats(const float* left, const float* right, bool relu, int64_t count,
                     float* output) {
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats sum = load(left + i, count - i) + load(right + i, count - i);
    store(relu ? hn::IfThenZeroElse(sum < splat(0), sum) : tanh(sum), output + i, count - i);
  }
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(exp_of_floats);
HWY_EXPORT(exp_of_doubles);
HWY_EXPORT(add_logarithms);
HWY_EXPORT(activate_floats);

void shifted_exp(std::span<const float> input, double shift, double factor, float* output) {
  HWY_DYNAMIC_DISPATCH(exp_of_floats)
  (input.data(), std::ssize(input), shift, static_cast<float>(factor), output);
}

void shifted_exp(std::span<const double> input, double shift, double factor, double* output) {
  HWY_DYNAMIC_DISPATCH(exp_of_doubles)(input.data(), std::ssize(input), shift, factor, output);
}

void log_sum_exp(const double* terms, int64_t ways, std::span<double> output) {
  HWY_DYNAMIC_DISPATCH(add_logarithms)(terms, ways, std::ssize(output), output.data());
}

void activate_sum(const float* left, const float* right, bool relu, std::span<float> output) {
  HWY_DYNAMIC_DISPATCH(activate_floats)(left, right, relu, std::ssize(output), output.data());
}

void activate_sum(const double* left, const double* right, bool relu, std::span<double> output) {
  for (size_t i = 0; i < output.size(); ++i) {
    const double sum = left[i] + right[i];
    output[i] = relu ? std::max(sum, 0.0) : std::tanh(sum);
  }
}

}  // namespace treadle::cpu
#endif
