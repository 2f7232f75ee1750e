#include "treadle/creation.h"

#include <algorithm>
#include <cmath>

#include "ops/door.h"
#include "ops/selection.h"
#include "treadle/elementwise.h"
#include "treadle/manipulation.h"
#include "treadle/values.h"

namespace treadle {
namespace {

// More than any memory holds, and little enough that sums of a few sizes don't overflow.
constexpr int64_t max_size = int64_t{1} << 60;

void require_size(std::string_view op, std::string_view role, int64_t size) {
  if (size < 0 || size > max_size) fail<ArgumentError>("{}: {} can't be {}", op, role, size);
}

bool is_real(const Scalar& number) {
  return std::holds_alternative<double>(number.value());
}

__int128_t exact(const Scalar& integer) {
  return integer.as<__int128_t>();
}

[[noreturn]] void refuse_range(const Scalar& start, const Scalar& stop, const Scalar& step) {
  fail<ArgumentError>("arange: can't count from {} to {} in steps of {}", to_string(start),
                      to_string(stop), to_string(step));
}

// Arithmetic that wraps around gives the right bits for int64 and uint64 alike.
Tensor integer_range(const Scalar& start, const Scalar& stop, const Scalar& step, DType dtype,
                     Device device) {
  const __int128_t stride = exact(step);
  const __int128_t distance = exact(stop) - exact(start);
  const __int128_t count =
      std::max<__int128_t>((distance + stride + (stride > 0 ? -1 : 1)) / stride, 0);
  if (count > max_size) refuse_range(start, stop, step);
  const auto [lowest, highest] = std::minmax({exact(start), exact(start) + (count - 1) * stride});
  if (is_integer(dtype) && count > 0) {
    const __int128_t values = __int128_t{1} << 8 * size_of(dtype);
    const __int128_t least = is_unsigned(dtype) ? 0 : -values / 2;
    if (lowest < least || highest >= least + values) {
      fail<ArgumentError>("arange: the numbers from {} to {} don't fit in {}", to_string(start),
                          to_string(stop), dtype);
    }
  }
  Tensor numbers = count_up({static_cast<int64_t>(count)}, device);
  if (stride != 1) numbers = numbers * step.as<int64_t>();
  if (exact(start) != 0) numbers = numbers + start.as<int64_t>();
  return astype(highest >> 63 > 0 ? astype(numbers, DType::uint64) : numbers, dtype);
}

// For each element of a matrix, whether it lies on or below a diagonal, and so on.
Tensor compare_diagonals(std::string_view op, Tensor (*compare)(Operand, Operand), int64_t rows,
                         int64_t columns, int64_t k, Device device) {
  require_size(op, "rows", rows);
  require_size(op, "columns", columns);
  if (rows == 0 || columns == 0) return zeros({rows, columns}, DType::boolean, device);
  return compare(count_up({columns}, device),
                 count_up({rows, 1}, device) + std::clamp(k, -rows, columns));
}

Tensor triangle(std::string_view op, Tensor (*compare)(Operand, Operand), const Tensor& x,
                int64_t k) {
  require_defined(x, op);
  if (x.rank() < 2) fail<ArgumentError>("{}: needs matrices, not {}", op, describe(x));
  return where(compare_diagonals(op, compare, x.size(-2), x.size(-1), k, x.device()), x, false);
}

Tensor on_diagonal(std::string_view op, const Shape& shape, int64_t k, const Tensor& values) {
  const auto take_diagonal = [k](const Tensor& matrices) {
    return diagonal(matrices.as_strided(matrices.shape(), matrices.strides()), k);
  };
  return with_view_set(op, uniform_base(shape, false, values.dtype(), values.device()),
                       take_diagonal, values);
}

}  // namespace

Tensor empty(const Shape& shape, DType dtype, Device device) {
  return allocate({shape, dtype, 0, device});
}

Tensor empty_like(const Tensor& x, std::optional<DType> dtype) {
  require_defined(x, "empty_like");
  return empty(x.shape(), dtype.value_or(x.dtype()), x.device());
}

Tensor full_like(const Tensor& x, Scalar value, std::optional<DType> dtype) {
  require_defined(x, "full_like");
  return full(x.shape(), value, dtype.value_or(x.dtype()), x.device());
}

Tensor arange(Scalar stop) {
  return arange(0, stop);
}

Tensor arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype, Device device) {
  if (step.as<double>() == 0) refuse_range(start, stop, step);
  if (!is_real(start) && !is_real(stop) && !is_real(step)) {
    return integer_range(start, stop, step, dtype.value_or(DType::int64), device);
  }
  const double steps = (stop.as<double>() - start.as<double>()) / step.as<double>();
  if (!std::isfinite(steps) || !std::isfinite(step.as<double>()) || steps > max_size) {
    refuse_range(start, stop, step);
  }
  // A tiny distance gives one number, even if the quotient underflows.
  const bool any = step.as<double>() > 0 ? start.as<double>() < stop.as<double>()
                                         : start.as<double>() > stop.as<double>();
  const int64_t count = any ? static_cast<int64_t>(std::max(std::ceil(steps), 1.0)) : 0;
  const Tensor numbers = astype(count_up({count}, device), DType::float64);
  return astype(numbers * step.as<double>() + start.as<double>(), dtype.value_or(DType::float32));
}

