#include "backends/cpu/programs/folds.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/cpu/programs/step.h"
#include "backends/cpu/unroll.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/programs/folds.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::programs::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using DoubleTag = hn::CappedTag<double, 8>;
using Doubles = hn::Vec<DoubleTag>;

constexpr DoubleTag doubles;
constexpr int64_t lanes = hn::MaxLanes(doubles);
// Independent totals in flight, which hide the latency of each.
constexpr int64_t ways = 4;

HWY_INLINE Doubles load(const double* from) {
  return hn::LoadU(doubles, from);
}

HWY_INLINE Doubles load(const float* from) {
  return hn::PromoteTo(doubles, hn::LoadU(hn::Rebind<float, DoubleTag>(), from));
}

HWY_INLINE Doubles keep_unless(hn::Mask<DoubleTag> better, Doubles total, Doubles x) {
  return hn::IfThenElse(hn::Or(better, hn::Not(x == x)), x, total);
}

HWY_INLINE double keep_unless(bool better, double total, double x) {
  return better || std::isnan(x) ? x : total;
}

template <Reduction Kind, class Total>
HWY_INLINE Total combine(Total total, Total x) {
  if constexpr (Kind == Reduction::sum) return total + x;
  if constexpr (Kind == Reduction::product) return total * x;
  return keep_unless(Kind == Reduction::minimum ? x < total : x > total, total, x);
}

// Folds `count` runs of `Ways` vectors, `stride` elements apart.
template <Reduction Kind, int64_t Ways, class T>
HWY_INLINE void fold_runs(const T* from, int64_t count, int64_t stride, Doubles* totals) {
  for (int64_t run = 0; run < count; ++run) {
    TREADLE_UNROLL
    for (int64_t way = 0; way < Ways; ++way) {
      totals[way] = combine<Kind>(totals[way], load(from + run * stride + way * lanes));
    }
  }
}

// Of a whole number of vectors, and at least one.
template <Reduction Kind, class T>
HWY_INLINE double fold_vectors(const T* from, int64_t vectors) {
  Doubles totals[ways] = {load(from)};
  int64_t done = 1;
  if (vectors >= ways) {
    TREADLE_UNROLL
    for (int64_t way = 1; way < ways; ++way) totals[way] = load(from + way * lanes);
    fold_runs<Kind, ways>(from + ways * lanes, vectors / ways - 1, ways * lanes, totals);
    totals[0] =
        combine<Kind>(combine<Kind>(totals[0], totals[1]), combine<Kind>(totals[2], totals[3]));
    done = vectors - vectors % ways;
  }
  fold_runs<Kind, 1>(from + done * lanes, vectors - done, lanes, totals);
  double parts[lanes];
  hn::StoreU(totals[0], doubles, parts);
  for (int64_t lane = 1; lane < lanes; ++lane) parts[0] = combine<Kind>(parts[0], parts[lane]);
  return parts[0];
}

template <Reduction Kind, class T>
void fold_each_row(const std::byte* tile, int64_t rows, int64_t columns, std::byte* totals) {
  const int64_t vectors = columns / lanes;
  for (int64_t row = 0; row < rows; ++row) {
    const T* from = reinterpret_cast<const T*>(tile) + row * columns;
    double total = reinterpret_cast<double*>(totals)[row];
    if (vectors > 0) total = combine<Kind>(total, fold_vectors<Kind>(from, vectors));
    for (int64_t i = vectors * lanes; i < columns; ++i) {
      total = combine<Kind, double>(total, from[i]);
    }
    reinterpret_cast<double*>(totals)[row] = total;
  }
}

// Returns the first column that is left.
template <Reduction Kind, int64_t Ways, class T>
HWY_INLINE int64_t fold_bands(const T* tile, int64_t rows, int64_t columns, int64_t column,
                              double* totals) {
  for (; column + Ways * lanes <= columns; column += Ways * lanes) {
    Doubles band[Ways];
    TREADLE_UNROLL
    for (int64_t way = 0; way < Ways; ++way) band[way] = load(totals + column + way * lanes);
    fold_runs<Kind, Ways>(tile + column, rows, columns, band);
    TREADLE_UNROLL
    for (int64_t way = 0; way < Ways; ++way) {
      hn::StoreU(band[way], doubles, totals + column + way * lanes);
    }
  }
  return column;
}

