// What goes between an array's brackets.

#include <algorithm>

#include "array_parts.h"
#include "core/errors.h"
#include "treadle/indexing.h"

namespace treadle::python {
namespace {

[[noreturn]] void refuse_index(nb::handle entry) {
  fail<IndexError>(
      "index: an entry is an integer, a slice of integers, None, ..., or an array or list of "
      "integers or bools, and not {}",
      Py_TYPE(entry.ptr())->tp_name);
}

// One beyond 64 bits saturates.
int64_t position_of(PyObject* entry) {
  if (PyIndex_Check(entry) == 0) refuse_index(entry);
  const Py_ssize_t position = PyNumber_AsSsize_t(entry, nullptr);
  if (position != -1 || PyErr_Occurred() == nullptr) return position;
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
  PyErr_Clear();
  refuse_index(entry);
}

Slice slice_of(const PySliceObject& given) {
  Slice slice;
  if (given.start != Py_None) slice.start = position_of(given.start);
  if (given.stop != Py_None) slice.stop = position_of(given.stop);
  if (given.step != Py_None) slice.step = std::max(position_of(given.step), -PY_SSIZE_T_MAX);
  return slice;
}

Index index_of(PyObject* entry) {
  if (PyLong_CheckExact(entry)) return position_of(entry);
  if (PySlice_Check(entry)) return slice_of(*reinterpret_cast<PySliceObject*>(entry));
  if (entry == Py_None) return newaxis;
  if (entry == Py_Ellipsis) return ellipsis;
  if (Tensor tensor; load(entry, tensor)) return tensor;
  // PyTorch's `__index__` would take a vector or a mask of one element for a position.
  if (!PyBool_Check(entry) && PyIndex_Check(entry) != 0 && !nb::hasattr(entry, "__dlpack__")) {
    return position_of(entry);
  }
  const nb::object array = call(nb::module_::import_("treadle.array._creation").attr("index_array"),
                                nb::make_tuple(nb::handle(entry)));
  if (tensor_in(array) == nullptr) refuse_index(entry);
  return *tensor_in(array);
}

Indices indices_of(nb::handle key) {
  Indices indices;
  if (!PyTuple_Check(key.ptr())) {
    indices.push_back(index_of(key.ptr()));
    return indices;
  }
  indices.reserve(PyTuple_GET_SIZE(key.ptr()));
  for (const nb::handle entry : nb::borrow<nb::tuple>(key))
    indices.push_back(index_of(entry.ptr()));
  return indices;
}

Tensor get_item(const Tensor& x, nb::handle key) {
  const Indices indices = indices_of(key);
  const auto is_array = [](const Index& entry) { return std::holds_alternative<Tensor>(entry); };
  const bool gathers = std::ranges::any_of(indices, is_array);
  return run_sized(gathers ? elements_in(x) : 0, [&] { return index(x, indices); });
}

void set_item(Target target, nb::handle key, nb::handle given) {
  const Indices indices = indices_of(key);
  HeldOperand value;
  const bool loaded = load(given, value);
  // NumPy's values go to the target's device, as a list's do.
  if (!loaded || (value.tensor.defined() && tensor_in(given) == nullptr &&
                  !target.tensor->device().is_cpu())) {
    const nb::object convert = nb::module_::import_("treadle.array._creation").attr("value_array");
    load(call(convert, nb::make_tuple(given, target.tensor->dtype(), target.tensor->device())),
         value);
  }
  in_place(target, value.tensor, [&](Tensor& tensor) { assign_at(tensor, indices, value); });
}

IndexMode mode_of(const std::string& name, std::string_view op) {
  if (name == "raise") return IndexMode::raise;
  if (name == "wrap") return IndexMode::wrap;
  if (name == "clip") return IndexMode::clip;
  fail<ArgumentError>(R"({}: mode is "raise", "wrap" or "clip", not "{}")", op, name);
}

}  // namespace

void bind_indexing(nb::module_& module, nb::handle type) {
  define(type, "__getitem__(self, key, /)", "", get_item);
  define(type, "__setitem__(self, key, value, /)", "", set_item);
  define(module, "add_at(x, key, values, /)",
         "A copy of x with `values` added at x[key], once for each time an element is named.",
         [](const Tensor& x, nb::handle key, Operand values) {
           const Indices indices = indices_of(key);
           return run_sized(elements_in(x), [&] { return add_at(x, indices, values); });
         });
  define(module, "take(x, indices, /, *, axis=None, mode='raise')",
         "Elements along an axis. Outside it, indices 'raise' an error, 'wrap' or 'clip'.",
         [](const Tensor& x, const Tensor& indices, std::optional<int> axis,
            const std::string& mode) { return take(x, indices, axis, mode_of(mode, "take")); });
  define(module, "take_along_axis(x, indices, /, *, axis=-1, mode='raise')",
         "Elements along an axis, with their own indices for each place on the others.",
         [](const Tensor& x, const Tensor& indices, int axis, const std::string& mode) {
           return take_along_axis(x, indices, axis, mode_of(mode, "take_along_axis"));
         });
  define(module, "put_along_axis(x, indices, values, /, *, axis=-1)",
         "Writes in place where `take_along_axis` reads.",
         [](Target target, const Tensor& indices, const HeldOperand& values, int axis) {
           in_place(target, values.tensor,
                    [&](Tensor& tensor) { put_along_axis(tensor, indices, values, axis); });
         });
}

}  // namespace treadle::python
