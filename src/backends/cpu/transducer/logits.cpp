// The two passes over the logits: one reads them, and the other reads them and writes a gradient.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "backends/cpu/lasting.h"
#include "backends/cpu/programs/step.h"
#include "backends/cpu/transducer/kernels.h"
#include "backends/cpu/vector/softmax.h"
#include "backends/cpu/vector/transducer_math.h"
#include "core/arithmetic.h"
#include "core/thread_pool.h"

namespace treadle::cpu {
namespace {

using namespace transducer;

// A huge page of float32, so that two threads seldom wait for the same fresh one.
constexpr int64_t max_task_elements = int64_t{1} << 19;
constexpr int64_t min_task_elements = int64_t{1} << 13;

// One thread's access to rows as floats or doubles. 16-bit rows go through buffers.
template <class T>
class Rows {
 public:
  Rows(DType dtype, int64_t columns)
      : dtype_(dtype), columns_(columns), bytes_(columns * size_of(dtype)) {
    if (is_narrow()) narrow_.resize(round_up(columns, programs::granule));
    if (dtype != DType::float32) wide_.resize(round_up(columns, programs::granule));
  }

  const T* read(const void* rows, int64_t row) {
    const std::byte* from = static_cast<const std::byte*>(rows) + row * bytes_;
    if (!is_narrow()) return reinterpret_cast<const T*>(from);
    std::memcpy(narrow_.data(), from, bytes_);
    convert(programs::vector_widening(dtype_), narrow_.data(), wide_.data());
    return wide_.data();
  }

  // `fill` gets the row to make, which may be the one last read.
  template <class Fill>
  void write(void* rows, int64_t row, const Fill& fill) {
    std::byte* to = static_cast<std::byte*>(rows) + row * bytes_;
    if (!is_narrow()) return fill(reinterpret_cast<T*>(to));
    fill(wide_.data());
    convert(programs::vector_narrowing(dtype_), wide_.data(), narrow_.data());
    std::memcpy(to, narrow_.data(), bytes_);
  }

  void clear(void* rows, int64_t row) const {
    std::memset(static_cast<std::byte*>(rows) + row * bytes_, 0, bytes_);
  }

  double log_total(std::span<const T> logits) {
    if constexpr (std::is_same_v<T, float>) {
      const Normalizer parts = normalizer(logits);
      return double{parts.shift} + parts.log_sum;
    } else {
      const double shift = std::ranges::max(logits);
      shifted_exp(logits, shift, 1, wide_.data());
      return shift + std::log(std::reduce(wide_.data(), wide_.data() + logits.size()));
    }
  }

 private:
  bool is_narrow() const { return size_of(dtype_) == 2; }

  void convert(programs::Kernel kernel, void* from, void* to) const {
    const programs::Stream values[] = {{static_cast<std::byte*>(from), -1},
                                       {static_cast<std::byte*>(to), -1}};
    kernel({kernel, 1, {0}}, values, columns_);
  }

  DType dtype_;
  int64_t columns_;
  int64_t bytes_;
  std::vector<uint16_t> narrow_;
  std::vector<T> wide_;
};

template <class T>
std::span<const T> softmax_of(const Alphabet& alphabet, int softmax, const T* logits) {
  return {logits + alphabet.begin_of(softmax), logits + alphabet.end_of(softmax)};
}

template <class T>
void do_row(const ScoreArgs& args, Rows<T>& rows, int64_t row, const Cell& cell) {
  if (cell.index == none) return;
  const Lattices& lattices = args.lattices;
  const int softmaxes = lattices.alphabet.softmaxes();
  const T* logits = rows.read(args.logits.data, row);
  double normalizers[2] = {};
  for (int softmax = 0; softmax < softmaxes; ++softmax) {
    normalizers[softmax] = rows.log_total(softmax_of(lattices.alphabet, softmax, logits));
    args.normalizers[cell.index * softmaxes + softmax] = normalizers[softmax];
  }
  for (int64_t way = 0; way < lattices.arc_count; ++way) {
    const Arc& arc = lattices.arcs[way];
    const int64_t column = cell.column_of(arc);
    double score = column == none ? impossible : logits[column] - normalizers[0];
    if (arc.duration != none) score += logits[arc.duration] - normalizers[1];
    args.scores[cell.index * lattices.arc_count + way] = score;
  }
}

// scale × (occupancy × softmax − the weights of the arcs that read each column)
template <class T>
void fill_gradient(const GradientArgs& args, const Cell& cell, double occupancy, double scale,
                   const T* logits, T* output) {
  const Lattices& lattices = args.lattices;
  const Alphabet& alphabet = lattices.alphabet;
  const int softmaxes = alphabet.softmaxes();
  if (softmaxes == 0) std::fill_n(output, alphabet.columns, 0);
  for (int softmax = 0; softmax < softmaxes; ++softmax) {
    shifted_exp(softmax_of(alphabet, softmax, logits),
                args.normalizers[cell.index * softmaxes + softmax], occupancy * scale,
                output + alphabet.begin_of(softmax));
  }
  for (int64_t way = 0; way < lattices.arc_count; ++way) {
    const Arc& arc = lattices.arcs[way];
    const double weight = args.weights[cell.index * lattices.arc_count + way] * scale;
    if (cell.column_of(arc) == none) continue;
    output[cell.column_of(arc)] -= weight;
    if (arc.duration != none) output[arc.duration] -= weight;
  }
}

template <class T>
void do_row(const GradientArgs& args, Rows<T>& rows, int64_t row, const Cell& cell) {
  const double occupancy = args.occupancy_of(cell);
  if (occupancy == 0) return rows.clear(args.output, row);
  const double scale = args.loss_gradients[cell.utterance];
  const T* logits = args.lattices.alphabet.normalized ? nullptr : rows.read(args.logits.data, row);
  rows.write(args.output, row, [&](T* output) {
    fill_gradient(args, cell, occupancy, scale, logits, output);
    if (args.clamp <= 0) return;
    const auto limit = static_cast<T>(args.clamp * std::abs(scale));
    for (T& value : std::span(output, args.lattices.alphabet.columns))
      value = std::min(std::max(value, -limit), limit);
  });
}

template <class T, class Args>
void do_rows(const Args& args) {
  const int64_t count = args.lattices.rows_of(args.logits.patch);
  const int64_t columns = args.lattices.alphabet.columns;
  const int64_t elements =
      std::clamp(count * columns / thread_count() / 8, min_task_elements, max_task_elements);
  parallel_ranges(count, divide_up(elements, columns), [&](int64_t begin, int64_t end) {
    Rows<T> rows(args.logits.dtype, columns);
    for (int64_t row = begin; row < end; ++row)
      do_row(args, rows, row, args.lattices.cell_at(args.logits.patch, row));
  });
}

}  // namespace

void CpuTransducerKernels::score(const ScoreArgs& args) const {
  args.logits.dtype == DType::float64 ? do_rows<double>(args) : do_rows<float>(args);
}

void CpuTransducerKernels::gradient(const GradientArgs& args) const {
  args.logits.dtype == DType::float64 ? do_rows<double>(args) : do_rows<float>(args);
}

}  // namespace treadle::cpu

const treadle::TransducerKernels& treadle::TransducerKernels::on_cpu() {
  return cpu::lasting<cpu::CpuTransducerKernels>();
}
