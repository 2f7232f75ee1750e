// The type `Array`, with its attributes and operators. It is written against CPython itself, since
// an operator on a few elements costs less than nanobind's dispatch and its table of instances.

#include <Python.h>
#include <structmember.h>

#include <algorithm>
#include <array>
#include <cstddef>

#include "array_parts.h"
#include "ops/checks.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/products.h"

namespace treadle::python {
namespace {

// The type is final and has no `__new__`, so `array_of` makes every instance.
struct ArrayObject {
  PyObject_HEAD PyObject* weak_references;
  alignas(Tensor) std::array<std::byte, sizeof(Tensor)> tensor;
  Tensor::History* former_leaf;  // owned; null until `requires_grad` is turned off for a leaf
};

PyTypeObject* array_type = nullptr;

Tensor& own_tensor(PyObject* array) {
  return *std::launder(
      reinterpret_cast<Tensor*>(reinterpret_cast<ArrayObject*>(array)->tensor.data()));
}

void destroy(PyObject* array) noexcept {
  if (reinterpret_cast<ArrayObject*>(array)->weak_references != nullptr) {
    PyObject_ClearWeakRefs(array);
  }
  own_tensor(array).~Tensor();
  delete reinterpret_cast<ArrayObject*>(array)->former_leaf;
  PyObject_Free(array);
  Py_DECREF(array_type);
}

PyObject* new_array(Tensor tensor) {
  return array_of(std::move(tensor)).release().ptr();
}

// Python would go on to compare a list or PyTorch's tensor by identity, and NumPy to compute
// without the gradient.
PyObject* unknown_operand(PyObject* operand) {
  if (PyList_Check(operand) || PyTuple_Check(operand) || nb::hasattr(operand, "__dlpack__")) {
    fail_in_python("ArgumentTypeError",
                   fmt::format("this {} can't be an Array's operand; convert it with asarray",
                               Py_TYPE(operand)->tp_name));
  }
  Py_RETURN_NOTIMPLEMENTED;
}

using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(Operand, Operand);
using Update = Tensor& (*)(Tensor&, Operand);

template <Unary function>
PyObject* unary(PyObject* array) noexcept {
  return guarded([&] {
    const Tensor x = own_tensor(array);
    return new_array(run_sized(elements_in(x), [&] { return function(x); }));
  });
}

PyObject* apply(Binary function, PyObject* first, PyObject* second) noexcept {
  return guarded([&] {
    HeldOperand left;
    HeldOperand right;
    if (!load(first, left)) return unknown_operand(first);
    if (!load(second, right)) return unknown_operand(second);
    const int64_t size = std::max(elements_in(left), elements_in(right));
    return new_array(run_sized(size, [&] { return function(left, right); }));
  });
}

template <Binary function>
PyObject* binary(PyObject* left, PyObject* right) noexcept {
  return apply(function, left, right);
}

PyObject* apply_in_place(Update function, PyObject* array, PyObject* other) noexcept {
  return guarded([&] {
    // In `x += x`, a second handle would count as a view that the write spoils.
    HeldOperand value;
    if (other != array && !load(other, value)) return unknown_operand(other);
    in_place({&own_tensor(array)}, value.tensor, [&](Tensor& target) {
      function(target, other == array ? Operand(target) : Operand(value));
    });
    return Py_NewRef(array);
  });
}

template <Update function>
PyObject* update(PyObject* array, PyObject* other) noexcept {
  return apply_in_place(function, array, other);
}

PyObject* power(PyObject* base, PyObject* exponent, PyObject* modulus) noexcept {
  if (modulus != Py_None) Py_RETURN_NOTIMPLEMENTED;
  return apply(pow, base, exponent);
}

Tensor multiply_matrices(Operand left, Operand right) {
  if (left.tensor() == nullptr || right.tensor() == nullptr) {
    fail<ArgumentError>("matmul: each operand needs an axis, but one is a number; use * to scale");
  }
  return matmul(*left.tensor(), *right.tensor());
}

PyObject* compare(PyObject* left, PyObject* right, int relation) noexcept {
  // In the order of Py_LT to Py_GE.
  constexpr std::array<Binary, 6> relations{less,      less_equal, equal,
                                            not_equal, greater,    greater_equal};
  return apply(relations[relation], left, right);
}

template <auto read>
PyObject* get(PyObject* array, void* /*closure*/) noexcept {
  return guarded([&] { return nb::cast(read(Tensor(own_tensor(array)))).release().ptr(); });
}

// A leaf that is frozen and thawed stays the one that optimizers and compiled functions hold.
void toggle_requires_grad(PyObject* array) {
  Tensor& own = own_tensor(array);
  Tensor::History*& former_leaf = reinterpret_cast<ArrayObject*>(array)->former_leaf;
  const Tensor old = own;  // dies last, since that may run Python code
  if (requires_grad(old)) {
    if (is_leaf(old) && former_leaf == nullptr) former_leaf = new Tensor::History(old.history());
    own.set_history({});
  } else if (former_leaf == nullptr) {
    own = parameter(old);
  } else {
    own.set_history(*former_leaf);
    set_grad(Tensor(own), {});
  }
}

int set_requires_grad(PyObject* array, PyObject* value, void* /*closure*/) noexcept {
  const auto set = [&] {
    if (value == nullptr || !PyBool_Check(value)) {
      fail_in_python("ArgumentTypeError", "requires_grad must be True or False");
    }
    if (requires_grad(own_tensor(array)) != (value == Py_True)) toggle_requires_grad(array);
    return 0;
  };
  return guarded(set, -1);
}

int set_gradient(PyObject* array, PyObject* value, void* /*closure*/) noexcept {
  const auto set = [&] {
    OptionalTensor gradient;
    if (value != nullptr && !load(value, gradient)) {
      fail_in_python("ArgumentTypeError",
                     fmt::format("grad must be an Array or None, not {}", Py_TYPE(value)->tp_name));
    }
    Tensor leaf = own_tensor(array);
    // An optimizer would go on applying the last gradient of a leaf that has been frozen.
    const Tensor::History* former_leaf = reinterpret_cast<ArrayObject*>(array)->former_leaf;
    if (!gradient.defined() && former_leaf != nullptr) leaf.set_history(*former_leaf);
    if (gradient.defined() || requires_grad(leaf)) set_grad(leaf, gradient);
    return 0;
  };
  return guarded(set, -1);
}

Shape shape_of(const Tensor& x) {
  return x.shape();
}
Shape strides_of(const Tensor& x) {
  return x.strides();
}
DType dtype_of(const Tensor& x) {
  return x.dtype();
}
int rank_of(const Tensor& x) {
  return x.rank();
}
int64_t count_in(const Tensor& x) {
  return x.element_count();
}
Device device_of(const Tensor& x) {
  return x.device();
}

Tensor transposed(const Tensor& x) {
  if (x.rank() != 2) {
    fail<ArgumentError>("T: shape {} is not a matrix's; use mT or permute_dims", x.shape());
  }
  return matrix_transpose(x);
}

auto attributes = std::to_array<PyGetSetDef>({
    {"shape", get<shape_of>, nullptr, "The size of each axis."},
    {"element_strides", get<strides_of>, nullptr, "How many elements apart each axis's are."},
    {"dtype", get<dtype_of>, nullptr, "The type of the elements."},
    {"ndim", get<rank_of>, nullptr, "The number of axes."},
    {"size", get<count_in>, nullptr, "The number of elements."},
    {"device", get<device_of>, nullptr, "Where the elements are."},
    {"T", get<transposed>, nullptr, "The transpose of a matrix, as a view."},
    {"mT", get<matrix_transpose>, nullptr, "A view with the last two axes swapped."},
    {"requires_grad", get<requires_grad>, set_requires_grad,
     "Whether ops on it are noted for gradients. Setting it makes a leaf, or cuts the history."},
    {"is_leaf", get<is_leaf>, nullptr, "Whether `backward` accumulates into its `grad`."},
    {"grad", get<grad_of>, set_gradient, "What `backward` has accumulated, or None."},
    {},
});

auto members = std::to_array<PyMemberDef>({
    {"__weaklistoffset__", T_PYSSIZET, offsetof(ArrayObject, weak_references), READONLY},
    {},
});

template <class Function>
PyType_Slot slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}

}  // namespace

