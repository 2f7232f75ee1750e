// The two passes over the logits: one reads them, and the other reads them and writes a gradient.

#include "backends/gpu/device/shortcuts.cuh"
#include "backends/gpu/transducer/rows.cuh"

namespace treadle::gpu::transducer {
namespace {

constexpr int pack_bytes = 16;

__device__ float power_of(float exponent) {
  return fast_exp2(exponent * log2_e);
}
__device__ double power_of(double exponent) {
  return exp(exponent);
}

// Deals the columns from `begin` to `end` out to the lanes, as `visit(column, pack)`. Those before
// the first aligned address, and after the last whole pack, come in packs of one.
template <class T, class Visit>
__device__ void visit_packs(const T* row, int64_t begin, int64_t end, bool packs,
                            const Visit& visit) {
  constexpr int count = pack_bytes / sizeof(T);
  const int64_t head = (0 - reinterpret_cast<uintptr_t>(row + begin)) % pack_bytes / sizeof(T);
  const int64_t first = packs && begin + head < end ? begin + head : end;
  const int64_t tail = end - (end - first) % count;
  for (int64_t column = begin + lane_index(); column < first; column += warp_size)
    visit(column, load_pack<1>(row + column));
  for (int64_t column = first + int64_t{count} * lane_index(); column < tail;
       column += int64_t{count} * warp_size)
    visit(column, load_pack<count>(row + column));
  if (tail + lane_index() < end)
    visit(tail + lane_index(), load_pack<1>(row + tail + lane_index()));
}

// A sum of exponentials, which is sum × exp(shift).
template <class T>
struct Total {
  using Number = Wide<T>;

  Number shift = sizeof(T) == 8 ? static_cast<Number>(-__DBL_MAX__) : lowest_float;
  Number sum = 0;

  __device__ void raise_to(Number highest) {
    if (!(highest > shift)) return;
    sum *= power_of(shift - highest);
    shift = highest;
  }

  template <int Count>
  __device__ void add(const Pack<T, Count>& pack) {
    Number highest = shift;
#pragma unroll
    for (int i = 0; i < Count; ++i) highest = fmax(highest, widened(pack[i]));
    raise_to(highest);
#pragma unroll
    for (int i = 0; i < Count; ++i) sum += power_of(widened(pack[i]) - shift);
  }

  // Of the whole warp's.
  __device__ double logarithm() {
    raise_to(warp_reduce(shift, [](Number left, Number right) { return fmax(left, right); }));
    return double{shift} + log(warp_reduce(sum, Sum{}));
  }
};

template <class T>
__device__ double log_total(const Alphabet& alphabet, int softmax, const T* logits) {
  if (softmax >= alphabet.softmaxes()) return 0;
  Total<T> total;
  visit_packs(logits, alphabet.begin_of(softmax), alphabet.end_of(softmax), true,
              [&](int64_t /*column*/, const auto& pack) { total.add(pack); });
  return total.logarithm();
}

template <class T>
__global__ void __launch_bounds__(row_threads) score(const Score args) {
  const Lattices& lattices = args.lattices;
  const Alphabet& alphabet = lattices.alphabet;
  for (int64_t row = first_row(); row < lattices.rows_of(args.logits.patch); row += row_step()) {
    const Cell cell = lattices.cell_at(args.logits.patch, row);
    if (cell.index == none) continue;
    const T* logits = static_cast<const T*>(args.logits.data) + row * alphabet.columns;
    const double normalizers[] = {log_total(alphabet, 0, logits), log_total(alphabet, 1, logits)};
    if (lane_index() < alphabet.softmaxes()) {
      args.normalizers[cell.index * alphabet.softmaxes() + lane_index()] =
          lane_index() == 0 ? normalizers[0] : normalizers[1];
    }
    for (int64_t way = lane_index(); way < lattices.arc_count; way += warp_size) {
      const Arc arc = lattices.arcs[way];
      const int64_t column = cell.column_of(arc);
      double sum = column == none ? impossible : widened(logits[column]) - normalizers[0];
      if (arc.duration != none) sum += widened(logits[arc.duration]) - normalizers[1];
      args.scores[cell.index * lattices.arc_count + way] = sum;
    }
  }
}

// One softmax's part of a row of the gradient.
template <class T>
class RowGradient {
 public:
  using Number = Wide<T>;

