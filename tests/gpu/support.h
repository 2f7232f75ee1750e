#pragma once

// What the GPU tests share. They run on the device that TREADLE_TEST_DEVICE names, which is a real
// one unless they were started through emulator/run.

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <vector>

#include "backends/backends.h"
#include "core/platform/environment.h"
#include "support/gaussian.h"
#include "treadle/device.h"
#include "treadle/values.h"

namespace treadle::testing {

inline Device gpu_device() {
  const char* name = std::getenv("TREADLE_TEST_DEVICE");
  return device_named(name != nullptr ? name : "cuda");
}

inline const Backend& gpu_backend() {
  return backend_for(gpu_device());
}

// Whether there is time for cases of real sizes.
inline bool on_hardware() {
  return std::getenv("TREADLE_EMULATOR") == nullptr;
}

// Whether each tensor has an allocation of its own, so that addresses don't repeat.
inline bool memory_is_exact() {
  return platform::environment_flag("TREADLE_GPU_EXACT_MEMORY");
}

// Whether repeated work must replay as graphs. That needs addresses that repeat, and on a real card
// HIP's graphs depend on its version.
inline bool replays_are_certain() {
  return !memory_is_exact() && !(on_hardware() && gpu_device().kind == Device::Kind::hip);
}

// An undefined tensor stays so.
inline Tensor on_gpu(const Tensor& x) {
  return x.defined() ? to_device(x, gpu_device()) : x;
}

inline Tensor on_cpu(const Tensor& x) {
  return x.defined() ? to_device(x, Device{}) : x;
}

// Whether each element is within tolerance × (1 + |expected|). NaNs and infinities must match. The
// tensors may be of any dtype, on any device.
inline ::testing::AssertionResult is_close(const Tensor& actual,
                                           const std::vector<double>& expected, double tolerance) {
  const std::vector<double> values = to_vector<double>(on_cpu(actual));
  if (values.size() != expected.size())
    return ::testing::AssertionFailure() << values.size() << " elements, not " << expected.size();
  for (size_t index = 0; index < values.size(); ++index) {
    const double value = values[index];
    const double wanted = expected[index];
    if (value == wanted || (std::isnan(value) && std::isnan(wanted))) continue;
    if (std::isfinite(wanted) && std::abs(value - wanted) <= tolerance * (1 + std::abs(wanted)))
      continue;
    return ::testing::AssertionFailure()
           << "element " << index << " of " << to_string(actual.shape()) << " is " << value
           << ", not " << wanted;
  }
  return ::testing::AssertionSuccess();
}

inline ::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                           double tolerance) {
  if (actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << "the shape is " << to_string(actual.shape()) << ", not "
                                         << to_string(expected.shape());
  }
  return is_close(actual, to_vector<double>(on_cpu(expected)), tolerance);
}

}  // namespace treadle::testing
