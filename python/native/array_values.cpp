// Between arrays and Python's numbers, lists and bytes.

#include <cmath>

#include "array_parts.h"
#include "core/function_ref.h"
#include "ops/door.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle::python {
namespace {

bool is_nested(PyObject* object) {
  return PyList_Check(object) || PyTuple_Check(object);
}

bool is_python_number(PyObject* object) {
  return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object);
}

// The shape that the first elements suggest.
Shape nested_shape(PyObject* object) {
  Shape shape;
  while (is_nested(object)) {
    if (shape.rank() == Shape::max_rank) {
      fail<ArgumentError>("asarray: the lists are nested more than {} deep", Shape::max_rank);
    }
    shape.push_back(PySequence_Fast_GET_SIZE(object));
    if (PySequence_Fast_GET_SIZE(object) == 0) break;
    object = PySequence_Fast_GET_ITEM(object, 0);
  }
  return shape;
}

// Visits the numbers in row-major order. Returns false at anything but Python's own.
bool visit_numbers(nb::handle nested, const Shape& shape, int axis,
                   FunctionRef<void(PyObject* number)> visit) {
  PyObject* object = nested.ptr();
  if (!is_nested(object) && !is_python_number(object)) return false;
  const auto require = [&](bool fits) {
    if (fits) return;
    fail<ArgumentError>("asarray: the lists are ragged at depth {}; the first ones have shape {}",
                        axis, shape);
  };
  require(is_nested(object) == (axis < shape.rank()));
  if (axis == shape.rank()) {
    visit(object);
    return true;
  }
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  // A signal's handler may change the list at any step.
  for (int64_t index = 0;; ++index) {
    require(PySequence_Fast_GET_SIZE(object) == shape[axis]);
    if (index == shape[axis]) return true;
    const nb::object item = nb::borrow(PySequence_Fast_GET_ITEM(object, index));
    if (!visit_numbers(item, shape, axis + 1, visit)) return false;
  }
}

Scalar scalar_of(PyObject* number) {
  Scalar scalar = false;
  if (!load(number, scalar)) fail<ArgumentError>("asarray: an integer is too large for any dtype");
  return scalar;
}

// The bits of a number that `dtype` can hold, once a float is truncated.
int64_t integer_bits(const Scalar& number, DType dtype) {
  const int value_bits = static_cast<int>(8 * size_of(dtype)) - (is_unsigned(dtype) ? 0 : 1);
  const uint64_t highest = ~uint64_t{0} >> (64 - value_bits);
  const int64_t lowest = is_unsigned(dtype) ? 0 : -static_cast<int64_t>(highest) - 1;
  const double real = std::trunc(number.as<double>());
  const bool fits = std::holds_alternative<double>(number.value())
                        ? real >= static_cast<double>(lowest) && real < std::ldexp(1, value_bits)
                    : real < 0 ? number.as<int64_t>() >= lowest
                               : number.as<uint64_t>() <= highest;
  if (!fits) fail<ArgumentError>("asarray: {} doesn't fit in {}", to_string(number), dtype);
  return real <= 0 ? number.as<int64_t>() : static_cast<int64_t>(number.as<uint64_t>());
}

Tensor from_numbers(nb::handle nested, std::optional<DType> chosen, MaybeDevice device) {
  const Shape shape = nested_shape(nested.ptr());
  const Tensor room = Tensor::empty(shape, DType::int64);
  DType dtype = chosen.value_or(count_of(shape) == 0 ? DType::float32 : DType::boolean);
  const auto widen = [&](PyObject* number) {
    if (PyBool_Check(number)) return;
    dtype = std::max(dtype, PyFloat_CheckExact(number) ? DType::float32 : DType::int64);
  };
  if (!chosen && !visit_numbers(nested, shape, 0, widen)) return {};

  auto* next = room.data<int64_t>();
  const auto store = [&](PyObject* number) {
    const Scalar value = scalar_of(number);
    *next++ =
        is_integer(dtype) ? integer_bits(value, dtype) : std::bit_cast<int64_t>(value.as<double>());
  };
  if (!visit_numbers(nested, shape, 0, store)) return {};
  const DType wide = is_integer(dtype) ? DType::int64 : DType::float64;
  return astype(constant(Tensor::over(room.storage(), 0, shape, wide), device.value_or(Device())),
                dtype);
}

