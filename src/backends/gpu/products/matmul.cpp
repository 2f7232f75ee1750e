#include "backends/gpu/products/matmul.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "backends/gpu/per_device.h"
#include "backends/matmul_kernels.h"
#include "core/layout.h"

namespace treadle::gpu::products {
namespace {

static_assert(max_batch_axes + 2 == Shape::max_rank);

constexpr int64_t max_blocks = int64_t{1} << 20;
// Matrices of no more outputs, or so narrow, are computed dot by dot.
constexpr int64_t max_dot_outputs = 256;
constexpr int64_t max_dot_side = 2;
// The multiplications that are worth a call of the library.
constexpr int64_t min_call_work = int64_t{1} << 24;

// The library's view of [count, depth], if it has one. A lone line's stride means nothing.
std::optional<LibraryMatrix> library_matrix(const Lines& lines, int64_t count, int64_t depth,
                                            int64_t batch_stride) {
  if (batch_stride < 0) return std::nullopt;
  if ((lines.depth_stride == 1 || depth == 1) && (lines.stride >= depth || count == 1))
    return LibraryMatrix{lines.data, count == 1 ? depth : lines.stride, batch_stride, false};
  if ((lines.stride == 1 || count == 1) && (lines.depth_stride >= count || depth == 1))
    return LibraryMatrix{lines.data, depth == 1 ? count : lines.depth_stride, batch_stride, true};
  return std::nullopt;
}

// Of the innermost batch axis alone.
std::optional<LibraryProduct> library_product(Queue& queue, DType dtype, const MatmulArgs& args) {
  const BatchAxis& axis = args.axes[0];
  const auto left = library_matrix(args.left, args.rows, args.depth, axis.left_stride);
  auto right = library_matrix(args.right, args.columns, args.depth, axis.right_stride);
  if (!is_floating(dtype) || args.depth == 0 || !left || !right) return std::nullopt;
  right->transposed = !right->transposed;
  const LibraryProduct product{.dtype = dtype,
                               .batches = axis.size,
                               .rows = args.rows,
                               .columns = args.columns,
                               .depth = args.depth,
                               .left = *left,
                               .right = *right,
                               .bias = args.bias,
                               .addend = {args.addend, args.addend_stride},
                               .output = {args.output, args.output_stride,
                                          axis.size > 1 ? args.rows * args.output_stride : 0}};
  if (!queue.driver().can_multiply(product)) return std::nullopt;
  return product;
}

// The product at one index of the outermost batch axis.
MatmulArgs part_of(MatmulArgs args, DType dtype, int64_t index) {
  const BatchAxis axis = std::exchange(args.axes[--args.axis_count], {});
  const int64_t step = index * size_of(dtype);
  args.batches /= axis.size;
  args.left.data = static_cast<const std::byte*>(args.left.data) + step * axis.left_stride;
  args.right.data = static_cast<const std::byte*>(args.right.data) + step * axis.right_stride;
  args.output =
      static_cast<std::byte*>(args.output) + step * args.batches * args.rows * args.output_stride;
  return args;
}

// Axes go from the innermost outward. One that continues the last is merged with it, and matrices
// that share their right side become one tall matrix, if their strides allow.
void add_batch_axis(MatmulArgs& args, const BatchAxis& axis) {
  if (axis.size == 1) return;
  if (args.axis_count == 0 && axis.right_stride == 0 &&
      (args.rows == 1 || axis.left_stride == args.rows * args.left.stride)) {
    if (args.rows == 1) args.left.stride = axis.left_stride;
    args.rows *= axis.size;
    return;
  }
  args.batches *= axis.size;
  BatchAxis& last = args.axes[std::max(args.axis_count - 1, 0)];
  if (args.axis_count > 0 && axis.left_stride == last.size * last.left_stride &&
      axis.right_stride == last.size * last.right_stride) {
    last.size *= axis.size;
  } else {
    args.axes[args.axis_count++] = axis;
  }
}

Shape strides_in_batch(const Tensor& operand, Shape shape) {
  shape[shape.rank() - 2] = operand.size(-2);
  shape[shape.rank() - 1] = operand.size(-1);
  return broadcast_strides(operand, shape);
}

MatmulArgs first_product(const Tensor& left, const Tensor& right, const Tensor& bias,
                         const Tensor& output) {
  return {.rows = output.size(-2),
          .columns = output.size(-1),
          .depth = left.size(-1),
          .left = {left.data(), left.stride(-2), left.stride(-1)},
          .right = {right.data(), right.stride(-1), right.stride(-2)},
          .bias = bias.data(),
          .output = output.data(),
          .output_stride = output.size(-1)};
}

class GpuMatmulKernels final : public MatmulKernels {
 public:
  explicit GpuMatmulKernels(Device device) : device_(device) {}

