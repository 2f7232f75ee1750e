#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <type_traits>

#include "backends/common/order_key.h"
#include "backends/cpu/lasting.h"
#include "backends/sequence_kernels.h"
#include "core/arithmetic.h"
#include "core/thread_pool.h"

namespace treadle {
namespace cpu {
namespace {

// How many items of that size are worth a thread.
int64_t grain_of(int64_t elements) {
  return divide_up(16384, std::max<int64_t>(elements, 1));
}

// Calls `visit` with a number of that dtype.
template <class Visit>
void with_type(DType dtype, const Visit& visit) {
  if (dtype == DType::float32) return visit(float{});
  if (dtype == DType::float64) return visit(double{});
  if (dtype == DType::int64) return visit(int64_t{});
  visit(uint64_t{});
}

struct Entry {
  uint64_t key;
  int64_t position;

  bool operator<(const Entry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

// A byte at a time from the lowest, skipping those that all keys share. Returns whichever of the
// two buffers holds the result.
std::span<Entry> radix_sort(std::span<Entry> entries, std::span<Entry> spare) {
  uint64_t varying = 0;
  for (const Entry& entry : entries) varying |= entry.key ^ entries[0].key;
  for (int shift = 0; shift < 64; shift += 8) {
    if ((varying >> shift & 255) == 0) continue;
    std::array<size_t, 256> next{};
    for (const Entry& entry : entries) ++next[entry.key >> shift & 255];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), size_t{0});
    for (const Entry& entry : entries) spare[next[entry.key >> shift & 255]++] = entry;
    std::swap(entries, spare);
  }
  return entries;
}

// Entries whose first `wanted` are the least, in order.
std::span<Entry> sorted(std::span<Entry> entries, std::span<Entry> spare, int64_t wanted) {
  if (wanted <= std::ssize(entries) / 32) {
    std::partial_sort(entries.begin(), entries.begin() + wanted, entries.end());
  } else if (entries.size() < 64) {
    std::sort(entries.begin(), entries.end());
  } else {
    return radix_sort(entries, spare);
  }
  return entries;
}

// -1 if every element is a skipped NaN.
template <class T, class Compare>
int64_t find_extreme(const T* row, int64_t length, bool skip_nan, Compare no_better) {
  int64_t best = 0;
  while (best < length && std::isnan(row[best])) {
    if (!skip_nan) return best;
    ++best;
  }
  if (best == length) return -1;
  T extreme = row[best];
  for (int64_t i = best + 1; i < length; ++i) {
    if (no_better(row[i], extreme)) [[likely]] {
      continue;
    }
    if (!std::isnan(row[i])) {
      best = i;
      extreme = row[i];
    } else if (!skip_nan) {
      return i;
    }
  }
  return best;
}

// A scan of [outer, length, inner] operands.
template <class T>
struct Scan {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  static constexpr int64_t max_columns = 256;

  const T* factors;
  const T* terms;
  T* result;
  int64_t length;
  int64_t inner;

  // -0 is the one number that leaves every other as it is in a sum.
  Total initial() const { return terms != nullptr ? -Total{0} : Total{1}; }

  void advance(Total& total, int64_t at) const {
    if (factors != nullptr) total *= static_cast<Total>(factors[at]);
    if (terms != nullptr) total += static_cast<Total>(terms[at]);
    result[at] = static_cast<T>(total);
  }

  // Neighbouring columns, from the offset of the first one's top.
  void run(int64_t top, int64_t columns) const {
    if (columns == 1) {
      Total total = initial();
      for (int64_t i = 0; i < length; ++i) advance(total, top + i * inner);
      return;
    }
    Total totals[max_columns];
    std::fill_n(totals, columns, initial());
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t j = 0; j < columns; ++j) advance(totals[j], top + i * inner + j);
    }
  }
};

class CpuSequenceKernels final : public SequenceKernels {
 public:
  void order(const Tensor& rows, bool descending, const Tensor& positions) const override {
    if (positions.element_count() == 0) return;
    const int64_t length = rows.size(-1);
    const int64_t wanted = positions.size(-1);
    const uint64_t inversion = descending ? ~uint64_t{0} : 0;
    const auto order_rows = [&](int64_t begin, int64_t end) {
      const Tensor scratch = Tensor::empty({2, length, sizeof(Entry)}, DType::uint8);
      const std::span entries(scratch.data<Entry>(), length);
      const std::span spare(scratch.data<Entry>() + length, length);
      for (int64_t row = begin; row < end; ++row) {
        with_type(rows.dtype(), [&]<class T>(T) {
          const T* values = rows.data<T>() + row * length;
          for (int64_t i = 0; i < length; ++i) entries[i] = {key_of(values[i]) ^ inversion, i};
        });
        int64_t* to = positions.data<int64_t>() + row * wanted;
        for (const Entry& entry : sorted(entries, spare, wanted).first(wanted)) {
          *to++ = entry.position;
        }
      }
    };
    parallel_ranges(rows.element_count() / length, grain_of(4 * length), order_rows);
  }

  bool find_extremes(const Tensor& rows, bool largest, bool skip_nan,
                     const Tensor& positions) const override {
    const int64_t length = rows.size(-1);
    const int64_t count = positions.element_count();
    int64_t* found = positions.data<int64_t>();
    with_type(rows.dtype(), [&]<class T>(T) {
      const T* values = rows.data<T>();
      parallel_ranges(count, grain_of(length), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const T* row = values + i * length;
          found[i] = largest ? find_extreme(row, length, skip_nan, std::less_equal<>())
                             : find_extreme(row, length, skip_nan, std::greater_equal<>());
        }
      });
    });
    return std::find(found, found + count, -1) == found + count;
  }

  void search(const Tensor& sorted, const Tensor& values, Side side,
              const Tensor& positions) const override {
    int64_t* found = positions.data<int64_t>();
    with_type(values.dtype(), [&]<class T>(T) {
      const std::span<const T> list(sorted.data<T>(), sorted.element_count());
      const T* sought = values.data<T>();
      parallel_ranges(values.element_count(), grain_of(16), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const uint64_t key = key_of(sought[i]);
          const auto is_before = [&](T value) {
            return side == Side::left ? key_of(value) < key : key_of(value) <= key;
          };
          found[i] = std::partition_point(list.begin(), list.end(), is_before) - list.begin();
        }
      });
    });
  }

  void scan(const Tensor& factors, const Tensor& terms, int axis,
            const Tensor& result) const override {
    if (result.element_count() == 0) return;
    const Shape& shape = result.shape();
    const int64_t length = shape[axis];
    const int64_t inner =
        std::accumulate(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies<>());
    const int64_t outer = result.element_count() / (length * inner);
    with_type(result.dtype(), [&]<class T>(T) {
      const Scan<T> task{factors.data<T>(), terms.data<T>(), result.data<T>(), length, inner};
      const int64_t width = std::min(inner, Scan<T>::max_columns);
      const int64_t bands = divide_up(inner, width);
      parallel_ranges(outer * bands, grain_of(length * width), [&](int64_t begin, int64_t end) {
        for (int64_t band = begin; band < end; ++band) {
          const int64_t column = band % bands * width;
          task.run(band / bands * length * inner + column, std::min(width, inner - column));
        }
      });
    });
  }
};

}  // namespace
}  // namespace cpu

const SequenceKernels& SequenceKernels::on_cpu() {
  return cpu::lasting<cpu::CpuSequenceKernels>();
}

}  // namespace treadle