nb::object to_bytes(const Tensor& x) {
  const Tensor values = run_sized(elements_in(x), [&] { return readable(x, x.dtype()); });
  return nb::bytes(values.data(), bytes_of(values.shape(), values.dtype()));
}

nb::object converted(const Tensor& x, unaryfunc convert) {
  PyObject* number = convert(object_of(run_sized(elements_in(x), [&] { return item(x); })).ptr());
  if (number == nullptr) throw nb::python_error();
  return nb::steal(number);
}

void bind_methods(nb::handle type) {
  define(type, "item(self, /)", "The only element, as a Python number.",
         [](const Tensor& x) { return item(x); });
  define(type, "tobytes(self, /)", "The elements in row-major order.", to_bytes);
  define(type, "__bool__(self, /)", "", [](const Tensor& x) { return item(x).as<bool>(); });
  define(type, "__int__(self, /)", "", [](const Tensor& x) { return converted(x, PyNumber_Long); });
  define(type, "__float__(self, /)", "", [](const Tensor& x) { return item(x).as<double>(); });
  define(type, "__index__(self, /)", "", [](const Tensor& x) {
    if (x.rank() == 0 && is_integer(x.dtype())) return item(x);
    fail<DTypeError>("only an integer with no axes is an index, not {}", describe(x));
  });
  define(
      type, "__len__(self, /)", "",
      [](const Tensor& x) {
        if (x.rank() == 0) fail_in_python("ArgumentTypeError", "len: the array has no axes");
        return x.size(0);
      },
      Gil::kept);
  define(type, "fill(self, value, /)", "Writes `value`, broadcast and converted, in place.",
         [](Target target, const HeldOperand& value) {
           in_place(target, value.tensor, [&](Tensor& tensor) { assign(tensor, value); });
         });
  define(
      type,
      "backward(self, gradient=None, *, retain_graph=False, create_graph=False, loss_scale=1.0)",
      "Adds this array's gradient to the `grad` of each leaf that it depends on.",
      [](const Tensor& x, const OptionalTensor& gradient, bool retain_graph, bool create_graph,
         double loss_scale) {
        const BackwardOptions options{gradient.defined() ? Tensors{gradient} : Tensors{},
                                      create_graph, retain_graph, loss_scale};
        without_gil([&] { backward(x, options); });
      },
      Gil::kept);
  define(type, "detach(self, /)", "The same memory with no history.", stop_gradient, Gil::kept);
}

}  // namespace

void bind_array_values(nb::module_& module, nb::handle type) {
  define(module, "from_numbers(nested, dtype, device, /)",
         "An array of nested lists of Python's numbers, or None if they hold anything else.",
         from_numbers);
  define(module, "from_bytes(data, shape, dtype, device, /)", "The reverse of `Array.tobytes`.",
         [](const nb::bytes& data, const Shape& shape, DType dtype, Device device) {
           const auto bytes = std::as_bytes(std::span(data.c_str(), data.size()));
           return run_sized(elements_in(device),
                            [&] { return from_bytes(bytes, shape, dtype, device); });
         });
  define(module, "readable(x, dtype, /)", "The values on the CPU, at once even in a lazy scope.",
         [](const Tensor& x, DType dtype) { return readable(x, dtype); });
  define(module, "values_text(x, /)", "The values as nested lists.",
         [](const Tensor& x) { return to_string(x); });
  bind_methods(type);
}

}  // namespace treadle::python
