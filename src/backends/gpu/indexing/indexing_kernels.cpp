// Gather and scatter. A scatter sorts the writes that might meet by their targets, so that one
// thread makes each element, in an order that never changes.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/common/selection_walk.h"
#include "backends/gpu/alarm.h"
#include "backends/gpu/indexing/args.h"
#include "backends/gpu/per_device.h"
#include "backends/gpu/sequence/order.h"
#include "backends/gpu/strided.h"
#include "core/errors.h"

namespace treadle {
namespace gpu::indexing {
namespace {

using selecting::IndexPart;
using selecting::Walk;

static_assert(Axes::most == Shape::max_rank);

Axes axes_of(const Walk& walk) {
  Axes axes{.rank = walk.axes.size()};
  for (int axis = 0; axis < axes.rank; ++axis) {
    axes.set(axis, walk.axes[axes.rank - 1 - axis]);
    axes.count *= axes.sizes[axis];
  }
  return axes;
}

Tensor host_copy(Queue& queue, const Tensor& indices) {
  const auto [begin, end] = extent_of(indices.shape(), indices.strides(), indices.dtype());
  const int64_t size = size_of(indices.dtype());
  const Tensor all = Tensor::empty({(end - begin) / size}, indices.dtype());
  queue.download(all.data(), indices.data() + begin, end - begin);
  return all.as_strided(indices.shape(), indices.strides(), -begin / size);
}

// Throws for a bad index, which the host finds again to say which it is.
void fill_offsets(Queue& queue, const Selection& selection, const Tensor& x, Inputs indices,
                  const Tensor& table) {
  if (indices.empty()) return queue.zero(table.data(), bytes_of(table.shape(), table.dtype()));
  const Alarm alarm(queue);
  bool is_first = true;
  bool may_fail = false;
  selecting::for_index_parts(selection, x, indices, table, [&](const IndexPart& part) {
    queue.launch(AddOffsets{part.indices, axes_of(part.walk), part.range, part.stride, is_first,
                            table.data<int64_t>(), alarm.word()},
                 strided_over(table.element_count()));
    is_first = false;
    may_fail |= !part.range.takes_any();
  });
  if (!may_fail || !alarm.rang()) return;
  Tensors copies;
  for (const Tensor& positions : indices) copies.push_back(host_copy(queue, positions));
  selecting::offset_table(selection, x, copies);
  fail<IndexError>("{}: the indices changed while they were being read", selection.op);
}

Tensor offsets_of(Queue& queue, const Selection& selection, const Tensor& x, Inputs indices) {
  Tensor table =
      Tensor::empty(selecting::table_shape(selection, indices), DType::int64, queue.device());
  fill_offsets(queue, selection, x, indices, table);
  return table;
}

Operands operands_of(const Tensor& indexed, const Tensor& plain) {
  const auto bytes = static_cast<int>(size_of(indexed.dtype()));
  return {indexed.data<unsigned char>(), plain.data<unsigned char>(), bytes, bytes};
}

// Lets a thread move up to 16 bytes, if the innermost axis runs along both operands, and every
// other distance is whole units.
void widen(const Selection& selection, const Tensor& indexed, Operands& operands, Axes& walk,
           std::initializer_list<Axes> outer_walks) {
  const Axis run{walk.sizes[0], walk.step(0)};
  if (run.step != Distances{.indexed = 1, .plain = 1, .table = 0}) return;
  int64_t width = std::gcd(run.size, 16 / operands.element_bytes);
  const auto fit = [&width](int64_t distance) { width = std::gcd(width, distance); };
  const auto fit_axes = [&fit](const Axes& axes, int first) {
    for (int axis = first; axis < axes.rank; ++axis) {
      fit(axes.step(axis).indexed);
      fit(axes.step(axis).plain);
    }
  };
  fit(reinterpret_cast<intptr_t>(operands.indexed) / operands.element_bytes);
  fit(reinterpret_cast<intptr_t>(operands.plain) / operands.element_bytes);
  fit_axes(walk, 1);
  for (const Axes& outer : outer_walks) fit_axes(outer, 0);
  for (int axis = 0; axis < indexed.rank(); ++axis) {
    if (selection.sources[axis] == Selection::by_index) fit(indexed.stride(axis));
  }
  operands.unit_bytes *= static_cast<int>(width);
  walk.count /= width;
  walk.set(0, {run.size / width, Distances{}.plus(width, run.step)});
}

// The selection's shape three times, each with 1 for the axes of the other two kinds.
struct Kinds {
  Shape lines;
  Shape rivals;
  Shape free;
};

Kinds kinds_of(const Shape& shape, const Shape& indexed, const Shape& table_shape) {
  Kinds kinds;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool moves = indexed[axis] != 0;
    kinds.lines.push_back(moves && table_shape[axis] != 1 ? shape[axis] : 1);
    kinds.rivals.push_back(moves ? 1 : shape[axis]);
    kinds.free.push_back(moves && table_shape[axis] == 1 ? shape[axis] : 1);
  }
  return kinds;
}

// Its memory is [lines, rivals].
Tensor table_for(const Kinds& kinds, Device device) {
  const int64_t rivals = count_of(kinds.rivals);
  const Shape of_lines = dense_strides(kinds.lines);
  Shape shape = kinds.rivals;
  Shape strides = dense_strides(kinds.rivals);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (kinds.lines[axis] == 1) continue;
    shape[axis] = kinds.lines[axis];
    strides[axis] = of_lines[axis] * rivals;
  }
  return Tensor::empty({count_of(shape)}, DType::int64, device).as_strided(shape, strides);
}

const int64_t* order_of_offsets(Queue& queue, const ListTransfers& listing, const Tensor& target) {
  const int64_t rivals = listing.rivals.count;
  if (rivals == 1) return nullptr;
  const auto [begin, end] = extent_of(target.shape(), target.strides(), target.dtype());
  auto* order = queue.scratch<int64_t>(listing.lines.count * rivals);
  sequence::order_rows(queue.device(),
                       {.values = listing.table,
                        .dtype = DType::int64,
                        .fits_int32 = (end - begin) / size_of(target.dtype()) <= INT32_MAX,
                        .rows = listing.lines.count,
                        .length = rivals,
                        .stride = rivals,
                        .wanted = rivals,
                        .positions = order});
  return order;
}

// Bundles of √rivals keep the longest chain of additions near its shortest.
void add_transfers(Queue& queue, Transfers transfers, int64_t rivals) {
  transfers.bundle = std::max<int64_t>(64, std::llround(std::sqrt(rivals)));
  if (rivals >= 2 * transfers.bundle) {
    const int64_t sums = transfers.count / transfers.bundle * transfers.free.count;
    transfers.bundle_sums = queue.scratch<std::byte>(sums * transfers.operands.element_bytes);
    queue.launch(SumBundles{transfers}, strided_over(sums));
  }
  queue.launch(Scatter{transfers},
               strided_over(transfers.count * transfers.free.count, Scatter::adding));
}

class GpuIndexingKernels final : public IndexingKernels {
 public:
  explicit GpuIndexingKernels(Device device) : device_(device) {}

