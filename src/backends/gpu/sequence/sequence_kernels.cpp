#include "backends/sequence_kernels.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>

#include "backends/gpu/alarm.h"
#include "backends/gpu/per_device.h"
#include "backends/gpu/sequence/order.h"
#include "backends/gpu/strided.h"

namespace treadle {
namespace gpu::sequence {
namespace {

// If the columns alone don't fill the device, they are cut into pieces, whose joined steps are
// scanned first.
void scan_columns(Queue& queue, ScanPieces pieces, DType dtype, void* result) {
  // Threads of neighbouring columns share their loads only if there are enough columns.
  pieces.by_warps = pieces.inner < 8 && pieces.length > 64;
  const int64_t lanes = pieces.by_warps ? queue.facts().warp_size : 1;
  const int64_t threads = pieces.outer * pieces.inner * lanes;
  const int64_t wanted_pieces = divide_up(int64_t{1024} * queue.facts().multiprocessors, threads);
  pieces.piece =
      std::max<int64_t>(round_up(divide_up(pieces.length, wanted_pieces), lanes * scan_lane_steps),
                        pieces.by_warps ? 1024 : 64);
  const int64_t count = divide_up(pieces.length, pieces.piece);
  const Launch launch = strided_over(threads * count, static_cast<int>(dtype));
  if (count == 1) return queue.launch(RunPieces{.pieces = pieces, .result = result}, launch);

  const int64_t size = pieces.outer * count * pieces.inner;
  Steps joined;
  if (pieces.steps.terms != nullptr) joined.terms = queue.scratch<uint64_t>(size);
  if (pieces.steps.factors != nullptr) {
    joined.factors = queue.scratch<uint64_t>(size);
    joined.exponents = queue.scratch<int32_t>(size);
  }
  void* totals = queue.scratch<uint64_t>(size);
  queue.launch(JoinPieces{pieces, joined}, launch);
  scan_columns(queue, {joined, pieces.outer, count, pieces.inner},
               is_floating(dtype) ? DType::float64 : dtype, totals);
  queue.launch(RunPieces{pieces, totals, result}, launch);
}

class GpuSequenceKernels final : public SequenceKernels {
 public:
  explicit GpuSequenceKernels(Device device) : device_(device) {}

  void order(const Tensor& rows, bool descending, const Tensor& positions) const override {
    if (positions.element_count() == 0) return;
    const int64_t length = rows.size(-1);
    order_rows(device_, {.values = rows.data(),
                         .dtype = rows.dtype(),
                         .descending = descending,
                         .rows = rows.element_count() / length,
                         .length = length,
                         .stride = length,
                         .wanted = positions.size(-1),
                         .positions = positions.data<int64_t>()});
  }

  bool find_extremes(const Tensor& rows, bool largest, bool skip_nan,
                     const Tensor& positions) const override {
    if (positions.element_count() == 0) return true;
    Queue queue(device_);
    const Alarm alarm(queue);
    FindExtremes args{.values = rows.data(),
                      .dtype = rows.dtype(),
                      .largest = largest,
                      .skip_nan = skip_nan,
                      .rows = positions.element_count(),
                      .length = rows.size(-1),
                      .contender_count = rows.size(-1)};
    for (int64_t parts = 0; parts != 1; args.contender_count = parts) {
      parts = divide_up(args.contender_count, extreme_part);
      args.lanes = static_cast<int>(std::min<int64_t>(
          std::bit_ceil<uint64_t>(divide_up(args.contender_count, 4)), queue.facts().warp_size));
      args.found =
          parts == 1 ? positions.data<int64_t>() : queue.scratch<int64_t>(args.rows * parts);
      if (parts == 1 && skip_nan && is_floating(rows.dtype())) args.alarm = alarm.word();
      queue.launch(args, strided_over(args.rows * parts * args.lanes));
      args.contenders = args.found;
    }
    return args.alarm == nullptr || !alarm.rang();
  }

  void search(const Tensor& sorted, const Tensor& values, Side side,
              const Tensor& positions) const override {
    Queue(device_).launch(SearchSorted{.sorted = sorted.data(),
                                       .values = values.data(),
                                       .dtype = values.dtype(),
                                       .after_equals = side == Side::right,
                                       .length = sorted.element_count(),
                                       .count = values.element_count(),
                                       .positions = positions.data<int64_t>()},
                          strided_over(values.element_count()));
  }

  void scan(const Tensor& factors, const Tensor& terms, int axis,
            const Tensor& result) const override {
    if (result.element_count() == 0) return;
    const Shape& shape = result.shape();
    const int64_t inner =
        std::accumulate(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies<>());
    Queue queue(device_);
    scan_columns(queue,
                 {.steps = {.factors = factors.data(), .terms = terms.data()},
                  .outer = result.element_count() / (shape[axis] * inner),
                  .length = shape[axis],
                  .inner = inner},
                 is_floating(result.dtype()) ? result.dtype() : DType::uint64, result.data());
  }

 private:
  Device device_;
};

}  // namespace
}  // namespace gpu::sequence

const SequenceKernels& SequenceKernels::on_gpu(Device device) {
  return gpu::per_device<gpu::sequence::GpuSequenceKernels>(device);
}

}  // namespace treadle
