#pragma once

// What a file that binds functions of arrays includes.
//
// Each such file fills one submodule of `treadle._native`, whose stub is treadle/_native/NAME.pyi,
// and has a line in module.cpp:
//
//   void bind_sorting(nb::module_ module) {
//     define(module, "sort(x, /, *, axis=-1)", "Sorts along an axis.",
//            [](const Tensor& x, int axis) { return sort(x, {.axis = axis}); });
//   }

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "interpreter.h"
#include "treadle/scalar.h"
#include "treadle/tensor.h"
#include "treadle/views.h"

namespace treadle::python {

// The Tensor inside a `treadle.array.Array`, or null for any other object. It is never undefined.
// Touch it only with the GIL, since another thread may rebind it.
Tensor* tensor_in(nb::handle object) noexcept;
// A new Array, or None for an undefined tensor.
nb::object array_of(Tensor tensor);

// A parameter that takes an array, or None for an undefined tensor.
struct OptionalTensor : Tensor {};

// A parameter for an Array that is written in place. Pass it to `in_place`.
struct Target {
  Tensor* tensor = nullptr;
};

// Owns what an Operand refers to.
struct HeldOperand {
  Tensor tensor;
  Scalar scalar = false;

  operator Operand() const { return tensor.defined() ? Operand(tensor) : Operand(scalar); }
};

// Each returns false, with no Python error set, for an object of another kind. They are the casters
// of these types too, so a parameter of type Tensor is a copy of the Array's handle.
bool load(nb::handle source, Tensor& tensor) noexcept;  // an Array or a NumPy array
bool load(nb::handle source, OptionalTensor& tensor) noexcept;
bool load(nb::handle source, Target& target) noexcept;
bool load(nb::handle source, Scalar& scalar) noexcept;  // a number of Python's or NumPy's
bool load(nb::handle source, HeldOperand& operand) noexcept;
bool load(nb::handle source, Shape& shape) noexcept;    // an integer, or a sequence of them
bool load(nb::handle source, Axes& axes) noexcept;      // the same, or None for all
bool load(nb::handle source, DType& dtype) noexcept;    // ours, NumPy's or a name
bool load(nb::handle source, Device& device) noexcept;  // a name, such as "cuda:1"

nb::object object_of(const Scalar& scalar);
nb::object object_of(const Shape& shape);  // a tuple
nb::object object_of(DType dtype);
nb::object object_of(Device device);
inline nb::object object_of(Tensor tensor) {
  return array_of(std::move(tensor));
}

// Below this many elements, an op takes less time than getting the GIL back from a busy thread.
inline constexpr int64_t large_element_count = int64_t{1} << 16;

// How large an argument counts as. Any work for a GPU is large, since it may have to wait.
inline int64_t elements_in(Device device) {
  return device.is_cpu() ? 0 : large_element_count;
}
inline int64_t elements_in(const std::optional<Device>& device) {
  return elements_in(device.value_or(Device()));
}
inline int64_t elements_in(const Tensor& tensor) {
  return tensor.device().is_cpu() ? std::min(tensor.element_count(), large_element_count)
                                  : large_element_count;
}
inline int64_t elements_in(const HeldOperand& operand) {
  return elements_in(operand.tensor);
}
int64_t elements_in(const Tensors& tensors);
int64_t elements_in(const Shape& shape);

// Does `work`, without the GIL if it is large. It must use only its own copies of Arrays' handles.
template <class Work>
std::invoke_result_t<Work> run_sized(int64_t element_count, const Work& work) {
  if (element_count < large_element_count) return work();
  return without_gil(work);
}

// Calls `write(tensor)`. A write that involves gradients rebinds the Array's own handle, and
// refuses if there is another, so it keeps the GIL. `value` is what will be written, or undefined.
template <class Write>
void in_place(Target target, const Tensor& value, const Write& write) {
  if (target.tensor->history().node || value.history().node) return write(*target.tensor);
  Tensor handle = *target.tensor;
  run_sized(elements_in(handle), [&] { write(handle); });
}

enum class Gil : uint8_t {
  // Released if the arrays, shapes or devices among the arguments are large, and the function takes
  // and returns only values: no Python object, no Target and no instance of a bound class.
  by_size,
  kept,  // for views, whose cost doesn't grow with their size
};

// Adds a function to a module, or a method to a class. Unlike nanobind's `def`, it has a real
// signature, and a wrong argument is an ArgumentTypeError that names the function and the value.
//
// `signature` is Python's, with literals as defaults; `*rest` arrives as one sequence. `function`
// captures nothing, and takes whatever has a caster: the types above, Operand, optionals, vectors,
// numbers and strings.
template <class Function>
void define(nb::handle scope, const char* signature, const char* documentation, Function function,
            Gil gil = Gil::by_size);

}  // namespace treadle::python

#include "binding.h"
