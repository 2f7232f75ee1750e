// Writes rows of keys and values into pages, in the layout of core/kv_layout.h.

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/isa.h"
#include "backends/cpu/unroll.h"
#include "backends/cpu/vector/targets.h"
#include "core/float16.h"
#include "core/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/store_keys_values.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t width = KvLayout::page_positions;

HWY_INLINE void store_narrowed(Floats values, float* to) {
  store(values, to);
}

// Saturates.
HWY_INLINE void store_narrowed(Floats values, hwy::float16_t* to) {
  const hn::Rebind<hwy::float16_t, FloatTag> halves;
  const Floats limit = splat(largest_float16);
  values = hn::IfThenElse(hn::Abs(values) > limit, hn::CopySign(limit, values), values);
  hn::StoreU(hn::DemoteTo(halves, values), halves, to);
}

// Converts up to 16 elements, and fills the rest of the 16 with zeros.
template <class T>
HWY_INLINE void convert(const float* from, int64_t count, T* to) {
  for (int64_t i = 0; i < width; i += lanes) {
    store_narrowed(i < count ? load(from + i, count - i) : splat(0), to + i);
  }
}

// `keys` is one head's part of a page, in which its values follow.
template <class T>
HWY_INLINE void store_position(const float* key, const float* value, int64_t size, int64_t slot,
                               T* keys) {
  T* values = keys + round_up(size, width) * width;
  // Attention multiplies whole pages of keys, and leftovers could be slow subnormal numbers.
  if (slot == 0) std::memset(static_cast<void*>(keys), 0, size * width * sizeof(T));
  for (int64_t first = 0; first < size; first += width) {
    const int64_t count = std::min(width, size - first);
    T converted[width];
    convert(key + first, count, converted);
    TREADLE_UNROLL for (int64_t i = 0; i < width; ++i) keys[(first + i) * width + slot] =
        converted[i];
    convert(value + first, count, values + (first + slot) * width);
  }
}

// Goes head by head: their parts of a page are often 4 kB apart, and would evict each other.
template <class T>
void store_heads(InputRows keys, InputRows values, const KvView& cache, const KvSpan& span,
                 int64_t page) {
  const KvLayout layout = cache.layout;
  const int64_t size = layout.head_size;
  const int64_t begin = std::max(page * width, span.first_position);
  const int64_t end = std::min((page + 1) * width, span.first_position + span.rows);
  const int64_t first_row = span.first_row - span.first_position;
  for (int64_t head = 0; head < layout.heads; ++head) {
    T* part = reinterpret_cast<T*>(span.pages[page]) + layout.head_offset(cache.layer, head);
    for (int64_t position = begin; position < end; ++position) {
      store_position(keys[first_row + position] + head * size,
                     values[first_row + position] + head * size, size, position - page * width,
                     part);
    }
  }
}

// Stores the rows of `span` that fall on one page.
void store_page(InputRows keys, InputRows values, const KvView& cache, const KvSpan& span,
                int64_t page) {
  const auto store_all =
      cache.layout.dtype == DType::float16 ? store_heads<hwy::float16_t> : store_heads<float>;
  store_all(keys, values, cache, span, page);
}

}  // namespace
}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu {

HWY_EXPORT(store_page);

bool CpuBackend::converts_float16() const {
  return active_isa().converts_float16;
}

void CpuBackend::store_keys_values(InputRows keys, InputRows values, const KvView& cache) const {
  constexpr int64_t width = KvLayout::page_positions;
  thread_local std::vector<std::pair<const KvSpan*, int64_t>> reused;
  auto& pages = reused;  // the caller's, on whichever thread
  pages.clear();
  for (const KvSpan& span : cache.spans) {
    const int64_t end = divide_up(span.first_position + span.rows, width);
    for (int64_t page = span.first_position / width; page < end; ++page) {
      pages.emplace_back(&span, page);
    }
  }
  parallel_for(std::ssize(pages), [&](int64_t index) {
    const auto [span, page] = pages[index];
    HWY_DYNAMIC_DISPATCH(store_page)(keys, values, cache, *span, page);
  });
}

}  // namespace treadle::cpu
#endif
