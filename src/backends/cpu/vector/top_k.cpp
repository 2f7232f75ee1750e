#include "backends/cpu/vector/top_k.h"

#include <algorithm>

#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/top_k.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

// The first index from `begin` on whose value is above `threshold`, or `count`.
int64_t find_above(const float* values, int64_t begin, int64_t count, float threshold) {
  for (int64_t i = begin; i < count; i += lanes) {
    const auto above = load(values + i, count - i, -infinity) > splat(threshold);
    if (!hn::AllFalse(floats, above)) return i + hn::FindFirstTrue(floats, above);
  }
  return count;
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(find_above);

// Collects the values above a threshold, which rises each time the collection is cut back to `k`.
std::vector<int32_t> top_k(std::span<const float> values, int64_t k) {
  const int64_t count = std::ssize(values);
  const auto better = [&](int32_t a, int32_t b) {
    return values[a] > values[b] || (values[a] == values[b] && a < b);
  };
  std::vector<int32_t> best;
  best.reserve(std::min(2 * k, count));
  float threshold = -std::numeric_limits<float>::infinity();
  for (int64_t index = 0;; ++index) {
    index = HWY_DYNAMIC_DISPATCH(find_above)(values.data(), index, count, threshold);
    if (index == count) break;
    best.push_back(static_cast<int32_t>(index));
    if (std::ssize(best) == 2 * k) {
      std::nth_element(best.begin(), best.begin() + k - 1, best.end(), better);
      best.resize(k);
      threshold = values[best.back()];
    }
  }
  std::sort(best.begin(), best.end(), better);
  best.resize(std::min(k, std::ssize(best)));
  return best;
}

}  // namespace treadle::cpu
#endif