  __device__ RowGradient(const Gradient& args, const Cell& cell, double occupancy, int softmax,
                         T* output)
      : lattices_(args.lattices),
        weights_(args.weights + cell.index * args.lattices.arc_count),
        cell_(cell),
        output_(output),
        scale_(static_cast<Number>(args.loss_gradients[cell.utterance])),
        clamp_(args.clamp > 0 ? static_cast<Number>(args.clamp) : infinity) {
    const int softmaxes = lattices_.alphabet.softmaxes();
    if (softmaxes == 0) return;
    const double normalizer = args.normalizers[cell.index * softmaxes + softmax];
    high_ = static_cast<Number>(normalizer);
    low_ = static_cast<Number>(normalizer - high_);
    occupancy_ = static_cast<Number>(occupancy);
  }

  template <int Count>
  __device__ void operator()(int64_t first, Pack<T, Count> pack) const {
    const Alphabet& alphabet = lattices_.alphabet;
    const int64_t last = first + Count - 1;
    const bool has_arcs = (cell_.target >= first && cell_.target <= last) ||
                          (alphabet.last_blank >= first && alphabet.first_blank <= last) ||
                          first >= alphabet.tokens;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      Number value =
          alphabet.normalized ? 0 : power_of(widened(pack[i]) - high_ - low_) * occupancy_;
      if (has_arcs) value -= weight_of(first + i);
      pack[i] = narrowed<T>((value > clamp_ ? clamp_ : value < -clamp_ ? -clamp_ : value) * scale_);
    }
    store_pack(output_ + first, pack);
  }

 private:
  __device__ Number weight_of(int64_t column) const {
    double sum = 0;
    for (int64_t way = 0; way < lattices_.arc_count; ++way) {
      const Arc& arc = lattices_.arcs[way];
      if (cell_.column_of(arc) == column || arc.duration == column) sum += weights_[way];
    }
    return static_cast<Number>(sum);
  }

  const Lattices& lattices_;
  const double* weights_;
  Cell cell_;
  T* output_;
  Number scale_;
  Number clamp_;
  Number high_ = 0;  // the normalizer, in two parts for precision
  Number low_ = 0;
  Number occupancy_ = 0;
};

template <class T>
__global__ void __launch_bounds__(row_threads) gradient(const Gradient args) {
  const Lattices& lattices = args.lattices;
  const Alphabet& alphabet = lattices.alphabet;
  const bool aligned_alike =
      (reinterpret_cast<uintptr_t>(args.logits.data) - reinterpret_cast<uintptr_t>(args.output)) %
          pack_bytes ==
      0;
  for (int64_t row = first_row(); row < lattices.rows_of(args.logits.patch); row += row_step()) {
    const Cell cell = lattices.cell_at(args.logits.patch, row);
    const T* logits = static_cast<const T*>(args.logits.data) + row * alphabet.columns;
    T* output = static_cast<T*>(args.output) + row * alphabet.columns;
    const double occupancy = args.occupancy_of(cell);
    if (occupancy == 0) {
      for (int64_t column = lane_index(); column < alphabet.columns; column += warp_size)
        output[column] = T{};
      continue;
    }
    for (int softmax = 0; softmax < 2 && alphabet.begin_of(softmax) < alphabet.columns; ++softmax) {
      visit_packs(logits, alphabet.begin_of(softmax), alphabet.end_of(softmax), aligned_alike,
                  RowGradient<T>(args, cell, occupancy, softmax, output));
    }
  }
}

TREADLE_FOR_EACH_FLOAT(score);
TREADLE_FOR_EACH_FLOAT(gradient);

}  // namespace
}  // namespace treadle::gpu::transducer
