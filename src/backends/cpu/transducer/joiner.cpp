// The joiner's activation and dropout.

#include "backends/cpu/for_rows.h"
#include "backends/cpu/transducer/kernels.h"
#include "backends/cpu/vector/transducer_math.h"

namespace treadle::cpu {
namespace {

using transducer::JoinArgs;

// values[i] × factor(i), in blocks of a fixed size, which compilers vectorize.
template <class T, class Factor>
void multiply_each(T* __restrict values, int64_t count, const Factor factor) {
  constexpr int64_t block = 16;
  int64_t first = 0;
  for (; first + block <= count; first += block) {
    for (int64_t i = 0; i < block; ++i) values[first + i] *= factor(first + i);
  }
  for (; first < count; ++first) values[first] *= factor(first);
}

template <class T>
void drop(const JoinArgs& args, int64_t row, T factor, T* values) {
  if (args.dropout.threshold == 0) return;
  multiply_each(values, args.width,
                [dropout = args.dropout, key = args.key_of(row), factor](int64_t element) {
                  return factor * static_cast<T>(dropout.keeps(key, element));
                });
}

template <class T>
void join_rows(const JoinArgs& args) {
  const int64_t labels = args.patch.labels;
  for_rows(args.patch.frames * labels, args.width, [&](int64_t row) {
    T* hidden = static_cast<T*>(args.hidden) + row * args.width;
    activate_sum(static_cast<const T*>(args.encoder) + row / labels * args.width,
                 static_cast<const T*>(args.predictor) + row % labels * args.width, args.relu,
                 std::span(hidden, args.width));
    drop(args, row, static_cast<T>(args.dropout.factor), hidden);
  });
}

template <class T>
void join_rows_backward(const JoinArgs& args, T* gradients) {
  for_rows(args.patch.frames * args.patch.labels, args.width, [&](int64_t row) {
    T* gradient = gradients + row * args.width;
    const T* hidden = static_cast<const T*>(args.hidden) + row * args.width;
    multiply_each(gradient, args.width,
                  [args, hidden](int64_t element) { return args.slope_at(hidden[element]); });
    if (!args.relu) drop(args, row, T{1}, gradient);  // a dropped element's ReLU has no slope
  });
}

}  // namespace

void CpuTransducerKernels::join(const JoinArgs& args) const {
  args.dtype == DType::float64 ? join_rows<double>(args) : join_rows<float>(args);
}

void CpuTransducerKernels::join_backward(const JoinArgs& args, void* gradient) const {
  if (args.dtype == DType::float64) return join_rows_backward(args, static_cast<double*>(gradient));
  join_rows_backward(args, static_cast<float*>(gradient));
}

}  // namespace treadle::cpu