template <Reduction Kind, class T>
void fold_each_column(const std::byte* tile, int64_t rows, int64_t columns, std::byte* totals) {
  const auto* from = reinterpret_cast<const T*>(tile);
  auto* to = reinterpret_cast<double*>(totals);
  int64_t column = fold_bands<Kind, ways>(from, rows, columns, 0, to);
  column = fold_bands<Kind, 2>(from, rows, columns, column, to);
  column = fold_bands<Kind, 1>(from, rows, columns, column, to);
  for (; column < columns; ++column) {
    double total = to[column];
    for (int64_t row = 0; row < rows; ++row) {
      total = combine<Kind, double>(total, from[row * columns + column]);
    }
    to[column] = total;
  }
}

template <Reduction Kind>
Folds folds_of(DType type) {
  if (type == DType::float32) return {&fold_each_row<Kind, float>, &fold_each_column<Kind, float>};
  return {&fold_each_row<Kind, double>, &fold_each_column<Kind, double>};
}

Folds float_folds(Reduction reduction, DType type) {
  if (reduction == Reduction::sum) return folds_of<Reduction::sum>(type);
  if (reduction == Reduction::product) return folds_of<Reduction::product>(type);
  if (reduction == Reduction::minimum) return folds_of<Reduction::minimum>(type);
  return folds_of<Reduction::maximum>(type);
}

}  // namespace
}  // namespace treadle::cpu::programs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treadle::cpu::programs {
namespace {

template <Reduction Kind, class T, bool EachRow>
void fold_integers(const std::byte* tile, int64_t rows, int64_t columns, std::byte* totals) {
  const T* __restrict from = reinterpret_cast<const T*>(tile);
  T* __restrict to = reinterpret_cast<T*>(totals);
  const auto combine = [](T total, T x) {
    if constexpr (Kind == Reduction::sum) return total + x;
    if constexpr (Kind == Reduction::product) return total * x;
    return Kind == Reduction::minimum ? std::min(total, x) : std::max(total, x);
  };
  for (int64_t row = 0; row < rows; ++row, from += columns) {
    if constexpr (EachRow) {
      to[row] = std::accumulate(from, from + columns, to[row], combine);
    } else {
      std::transform(to, to + columns, from, to, combine);
    }
  }
}

template <Reduction Kind, class T>
constexpr Folds integer_folds{&fold_integers<Kind, T, true>, &fold_integers<Kind, T, false>};

}  // namespace

HWY_EXPORT(float_folds);

Folds folds_for(Reduction reduction, DType lanes) {
  using enum Reduction;
  if (is_floating(lanes)) return HWY_DYNAMIC_DISPATCH(float_folds)(reduction, lanes);
  if (reduction == sum) return integer_folds<sum, uint64_t>;
  if (reduction == product) return integer_folds<product, uint64_t>;
  if (lanes == DType::int64) {
    return reduction == minimum ? integer_folds<minimum, int64_t> : integer_folds<maximum, int64_t>;
  }
  return reduction == minimum ? integer_folds<minimum, uint64_t> : integer_folds<maximum, uint64_t>;
}

uint64_t empty_total(Reduction reduction, DType dtype) {
  const auto of = [reduction]<class T>(T lowest, T highest) {
    if (reduction == Reduction::minimum) return std::bit_cast<uint64_t>(highest);
    if (reduction == Reduction::maximum) return std::bit_cast<uint64_t>(lowest);
    return std::bit_cast<uint64_t>(reduction == Reduction::sum ? T{0} : T{1});
  };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (dtype == DType::boolean) return of(0.0, 1.0);
  if (is_floating(dtype)) return of(-infinity, infinity);
  if (dtype == DType::uint64) return of(uint64_t{0}, std::numeric_limits<uint64_t>::max());
  return of(std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
}

}  // namespace treadle::cpu::programs
#endif