Tensor* tensor_in(nb::handle object) noexcept {
  return Py_TYPE(object.ptr()) == array_type ? &own_tensor(object.ptr()) : nullptr;
}

nb::object array_of(Tensor tensor) {
  if (!tensor.defined()) return nb::none();
  ArrayObject* array = PyObject_New(ArrayObject, array_type);
  if (array == nullptr) throw nb::python_error();
  array->weak_references = nullptr;
  array->former_leaf = nullptr;
  new (array->tensor.data()) Tensor(std::move(tensor));
  return nb::steal(reinterpret_cast<PyObject*>(array));
}

nb::handle bind_array_type(nb::module_& module) {
  std::string documentation = "A strided view of memory. The functions of treadle.array make them.";
  auto slots = std::to_array<PyType_Slot>({
      {Py_tp_doc, documentation.data()},
      {Py_tp_getset, attributes.data()},
      {Py_tp_members, members.data()},
      slot(Py_tp_dealloc, destroy),
      slot(Py_tp_hash, PyBaseObject_Type.tp_hash),
      slot(Py_tp_richcompare, compare),
      slot(Py_bf_getbuffer, export_buffer),
      slot(Py_bf_releasebuffer, release_buffer),
      slot(Py_nb_negative, unary<negative>),
      slot(Py_nb_positive, unary<copy>),
      slot(Py_nb_absolute, unary<abs>),
      slot(Py_nb_invert, unary<bitwise_invert>),
      slot(Py_nb_add, binary<add>),
      slot(Py_nb_subtract, binary<subtract>),
      slot(Py_nb_multiply, binary<multiply>),
      slot(Py_nb_true_divide, binary<divide>),
      slot(Py_nb_floor_divide, binary<floor_divide>),
      slot(Py_nb_remainder, binary<remainder>),
      slot(Py_nb_power, power),
      slot(Py_nb_matrix_multiply, binary<multiply_matrices>),
      slot(Py_nb_and, binary<bitwise_and>),
      slot(Py_nb_or, binary<bitwise_or>),
      slot(Py_nb_xor, binary<bitwise_xor>),
      slot(Py_nb_lshift, binary<bitwise_left_shift>),
      slot(Py_nb_rshift, binary<bitwise_right_shift>),
      slot(Py_nb_inplace_add, update<(&operator+=)>),
      slot(Py_nb_inplace_subtract, update<(&operator-=)>),
      slot(Py_nb_inplace_multiply, update<(&operator*=)>),
      slot(Py_nb_inplace_true_divide, update<(&operator/=)>),
      {},
  });
  PyType_Spec specification{"treadle.array.Array", sizeof(ArrayObject), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  const nb::handle type = PyType_FromSpec(&specification);
  if (!type.is_valid()) throw nb::python_error();
  array_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  module.attr("Array") = type;
  return type;
}

}  // namespace treadle::python
