// `treadle._native.arrays`, and its element-wise functions, views and reductions.

#include <array>

#include "array_parts.h"
#include "bindings.h"
#include "core/thread_pool.h"
#include "ops/checks.h"
#include "treadle/device.h"
#include "treadle/elementwise.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle::python {
namespace {

template <class... Operands>
struct Elementwise {
  const char* name;
  Tensor (*function)(Operands...);
  const char* documentation;
};

constexpr auto unary_functions = std::to_array<Elementwise<const Tensor&>>({
    {"negative", negative, "The negation of each element."},
    {"abs", abs, "The magnitude of each element."},
    {"sign", sign, "-1, 0 or 1 for each element; NaN stays NaN."},
    {"square", square, "Each element times itself."},
    {"reciprocal", reciprocal, "One over each element."},
    {"floor", floor, "Rounds down."},
    {"ceil", ceil, "Rounds up."},
    {"trunc", trunc, "Rounds toward zero."},
    {"round", round, "Rounds to the nearest integer, and ties to the even one."},
    {"sqrt", sqrt, "The square root."},
    {"rsqrt", rsqrt, "One over the square root."},
    {"exp", exp, "e to the power of each element."},
    {"exp2", exp2, "2 to the power of each element."},
    {"expm1", expm1, "exp(x) - 1, accurate near zero."},
    {"log", log, "The natural logarithm."},
    {"log2", log2, "The logarithm to base 2."},
    {"log10", log10, "The logarithm to base 10."},
    {"log1p", log1p, "log(1 + x), accurate near zero."},
    {"sin", sin, "The sine, of radians."},
    {"cos", cos, "The cosine, of radians."},
    {"tan", tan, "The tangent, of radians."},
    {"asin", asin, "The inverse sine."},
    {"acos", acos, "The inverse cosine."},
    {"atan", atan, "The inverse tangent."},
    {"sinh", sinh, "The hyperbolic sine."},
    {"cosh", cosh, "The hyperbolic cosine."},
    {"tanh", tanh, "The hyperbolic tangent."},
    {"asinh", asinh, "The inverse hyperbolic sine."},
    {"acosh", acosh, "The inverse hyperbolic cosine."},
    {"atanh", atanh, "The inverse hyperbolic tangent."},
    {"erf", erf, "The error function."},
    {"isnan", isnan, "Whether each element is NaN."},
    {"isinf", isinf, "Whether each element is infinite."},
    {"isfinite", isfinite, "Whether each element is neither infinite nor NaN."},
    {"signbit", signbit, "Whether each element's sign bit is set."},
    {"logical_not", logical_not, "Whether each element is zero."},
    {"bitwise_invert", bitwise_invert, "Flips every bit."},
    {"positive", copy, "A copy."},
    {"copy", copy, "A contiguous copy, through which gradients flow."},
});

constexpr auto binary_functions = std::to_array<Elementwise<Operand, Operand>>({
    {"add", add, "x1 + x2"},
    {"subtract", subtract, "x1 - x2"},
    {"multiply", multiply, "x1 * x2"},
    {"divide", divide, "x1 / x2. Integers give float32."},
    {"floor_divide", floor_divide, "x1 // x2. An integer over zero gives zero."},
    {"remainder", remainder, "x1 % x2, with the sign of x2."},
    {"fmod", fmod, "The remainder with the sign of x1."},
    {"pow", pow, "x1 ** x2"},
    {"minimum", minimum, "The lesser of each pair, or NaN if one is."},
    {"maximum", maximum, "The greater of each pair, or NaN if one is."},
    {"atan2", atan2, "The angle of the point (x2, x1)."},
    {"hypot", hypot, "sqrt(x1**2 + x2**2), without overflow."},
    {"logaddexp", logaddexp, "log(exp(x1) + exp(x2)), without overflow."},
    {"copysign", copysign, "The magnitude of x1 with the sign of x2."},
    {"nextafter", nextafter, "The number next to x1 in the direction of x2."},
    {"equal", equal, "x1 == x2"},
    {"not_equal", not_equal, "x1 != x2"},
    {"less", less, "x1 < x2"},
    {"less_equal", less_equal, "x1 <= x2"},
    {"greater", greater, "x1 > x2"},
    {"greater_equal", greater_equal, "x1 >= x2"},
    {"logical_and", logical_and, "Whether both are nonzero."},
    {"logical_or", logical_or, "Whether either is nonzero."},
    {"logical_xor", logical_xor, "Whether just one is nonzero."},
    {"bitwise_and", bitwise_and, "x1 & x2"},
    {"bitwise_or", bitwise_or, "x1 | x2"},
    {"bitwise_xor", bitwise_xor, "x1 ^ x2"},
    {"bitwise_left_shift", bitwise_left_shift, "x1 << x2"},
    {"bitwise_right_shift", bitwise_right_shift, "x1 >> x2"},
});

void bind_elementwise(nb::module_& module) {
  for (const auto& [name, function, documentation] : unary_functions) {
    define(module, fmt::format("{}(x, /)", name).c_str(), documentation, function);
  }
  for (const auto& [name, function, documentation] : binary_functions) {
    define(module, fmt::format("{}(x1, x2, /)", name).c_str(), documentation, function);
  }
  define(module, "clip(x, /, min=None, max=None)", "Moves each element within the bounds.", clip);
  define(module, "where(condition, x1, x2, /)", "x1 where the condition holds, and x2 elsewhere.",
         where);
  define(module, "astype(x, dtype, /)", "It may share the memory of x.", astype);
  define(module, "contiguous(x, /)", "A view of x if it is contiguous, else a copy.", contiguous);
  define(module, "promote(x1, x2, /)", "For `result_type`.",
         [](DType left, DType right) { return result_type(left, right); });
}

void bind_views(nb::module_& module) {
  define(module, "reshape(x, /, shape, *, copy=None)",
         "The same elements in another shape, of which one size may be -1.",
         [](const Tensor& x, const Shape& shape, std::optional<bool> wanted) {
           Tensor result = reshape(wanted == true ? copy(x) : x, shape);
           if (wanted != false || result.storage() == x.storage()) return result;
           fail<ArgumentError>(
               "reshape: copy is False, but shape {} with strides {} has no view as {}", x.shape(),
               x.strides(), shape);
         });
  define(module, "permute_dims(x, /, axes)", "A view whose axis i is x's `axes[i]`.", permute_dims,
         Gil::kept);
  define(module, "swapaxes(x, /, axis1, axis2)", "A view with two axes swapped.", swapaxes,
         Gil::kept);
  define(module, "matrix_transpose(x, /)", "A view with the last two axes swapped.",
         matrix_transpose, Gil::kept);
  define(
      module, "expand_dims(x, /, axis)", "A view with new axes of size 1 at those places.",
      [](const Tensor& x, const Shape& axes) { return expand_dims(x, Axes(axes)); }, Gil::kept);
  define(module, "squeeze(x, /, axis=None)", "A view without those axes of size 1, or without any.",
         squeeze, Gil::kept);
  define(module, "flip(x, /, *, axis=None)", "A view with those axes reversed, or all.", flip,
         Gil::kept);
  define(module, "broadcast_to(x, /, shape)", "A read-only view that repeats x.", broadcast_to,
         Gil::kept);
  define(module, "broadcast_shapes(*shapes)", "The shape that they all broadcast to.",
         [](const std::vector<Shape>& shapes) {
           Shape common;
           for (const Shape& shape : shapes) common = broadcast_shapes(common, shape);
           bytes_of(common, DType::boolean);  // refuses a negative size
           return common;
         });
}

template <Tensor (*reduce)(const Tensor&, const ReduceOptions&)>
Tensor plain(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce(x, {axes, keepdims});
}

template <Tensor (*reduce)(const Tensor&, const ReduceOptions&, std::optional<DType>)>
Tensor with_dtype(const Tensor& x, const Axes& axes, std::optional<DType> dtype, bool keepdims) {
  return reduce(x, {axes, keepdims}, dtype);
}

template <Tensor (*reduce)(const Tensor&, const ReduceOptions&, double)>
Tensor corrected(const Tensor& x, const Axes& axes, double correction, bool keepdims) {
  return reduce(x, {axes, keepdims}, correction);
}

void bind_reductions(nb::module_& module) {
  const auto reduction = [&](const char* name, const char* option, auto function,
                             const char* documentation) {
    const std::string signature =
        fmt::format("{}(x, /, *, axis=None, {}keepdims=False)", name, option);
    define(module, signature.c_str(), documentation, function);
  };
  reduction("sum", "dtype=None, ", with_dtype<sum>, "The sum; of integers, in 64 bits by default.");
  reduction("prod", "dtype=None, ", with_dtype<prod>,
            "The product; of integers, in 64 bits by default.");
  reduction("nansum", "", plain<nansum>, "The sum of all but NaNs.");
  reduction("min", "", plain<min>, "The least element, or NaN if one is.");
  reduction("max", "", plain<max>, "The greatest element, or NaN if one is.");
  reduction("all", "", plain<all>, "Whether every element is nonzero.");
  reduction("any", "", plain<any>, "Whether some element is nonzero.");
  reduction("count_nonzero", "", plain<count_nonzero>, "How many elements are nonzero.");
  reduction("mean", "", plain<mean>, "The arithmetic mean.");
  reduction("logsumexp", "", plain<logsumexp>, "log(sum(exp(x))), without overflow.");
  reduction("var", "correction=0.0, ", corrected<var>,
            "The variance, over the count less `correction`.");
  reduction("std", "correction=0.0, ", corrected<stddev>, "The square root of `var`.");
}

template <bool value>
Tensor filled(const Shape& shape, std::optional<DType> dtype, MaybeDevice device) {
  return full(shape, value, dtype.value_or(DType::float32), device.value_or(Device()));
}

template <bool value>
Tensor filled_like(const Tensor& x, std::optional<DType> dtype, MaybeDevice device) {
  return full(x.shape(), value, dtype.value_or(x.dtype()), device.value_or(x.device()));
}

void bind_filled(nb::module_& module) {
  define(module, "zeros(shape, *, dtype=None, device=None)", "Zeros, float32 by default.",
         filled<false>);
  define(module, "ones(shape, *, dtype=None, device=None)", "Ones, float32 by default.",
         filled<true>);
  define(module, "zeros_like(x, /, *, dtype=None, device=None)", "Zeros in x's shape.",
         filled_like<false>);
  define(module, "ones_like(x, /, *, dtype=None, device=None)", "Ones in x's shape.",
         filled_like<true>);
  define(
      module, "full(shape, fill_value, *, dtype=None, device=None)", "One number, repeated.",
      [](const Shape& shape, const Scalar& value, std::optional<DType> dtype, MaybeDevice device) {
        return full(shape, value, dtype.value_or(value.default_dtype()), device.value_or(Device()));
      });
}

void bind_placement(nb::module_& module) {
  define(module, "to_device(x, device, /)", "It may share the memory of x.", to_device);
  define(module, "device_named(device, /)", "A device's name as arrays give it.",
         [](Device device) { return device; });
  define(module, "available_devices()", "The CPU, and then each GPU that can be used.",
         [] { return without_gil(available_devices); });
}

void bind_resources(nb::module_& module) {
  define(module, "set_threads(count, /)",
         "Sets how many threads the calling thread's array ops use. None is every usable core.",
         [](std::optional<int> count) {
           if (count && (*count < 1 || *count > max_threads)) {
             fail<ArgumentError>("set_threads: {} is not from 1 to {}", *count, max_threads);
           }
           static thread_local std::optional<ThreadLimit> limit;
           limit.emplace(count.value_or(0));
         });
  define(module, "get_threads()", "How many threads the calling thread's array ops use.",
         thread_count);
}

}  // namespace

void bind_arrays(nb::module_ module) {
  prepare_casters();
  const nb::handle type = bind_array_type(module);
  bind_array_values(module, type);
  bind_buffers(module);
  bind_dlpack(module);
  bind_elementwise(module);
  bind_views(module);
  bind_reductions(module);
  bind_filled(module);
  bind_placement(module);
  bind_resources(module);
  bind_indexing(module, type);
  bind_array_routines(module, type);
}

}  // namespace treadle::python
