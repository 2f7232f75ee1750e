#include "backends/cpu/vector/pool_line.h"

#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/pool_line.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

// Each of these does one window for a vector of channels. It reads `from` and writes `to` at
// `channel` of the sample's positions, or at `element` of the line.

struct Maximum {
  const float* from;
  float* to;
  int32_t* positions;

  template <class Tag>
  HWY_INLINE void window(Tag tag, const PoolLine& line, const PoolReach& reach, int64_t channel,
                         int64_t element) const {
    const hn::RebindToSigned<Tag> int_tag;
    auto best = hn::Set(tag, -infinity);
    auto place = hn::Set(int_tag, static_cast<int32_t>(line.lines[0] + reach.first));
    for (const int64_t start : line.lines) {
      for (int64_t tap = 0; tap < reach.count; ++tap) {
        const int64_t position = start + reach.first + tap * line.dilation;
        const auto value = hn::LoadU(tag, from + position * line.channels + channel);
        const auto wins = hn::Or(value > best, hn::IsNaN(value));
        best = hn::IfThenElse(wins, value, best);
        place = hn::IfThenElse(hn::RebindMask(int_tag, wins),
                               hn::Set(int_tag, static_cast<int32_t>(position)), place);
      }
    }
    hn::StoreU(best, tag, to + element);
    hn::StoreU(place, int_tag, positions + element);
  }
};

template <bool Spreads>
struct Average {
  const float* from;
  float* to;

  template <class Tag>
  HWY_INLINE void window(Tag tag, const PoolLine& line, const PoolReach& reach, int64_t channel,
                         int64_t element) const {
    const auto divisor = hn::Set(tag, line.divisor * reach.divisor);
    auto value = Spreads ? hn::LoadU(tag, from + element) / divisor : hn::Zero(tag);
    for (const int64_t start : line.lines) {
      for (int64_t tap = 0; tap < reach.count; ++tap) {
        const int64_t offset = (start + reach.first + tap) * line.channels + channel;
        if constexpr (Spreads) {
          hn::StoreU(hn::LoadU(tag, to + offset) + value, tag, to + offset);
        } else {
          value = value + hn::LoadU(tag, from + offset);
        }
      }
    }
    if constexpr (!Spreads) hn::StoreU(value / divisor, tag, to + element);
  }
};

// By value, so that the compiler knows that no store changes them.
template <class Kernel>
HWY_INLINE void for_windows(const PoolLine line, const Kernel kernel) {
  int64_t start = 0;
  for (const PoolReach reach : line.windows) {
    int64_t channel = 0;
    for (; channel + lanes <= line.channels; channel += lanes) {
      kernel.window(floats, line, reach, channel, start + channel);
    }
    for (; channel < line.channels; ++channel) {
      kernel.window(hn::CappedTag<float, 1>(), line, reach, channel, start + channel);
    }
    start += line.channels;
  }
}

void line_maximum(const PoolLine& line, const float* input, float* output, int32_t* positions) {
  for_windows(line, Maximum{input, output, positions});
}

void line_average(const PoolLine& line, const float* input, float* output) {
  for_windows(line, Average<false>{input, output});
}

void line_spread(const PoolLine& line, const float* output, float* input) {
  for_windows(line, Average<true>{output, input});
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(line_maximum);
HWY_EXPORT(line_average);
HWY_EXPORT(line_spread);

void pool_maximum(const PoolLine& line, const float* input, float* output, int32_t* positions) {
  HWY_DYNAMIC_DISPATCH(line_maximum)(line, input, output, positions);
}

void pool_average(const PoolLine& line, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(line_average)(line, input, output);
}

void spread_average(const PoolLine& line, const float* output, float* input) {
  HWY_DYNAMIC_DISPATCH(line_spread)(line, output, input);
}

}  // namespace treadle::cpu
#endif