  void matmul(const Tensor& left, const Tensor& right, const Tensor& bias,
              const Tensor& output) const override {
    if (output.element_count() == 0) return;
    MatmulArgs args = first_product(left, right, bias, output);
    const Shape left_strides = strides_in_batch(left, output.shape());
    const Shape right_strides = strides_in_batch(right, output.shape());
    for (int axis = output.rank() - 3; axis >= 0; --axis)
      add_batch_axis(args, {output.size(axis), left_strides[axis], right_strides[axis]});
    if (args.depth == 0) args.axis_count = 0;  // the operands may have no memory
    Queue queue(device_);
    multiply(queue, output.dtype(), args);
  }

  bool matmul_16_bit(const Tensor& left, const Tensor& right, const Tensor& bias,
                     const Tensor& output) const override {
    if (output.element_count() == 0) return true;
    Queue queue(device_);
    const auto product =
        library_product(queue, left.dtype(), first_product(left, right, bias, output));
    if (product) queue.multiply(*product);
    return product.has_value();
  }

 private:
  Device device_;
};

}  // namespace

void multiply(Queue& queue, DType dtype, const MatmulArgs& product) {
  const int64_t call_work = product.axes[0].size * product.rows * product.columns * product.depth;
  const bool one_call = product.axis_count <= 1;
  const auto inner = one_call || call_work >= min_call_work ? library_product(queue, dtype, product)
                                                            : std::nullopt;
  if (!inner) return multiply_without_library(queue, dtype, product);
  if (one_call) return queue.multiply(*inner);
  for (int64_t index = 0; index < product.axes[product.axis_count - 1].size; ++index)
    multiply(queue, dtype, part_of(product, dtype, index));
}

void multiply_without_library(Queue& queue, DType dtype, MatmulArgs product) {
  const int64_t outputs = product.rows * product.columns;
  const bool by_dots =
      size_of(dtype) > 2 &&
      (outputs <= max_dot_outputs || std::min(product.rows, product.columns) <= max_dot_side);
  const int64_t side = matmul_side(dtype);
  int64_t blocks =
      product.batches * divide_up(product.rows, side) * divide_up(product.columns, side);
  if (by_dots) {
    // Lanes go along the depth if the larger operand does, or if they would otherwise be idle.
    const Lines& larger = product.rows > product.columns ? product.left : product.right;
    if (larger.depth_stride == 1 ||
        product.batches * outputs < queue.facts().multiprocessors * matmul_threads) {
      product.dot_lanes = static_cast<int32_t>(std::bit_floor<uint64_t>(
          std::clamp<int64_t>(product.depth / 4, 1, queue.facts().warp_size)));
    }
    blocks = divide_up(product.batches * outputs * product.dot_lanes, matmul_threads);
  }
  // Only the kernel of 16-bit operands doesn't loop over its work.
  if (size_of(dtype) > 2) blocks = std::min(blocks, max_blocks);
  queue.launch(
      product,
      {.blocks = {blocks}, .threads = matmul_threads, .variant = matmul_variant(dtype, by_dots)});
}

}  // namespace treadle::gpu::products

const treadle::MatmulKernels& treadle::MatmulKernels::on_gpu(Device device) {
  return gpu::per_device<gpu::products::GpuMatmulKernels>(device);
}