  void gather(const Selection& selection, const Tensor& x, Inputs indices,
              const Tensor& result) const override {
    Queue queue(device_);
    const Tensor table = offsets_of(queue, selection, x, indices);
    if (count_of(selection.shape) == 0) return;
    Gather args{operands_of(x, result), axes_of(selecting::walk_of(selection, x, result, table)),
                table.data<int64_t>()};
    widen(selection, x, args.operands, args.walk, {});
    queue.launch(args, strided_over(args.walk.count));
  }

  void scatter(const Selection& selection, Write write, const Tensor& values, Inputs indices,
               const Tensor& target) const override {
    Queue queue(device_);
    const Shape& shape = selection.shape;
    if (count_of(shape) == 0) {
      offsets_of(queue, selection, target, indices);
      return;
    }
    const Shape indexed = selecting::indexed_strides(selection, target);
    const Kinds kinds = kinds_of(shape, indexed, selecting::table_shape(selection, indices));
    const Tensor table = table_for(kinds, device_);
    fill_offsets(queue, selection, target, indices, table);
    const auto axes_along = [&](const Shape& sizes) {
      return axes_of(
          Walk(sizes, indexed, broadcast_strides(values, shape), broadcast_strides(table, shape)));
    };

    ListTransfers listing{.lines = axes_along(kinds.lines),
                          .rivals = axes_along(kinds.rivals),
                          .table = table.data<int64_t>(),
                          .adds = write == Write::add};
    listing.order = order_of_offsets(queue, listing, target);
    listing.transfers = queue.scratch<Transfer>(table.element_count());
    queue.launch(listing, strided_over(table.element_count()));

    Transfers transfers{.operands = operands_of(target, values),
                        .dtype = target.dtype(),
                        .list = listing.transfers,
                        .count = table.element_count(),
                        .free = axes_along(kinds.free)};
    transfers.free_innermost = std::abs(transfers.free.step(0).indexed) <= 1;
    if (write == Write::add) return add_transfers(queue, transfers, listing.rivals.count);
    widen(selection, target, transfers.operands, transfers.free, {listing.lines, listing.rivals});
    queue.launch(Scatter{transfers},
                 strided_over(transfers.count * transfers.free.count, Scatter::setting));
  }

  void count_up(const Tensor& result) const override {
    const int64_t count = result.element_count();
    Queue(device_).launch(CountUp{result.data<int64_t>(), count}, strided_over(count));
  }

 private:
  Device device_;
};

}  // namespace
}  // namespace gpu::indexing

const IndexingKernels& IndexingKernels::on_gpu(Device device) {
  return gpu::per_device<gpu::indexing::GpuIndexingKernels>(device);
}

}  // namespace treadle
