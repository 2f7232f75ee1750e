// What attention's options do to its scores, compiled once for each Highway target.

#if defined(TREADLE_VECTOR_SCORES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TREADLE_VECTOR_SCORES_INL_H
#undef TREADLE_VECTOR_SCORES_INL_H
#else
#define TREADLE_VECTOR_SCORES_INL_H
#endif

#include <algorithm>
#include <numeric>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {  // so that a caller knows which registers these use, and spills no others

// One query's scores or weights for some consecutive keys, with room for whole vectors.
struct Scores {
  float* data;
  int64_t count;
  int64_t distance;  // of the first key

  void cap(float limit) const {
    const Floats inverse = splat(1 / limit);
    for (int64_t i = 0; i < count; i += lanes) {
      store(tanh(load(data + i) * inverse) * splat(limit), data + i);
    }
  }

  // Adds table[before + distance], clamped to the table's `size` entries.
  void add_by_distance(const float* table, int64_t size, int64_t before) const {
    for (int64_t i = 0; i < count; i += lanes) {
      const int64_t entry = before + distance + i;
      if (entry >= 0 && entry + lanes <= size) {
        store(load(data + i) + load(table + entry), data + i);
      } else if (entry + lanes <= 0 || entry >= size) {
        store(load(data + i) + splat(table[entry < 0 ? 0 : size - 1]), data + i);
      } else {
        for (int64_t j = 0; j < lanes; ++j) {
          data[i + j] += table[std::clamp<int64_t>(entry + j, 0, size - 1)];
        }
      }
    }
  }

  void subtract_distances(float slope) const {
    for (int64_t i = 0; i < count; i += lanes) {
      const Floats apart = hn::Abs(hn::Iota(floats, 0) + splat(static_cast<float>(distance + i)));
      store(hn::NegMulAdd(splat(slope), apart, load(data + i)), data + i);
    }
  }

  // Adds each to its entry of such a table.
  HWY_NOINLINE void sum_by_distance(float* table, int64_t size, int64_t before) const {
    const int64_t first = std::clamp<int64_t>(-before - distance, 0, count);
    const int64_t end = std::clamp<int64_t>(size - before - distance, 0, count);
    table[0] = std::accumulate(data, data + first, table[0]);
    for (int64_t i = first; i < end; ++i) table[before + distance + i] += data[i];
    table[size - 1] = std::accumulate(data + end, data + count, table[size - 1]);
  }
};

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