Tensor linspace(double start, double stop, int64_t count, const LinspaceOptions& options) {
  require_size("linspace", "the count", count);
  const int64_t steps = std::max<int64_t>(options.endpoint ? count - 1 : count, 1);
  const Tensor positions = astype(count_up({count}, options.device), DType::float64);
  Tensor numbers = positions * ((stop - start) / static_cast<double>(steps)) + start;
  if (options.endpoint) numbers = where(equal(positions, steps), stop, numbers);
  return astype(is_integer(options.dtype) ? floor(numbers) : numbers, options.dtype);
}

Tensor eye(int64_t rows, std::optional<int64_t> columns, int64_t k, DType dtype, Device device) {
  require_size("eye", "rows", rows);
  require_size("eye", "columns", columns.value_or(rows));
  return on_diagonal("eye", {rows, columns.value_or(rows)}, k, ones({}, dtype, device));
}

Tensor tri(int64_t rows, std::optional<int64_t> columns, int64_t k, DType dtype, Device device) {
  return astype(compare_diagonals("tri", less_equal, rows, columns.value_or(rows), k, device),
                dtype);
}

Tensor tril(const Tensor& x, int64_t k) {
  return triangle("tril", less_equal, x, k);
}

Tensor triu(const Tensor& x, int64_t k) {
  return triangle("triu", greater_equal, x, k);
}

Tensor diag_embed(const Tensor& x, int64_t k) {
  require_defined(x, "diag_embed");
  if (x.rank() == 0) fail<ArgumentError>("diag_embed: needs vectors, not {}", describe(x));
  if (k < -max_size || k > max_size) fail<ArgumentError>("diag_embed: k can't be {}", k);
  Shape shape = x.shape();
  shape[x.rank() - 1] += std::abs(k);
  shape.push_back(shape[x.rank() - 1]);
  return on_diagonal("diag_embed", shape, k, x);
}

Tensor diag(const Tensor& x, int64_t k) {
  require_defined(x, "diag");
  if (x.rank() == 1) return diag_embed(x, k);
  if (x.rank() == 2) return copy(diagonal(x, k));
  fail<ArgumentError>("diag: needs a vector or a matrix, not {}", describe(x));
}

Tensor diagflat(const Tensor& x, int64_t k) {
  require_defined(x, "diagflat");
  return diag_embed(flatten(x), k);
}

Tensors meshgrid(const Tensors& vectors, GridIndexing indexing) {
  if (std::ssize(vectors) > Shape::max_rank) {
    fail<ArgumentError>("meshgrid: takes at most {} vectors, not {}", Shape::max_rank,
                        vectors.size());
  }
  const bool swapped = indexing == GridIndexing::xy && vectors.size() > 1;
  Tensors lines;
  for (const Tensor& vector : vectors) {
    require_defined(vector, "meshgrid");
    const size_t axis = swapped && lines.size() < 2 ? 1 - lines.size() : lines.size();
    Shape shape;
    for (size_t i = 0; i < vectors.size(); ++i) {
      shape.push_back(i == axis ? vector.element_count() : 1);
    }
    lines.push_back(reshape(vector, shape));
  }
  Tensors grids = broadcast_arrays(lines);
  for (Tensor& grid : grids) grid = copy(grid);
  return grids;
}

Tensor one_hot(const Tensor& indices, int64_t classes, DType dtype) {
  require_defined(indices, "one_hot");
  require_size("one_hot", "classes", classes);
  const int axis = indices.rank();
  const Tensor column = expand_dims(indices, axis);
  Shape shape = column.shape();
  const Selection selection = selection_along("one_hot", shape, axis + 1, axis, IndexMode::strict);
  shape[axis] = classes;
  const Device device = indices.device();
  return scatter(uniform_base(shape, false, dtype, device), selection, {column},
                 ones({}, dtype, device), Write::set);
}

}  // namespace treadle
