// Creation, manipulation, sorting and scans. Those with no documentation have a wrapper in Python.

#include <nanobind/stl/array.h>

#include "array_parts.h"
#include "core/errors.h"
#include "treadle/creation.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/scans.h"
#include "treadle/sorting.h"
#include "treadle/values.h"

namespace treadle::python {
namespace {

using MaybeAxis = std::optional<int>;
using MaybeDType = std::optional<DType>;
using MaybeSize = std::optional<int64_t>;

// Whether `given` is the second of an option's two values.
bool is_second(const std::string& given, const char* option, const char* first,
               const char* second) {
  if (given != first && given != second) {
    fail<ArgumentError>(R"({} is "{}" or "{}", not "{}")", option, first, second, given);
  }
  return given == second;
}

void bind_creation(nb::module_& module) {
  define(module, "empty(shape, *, dtype=None, device=None)", "Uninitialized, float32 by default.",
         [](const Shape& shape, MaybeDType dtype, MaybeDevice device) {
           return empty(shape, dtype.value_or(DType::float32), device.value_or(Device()));
         });
  define(module, "empty_like(x, /, *, dtype=None, device=None)", "Uninitialized, in x's shape.",
         [](const Tensor& x, MaybeDType dtype, MaybeDevice device) {
           return empty(x.shape(), dtype.value_or(x.dtype()), device.value_or(x.device()));
         });
  define(module, "full_like(x, /, fill_value, *, dtype=None, device=None)",
         "One number in x's shape.",
         [](const Tensor& x, const Scalar& value, MaybeDType dtype, MaybeDevice device) {
           return full(x.shape(), value, dtype.value_or(x.dtype()), device.value_or(x.device()));
         });
  define(module, "arange(start, /, stop=None, step=1, *, dtype=None, device=None)",
         "Numbers from `start` up to but not including `stop`; with one bound, from 0.",
         [](const Scalar& start, const std::optional<Scalar>& stop, const Scalar& step,
            MaybeDType dtype, MaybeDevice device) {
           return arange(stop ? start : Scalar(0), stop.value_or(start), step, dtype,
                         device.value_or(Device()));
         });
  define(module, "linspace(start, stop, /, num, *, dtype=None, device=None, endpoint=True)",
         "`num` evenly spaced numbers.",
         [](double start, double stop, int64_t count, MaybeDType dtype, MaybeDevice device,
            bool endpoint) {
           return linspace(start, stop, count,
                           {dtype.value_or(DType::float32), endpoint, device.value_or(Device())});
         });
  define(module, "eye(n_rows, n_cols=None, /, *, k=0, dtype=None, device=None)",
         "Ones on diagonal k.",
         [](int64_t rows, MaybeSize columns, int64_t k, MaybeDType dtype, MaybeDevice device) {
           return eye(rows, columns, k, dtype.value_or(DType::float32), device.value_or(Device()));
         });
  define(module, "tri(n_rows, n_cols=None, /, k=0, *, dtype=None, device=None)",
         "Ones on and below diagonal k.",
         [](int64_t rows, MaybeSize columns, int64_t k, MaybeDType dtype, MaybeDevice device) {
           return tri(rows, columns, k, dtype.value_or(DType::float32), device.value_or(Device()));
         });
  define(module, "tril(x, /, *, k=0)", "Each matrix with zeros above diagonal k.", tril);
  define(module, "triu(x, /, *, k=0)", "Each matrix with zeros below diagonal k.", triu);
  define(module, "diag(x, /, k=0)",
         "A matrix with a vector on diagonal k, or that diagonal of a matrix.", diag);
  define(module, "diagflat(x, /, k=0)", "A matrix with x's elements on diagonal k.", diagflat);
  define(module, "diag_embed(x, /, k=0)",
         "A matrix for each vector along the last axis, with it on diagonal k.", diag_embed);
  define(module, "meshgrid(vectors, indexing, /)", "",
         [](const Tensors& vectors, const std::string& indexing) {
           const bool matrix = is_second(indexing, "meshgrid: indexing", "xy", "ij");
           return meshgrid(vectors, matrix ? GridIndexing::ij : GridIndexing::xy);
         });
  define(module, "one_hot(indices, /, num_classes, *, dtype=None)",
         "Adds a last axis with a one at each index, float32 by default.",
         [](const Tensor& indices, int64_t classes, MaybeDType dtype) {
           return one_hot(indices, classes, dtype.value_or(DType::float32));
         });
}

void bind_manipulation(nb::module_& module) {
  define(module, "concat(arrays, /, *, axis=0)", "Joins along an axis; with None, flattened.",
         concat);
  define(module, "stack(arrays, /, *, axis=0)", "Joins along a new axis.", stack);
  define(module, "hstack(arrays, /)", "Joins along the second axis, or vectors end to end.",
         hstack);
  define(module, "vstack(arrays, /)", "Joins along the first axis; a vector is a row.", vstack);
  define(module, "dstack(arrays, /)", "Joins along the third axis.", dstack);
  define(module, "split(x, sections, axis, /)", "", split, Gil::kept);
  define(module, "split_at(x, indices, axis, /)", "", split_at, Gil::kept);
  define(module, "unstack(x, axis, /)", "", unstack, Gil::kept);
  define(module, "repeat(x, repeats, /, *, axis=None)",
         "Repeats each element, by one count or an array of them. With no axis, x is flattened.",
         [](const Tensor& x, const HeldOperand& repeats, MaybeAxis axis) {
           if (repeats.tensor.defined()) return repeat(x, repeats.tensor, axis);
           if (repeats.scalar.default_dtype() != DType::int64) {
             fail<ArgumentError>("repeat: {} is not a count", to_string(repeats.scalar));
           }
           return repeat(x, repeats.scalar.as<int64_t>(), axis);
         });
  define(module, "tile(x, repetitions, /)", "Repeats the whole array along each axis.", tile);
  define(module, "roll(x, /, shift, *, axis=None)",
         "Shifts elements around; with no axis, as if flat.", roll);
  define(module, "pad(x, widths, value, /)", "", pad);
  define(module, "flatten(x, /, start_axis=0, end_axis=-1)",
         "Merges a run of axes, copying only if it must.", flatten);
  define(
      module, "moveaxis(x, source, destination, /)", "A view with axes moved to other places.",
      [](const Tensor& x, const Shape& source, const Shape& destination) {
        return moveaxis(x, Axes(source), Axes(destination));
      },
      Gil::kept);
  define(module, "atleast_nd(x, rank, /)", "A view with leading axes of size 1.", atleast_nd,
         Gil::kept);
  define(module, "atleast_3d(x, /)", "A view: a vector is [1, n, 1], and a matrix [m, n, 1].",
         atleast_3d, Gil::kept);
  define(module, "broadcast_arrays(arrays, /)", "", broadcast_arrays, Gil::kept);
  define(module, "diagonal(x, /, offset=0, axis1=0, axis2=1)",
         "A view without the two axes, and with their diagonal as the last.", diagonal, Gil::kept);
  define(
      module, "sliding_windows(x, /, size, *, axis=-1, step=1, dilation=1)",
      "A view in which `axis` counts windows, and a new last axis runs through each.",
      [](const Tensor& x, int64_t size, int axis, int64_t step, int64_t dilation) {
        return sliding_windows(x, axis, {size, step, dilation});
      },
      Gil::kept);
  define(module, "view_as(x, dtype, /)", "For `Array.view`.", view_as, Gil::kept);
}

template <Tensor (*order)(const Tensor&, const SortOptions&)>
Tensor sorted(const Tensor& x, int axis, bool descending, bool /*stable*/) {
  return order(x, {axis, descending});
}

template <Tensor (*search)(const Tensor&, const ArgOptions&)>
Tensor position(const Tensor& x, MaybeAxis axis, bool keepdims) {
  return search(x, {axis, keepdims});
}

void bind_sorting(nb::module_& module) {
  define(module, "sort(x, /, *, axis=-1, descending=False, stable=True)",
         "Sorts along an axis, always stably. NaN is the largest.", sorted<sort>);
  define(module, "argsort(x, /, *, axis=-1, descending=False, stable=True)",
         "The positions that sort along an axis.", sorted<argsort>);
  define(module, "argmax(x, /, *, axis=None, keepdims=False)", "Where the first NaN or maximum is.",
         position<argmax>);
  define(module, "argmin(x, /, *, axis=None, keepdims=False)", "Where the first NaN or minimum is.",
         position<argmin>);
  define(module, "nanargmax(x, /, *, axis=None, keepdims=False)", "`argmax` of all but NaNs.",
         position<nanargmax>);
  define(module, "nanargmin(x, /, *, axis=None, keepdims=False)", "`argmin` of all but NaNs.",
         position<nanargmin>);
  define(module, "top_k(x, k, axis, largest, /)", "",
         [](const Tensor& x, int64_t k, int axis, bool largest) {
           const TopK top = top_k(x, k, {axis, largest});
           return Tensors{top.values, top.indices};
         });
  define(module, "searchsorted(x1, x2, /, *, side='left', sorter=None)",
         "Where each of x2 would go in the ascending vector x1, or x1[sorter].",
         [](const Tensor& vector, Operand values, const std::string& side,
            const OptionalTensor& sorter) {
           const bool right = is_second(side, "searchsorted: side", "left", "right");
           return searchsorted(vector, values, right ? Side::right : Side::left, sorter);
         });
  define(module, "isin(x1, x2, /, *, invert=False)", "Whether each of x1 equals one of x2.", isin);
  define(module, "unique_values(x, /)", "The distinct elements, ascending.", unique_values);
  define(module, "unique_all(x, /)", "", [](const Tensor& x) {
    const Unique unique = unique_all(x);
    return Tensors{unique.values, unique.indices, unique.inverse_indices, unique.counts};
  });
  define(module, "nonzero(x, /)", "", nonzero);
}

template <Tensor (*scan)(const Tensor&, const ScanOptions&)>
Tensor scanned(const Tensor& x, MaybeAxis axis, MaybeDType dtype, bool include_initial) {
  return scan(x, {axis, dtype, include_initial});
}

void bind_scans(nb::module_& module) {
  define(module, "cumulative_sum(x, /, *, axis=None, dtype=None, include_initial=False)",
         "Running sums along an axis, which a vector needn't name.", scanned<cumulative_sum>);
  define(module, "cumulative_prod(x, /, *, axis=None, dtype=None, include_initial=False)",
         "Running products along an axis, which a vector needn't name.", scanned<cumulative_prod>);
  define(module, "diff(x, /, *, axis=-1, n=1, prepend=None, append=None)",
         "Each element less the one before it, n times over.",
         [](const Tensor& x, int axis, int64_t times, const OptionalTensor& prepend,
            const OptionalTensor& append) { return diff(x, {axis, times, prepend, append}); });
}

}  // namespace

void bind_array_routines(nb::module_& module, nb::handle /*type*/) {
  bind_creation(module);
  bind_manipulation(module);
  bind_sorting(module);
  bind_scans(module);
}

}  // namespace treadle::python
