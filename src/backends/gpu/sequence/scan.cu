// total × factor + term along an axis. Two such steps make one of the same form, which lets lanes
// and pieces work side by side.

#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/device/warp_scan.cuh"
#include "backends/gpu/sequence/args.h"
#include "core/arithmetic.h"

namespace treadle::gpu::sequence {
namespace {

template <class T>
struct Widened {
  using Type = double;
};
template <>
struct Widened<uint64_t> {
  using Type = uint64_t;
};

// A product of factors keeps its exponent apart, because it may overflow where the total doesn't.
template <class Total>
struct Step {
  Total factor;
  Total term;
  int32_t exponent;
};

__device__ double scaled(double value, int32_t exponent) {
  return exponent == 0 ? value : ldexp(value, exponent);
}
__device__ uint64_t scaled(uint64_t value, int32_t /*exponent*/) {
  return value;
}

__device__ void multiply(Step<double>& step, const Step<double>& other) {
  constexpr int32_t bound = 1 << 29;
  int own = 0;
  int others = 0;
  step.factor = frexp(step.factor, &own) * frexp(other.factor, &others);
  step.exponent = max(-bound, min(step.exponent + other.exponent + own + others, bound));
}
__device__ void multiply(Step<uint64_t>& step, const Step<uint64_t>& other) {
  step.factor *= other.factor;
}

template <class Total>
struct Recurrence {
  bool multiplies;
  bool adds;

  __device__ explicit Recurrence(const Steps& steps)
      : multiplies(steps.factors != nullptr), adds(steps.terms != nullptr) {}

  // -0 is the one number that leaves every other as it is in a sum.
  __device__ Total initial() const { return adds ? -Total{0} : Total{1}; }

  __device__ Total advance(Total total, const Step<Total>& step) const {
    if (multiplies) total = scaled(total * step.factor, step.exponent);
    return adds ? total + step.term : total;
  }

  __device__ Step<Total> operator()(Step<Total> earlier, const Step<Total>& later) const {
    if (adds) earlier.term = advance(earlier.term, later);
    if (multiplies) multiply(earlier, later);
    return earlier;
  }

  // Each lane's step, after those of the lanes before it.
  __device__ Step<Total> across_lanes(const Step<Total>& step) const {
    if (multiplies) return warp_scan(step, *this);
    return {1, warp_scan(step.term, Sum{}), 0};
  }
};

// A thread's share of one column of a piece.
struct Track {
  int64_t number;  // in [outer, pieces, inner]
  int64_t top;     // the column's offset
  int64_t begin;
  int64_t end;
  int lane;

  __device__ Track(const ScanPieces& pieces, int64_t item)
      : number(pieces.by_warps ? item / warp_size : item),
        lane(pieces.by_warps ? lane_index() : 0) {
    const int64_t count = divide_up(pieces.length, pieces.piece);
    const int64_t line = number / pieces.inner;
    top = line / count * pieces.length * pieces.inner + number % pieces.inner;
    begin = line % count * pieces.piece;
    end = min(begin + pieces.piece, pieces.length);
  }
};

__device__ int lanes_of(const ScanPieces& pieces) {
  return pieces.by_warps ? warp_size : 1;
}

__device__ int64_t items_of(const ScanPieces& pieces) {
  return pieces.outer * divide_up(pieces.length, pieces.piece) * pieces.inner * lanes_of(pieces);
}

// A lane's steps from its track's position `first` on. Those past the end change nothing.
template <class T>
struct Stretch {
  using Total = typename Widened<T>::Type;
  Step<Total> steps[scan_lane_steps];

  __device__ Stretch(const ScanPieces& pieces, const Track& track, int64_t first) {
    const auto [factors, exponents, terms] = pieces.steps;
#pragma unroll
    for (int i = 0; i < scan_lane_steps; ++i) {
      const int64_t at = track.top + (first + i) * pieces.inner;
      const bool within = first + i < track.end;
      steps[i] = {within && factors != nullptr ? static_cast<const T*>(factors)[at] : T{1},
                  within && terms != nullptr ? static_cast<const T*>(terms)[at] : -T{0},
                  within && exponents != nullptr ? exponents[at] : 0};
    }
  }

  __device__ Step<Total> joined(const Recurrence<Total>& recurrence) const {
    Step<Total> all = steps[0];
#pragma unroll
    for (int i = 1; i < scan_lane_steps; ++i) all = recurrence(all, steps[i]);
    return all;
  }
};

template <class T>
__global__ void __launch_bounds__(256, 2) join_pieces(const JoinPieces args) {
  using Total = typename Widened<T>::Type;
  const ScanPieces& pieces = args.pieces;
  const Recurrence<Total> recurrence(pieces.steps);
  const int lanes = lanes_of(pieces);
  for (int64_t item = first_item(); item < items_of(pieces); item += item_step()) {
    const Track track(pieces, item);
    Step<Total> all{};
    for (int64_t at = track.begin; at < track.end; at += lanes * scan_lane_steps) {
      Step<Total> next =
          Stretch<T>(pieces, track, at + track.lane * scan_lane_steps).joined(recurrence);
      if (pieces.by_warps) next = recurrence.across_lanes(next);
      all = at == track.begin ? next : recurrence(all, next);
    }
    if (track.lane != lanes - 1) continue;
    if (recurrence.adds) static_cast<Total*>(args.joined.terms)[track.number] = all.term;
    if (recurrence.multiplies) {
      static_cast<Total*>(args.joined.factors)[track.number] = all.factor;
      args.joined.exponents[track.number] = all.exponent;
    }
  }
}

template <class T>
__global__ void __launch_bounds__(256, 2) run_pieces(const RunPieces args) {
  using Total = typename Widened<T>::Type;
  const ScanPieces& pieces = args.pieces;
  const Recurrence<Total> recurrence(pieces.steps);
  for (int64_t item = first_item(); item < items_of(pieces); item += item_step()) {
    const Track track(pieces, item);
    Total total = track.begin == 0
                      ? recurrence.initial()
                      : static_cast<const Total*>(args.totals)[track.number - pieces.inner];
    for (int64_t at = track.begin; at < track.end; at += lanes_of(pieces) * scan_lane_steps) {
      const int64_t first = at + track.lane * scan_lane_steps;
      const Stretch<T> stretch(pieces, track, first);
      if (pieces.by_warps) {
        const Total after =
            recurrence.advance(total, recurrence.across_lanes(stretch.joined(recurrence)));
        const Total before = shuffle(after, max(track.lane - 1, 0));
        if (track.lane > 0) total = before;
      }
#pragma unroll
      for (int i = 0; i < scan_lane_steps; ++i) {
        total = recurrence.advance(total, stretch.steps[i]);
        if (first + i < track.end)
          static_cast<T*>(args.result)[track.top + (first + i) * pieces.inner] =
              static_cast<T>(total);
      }
      if (pieces.by_warps) total = shuffle(total, warp_size - 1);
    }
  }
}

const Registered join_float32(join_pieces<float>, static_cast<int>(DType::float32));
const Registered join_float64(join_pieces<double>, static_cast<int>(DType::float64));
const Registered join_integers(join_pieces<uint64_t>, static_cast<int>(DType::uint64));
const Registered run_float32(run_pieces<float>, static_cast<int>(DType::float32));
const Registered run_float64(run_pieces<double>, static_cast<int>(DType::float64));
const Registered run_integers(run_pieces<uint64_t>, static_cast<int>(DType::uint64));

}  // namespace
}  // namespace treadle::gpu::sequence
