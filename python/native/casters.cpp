// Between Python's objects and the values that functions of arrays take.

#include <algorithm>
#include <array>

#include "array_parts.h"
#include "treadle/device.h"

namespace treadle::python {
namespace {

// All kept for the life of the process.
std::array<PyObject*, static_cast<size_t>(DType::float64) + 1> dtype_objects;
PyObject* find_dtype = nullptr;
PyTypeObject* numpy_array_type = nullptr;
PyTypeObject* numpy_scalar_type = nullptr;

// A conversion that throws has failed.
template <class Conversion>
bool attempt(const Conversion& conversion) noexcept {
  try {
    return conversion();
  } catch (const std::exception&) {
    return false;
  }
}

bool failed() {
  PyErr_Clear();
  return false;
}

// Beyond 64 bits, an integer counts as a float.
bool load_integer(PyObject* integer, Scalar& scalar) {
  int overflow = 0;
  scalar = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (overflow == 0) return true;
  scalar = PyLong_AsUnsignedLongLong(integer);
  if (PyErr_Occurred() == nullptr) return true;
  PyErr_Clear();
  scalar = PyLong_AsDouble(integer);
  return PyErr_Occurred() == nullptr || failed();
}

bool load_python_number(PyObject* source, Scalar& scalar) {
  if (PyFloat_Check(source)) {
    scalar = PyFloat_AS_DOUBLE(source);
  } else if (PyBool_Check(source)) {
    scalar = source == Py_True;
  } else {
    return PyLong_Check(source) && load_integer(source, scalar);
  }
  return true;
}

bool append_size(PyObject* source, Shape& shape) {
  if (PyBool_Check(source) || PyIndex_Check(source) == 0) return false;
  const int64_t size = PyLong_AsLongLong(source);
  if (size == -1 && PyErr_Occurred() != nullptr) return failed();
  shape.push_back(size);
  return true;
}

bool match_dtype(PyObject* source, DType& dtype) {
  const auto* found = std::ranges::find(dtype_objects, source);
  if (found == dtype_objects.end()) return false;
  dtype = static_cast<DType>(found - dtype_objects.begin());
  return true;
}

}  // namespace

void prepare_casters() {
  const auto keep = [](nb::handle scope, const char* name) {
    return nb::getattr(scope, name).release().ptr();
  };
  const nb::object dtypes = nb::module_::import_("treadle._dtypes");
  find_dtype = keep(dtypes, "find");
  for (size_t index = 0; index < dtype_objects.size(); ++index) {
    const std::string name(name_of(static_cast<DType>(index)));
    dtype_objects[index] = keep(dtypes.attr("DType"), name.c_str());
  }
  const nb::object numpy = nb::module_::import_("numpy");
  numpy_array_type = reinterpret_cast<PyTypeObject*>(keep(numpy, "ndarray"));
  numpy_scalar_type = reinterpret_cast<PyTypeObject*>(keep(numpy, "generic"));
}

bool load(nb::handle source, Tensor& tensor) noexcept {
  if (const Tensor* own = tensor_in(source)) {
    tensor = *own;
    return true;
  }
  return PyObject_TypeCheck(source.ptr(), numpy_array_type) && attempt([&] {
           tensor = import_buffer(source, std::nullopt);
           return true;
         });
}

bool load(nb::handle source, OptionalTensor& tensor) noexcept {
  tensor = {};
  return source.is_none() || load(source, static_cast<Tensor&>(tensor));
}

bool load(nb::handle source, Target& target) noexcept {
  target.tensor = tensor_in(source);
  return target.tensor != nullptr;
}

bool load(nb::handle source, Scalar& scalar) noexcept {
  if (load_python_number(source.ptr(), scalar)) return true;
  return PyObject_TypeCheck(source.ptr(), numpy_scalar_type) && attempt([&] {
           return load_python_number(call(source.attr("item"), nb::tuple()).ptr(), scalar);
         });
}

bool load(nb::handle source, HeldOperand& operand) noexcept {
  if (tensor_in(source) != nullptr || !load(source, operand.scalar)) {
    return load(source, operand.tensor);
  }
  if (operand.tensor.defined()) operand.tensor = {};
  return true;
}

bool load(nb::handle source, Shape& shape) noexcept {
  shape = {};
  PyObject* object = source.ptr();
  if (append_size(object, shape)) return true;
  if (PyUnicode_Check(object) || PyBytes_Check(object) || PySequence_Check(object) == 0) {
    return false;
  }
  const Py_ssize_t rank = PySequence_Size(object);
  if (rank < 0 || rank > Shape::max_rank) return failed();
  for (Py_ssize_t axis = 0; axis < rank; ++axis) {
    const nb::object size = nb::steal(PySequence_GetItem(object, axis));
    if (!size.is_valid() || !append_size(size.ptr(), shape)) return failed();
  }
  return true;
}

bool load(nb::handle source, Axes& axes) noexcept {
  Shape list;
  if (!source.is_none() && !load(source, list)) return false;
  axes = source.is_none() ? Axes() : Axes(list);
  return true;
}

bool load(nb::handle source, DType& dtype) noexcept {
  return match_dtype(source.ptr(), dtype) || attempt([&] {
           return match_dtype(call(find_dtype, nb::make_tuple(source)).ptr(), dtype);
         });
}

bool load(nb::handle source, Device& device) noexcept {
  if (!PyUnicode_Check(source.ptr())) return false;
  Py_ssize_t length = 0;
  const char* name = PyUnicode_AsUTF8AndSize(source.ptr(), &length);
  if (name == nullptr) return failed();
  return attempt([&] {
    device = device_named({name, static_cast<size_t>(length)});
    return true;
  });
}

nb::object object_of(const Scalar& scalar) {
  return std::visit([](auto value) { return nb::cast(value); }, scalar.value());
}

nb::object object_of(const Shape& shape) {
  nb::object sizes = nb::steal(PyTuple_New(shape.rank()));
  if (!sizes.is_valid()) throw nb::python_error();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    PyTuple_SET_ITEM(sizes.ptr(), axis, nb::cast(shape[axis]).release().ptr());
  }
  return sizes;
}

nb::object object_of(DType dtype) {
  return nb::borrow(dtype_objects[static_cast<size_t>(dtype)]);
}

nb::object object_of(Device device) {
  return nb::str(to_string(device).c_str());
}

}  // namespace treadle::python
