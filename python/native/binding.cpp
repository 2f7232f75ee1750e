// Functions with Python's signatures, for `define`.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <typeinfo>

#include "array_parts.h"
#include "treadle/error.h"

namespace treadle::python {
namespace {

// Kept for the life of the process.
struct Defined {
  Binding binding;
  std::string signature;
  std::string name;
  std::string documentation;
  bool all_positional = false;
  PyMethodDef method{};
  PyObject* binder = nullptr;  // made when a call first needs it
};

// A function finds its record in the state of a module of its own. With any other `self`, Python
// would show and pickle it as a method.
PyModuleDef holder_definition{PyModuleDef_HEAD_INIT, "treadle._native", nullptr, sizeof(Defined*)};

Defined*& defined_in(PyObject* holder) {
  return *static_cast<Defined**>(PyModule_GetState(holder));
}

nb::object call_helper(const char* name, const nb::tuple& arguments) {
  return call(nb::module_::import_("treadle._signatures").attr(name), arguments);
}

// A shape checks its own sizes and rank, with no op to name.
PyObject* invoke(const Defined& defined, PyObject* const* arguments) {
  try {
    return defined.binding.invoke(defined.binding, arguments);
  } catch (const ArgumentError& error) {
    if (typeid(error) != typeid(ArgumentError) || std::strchr(error.what(), ':') != nullptr) throw;
    throw ArgumentError(fmt::format("{}: {}", defined.name, error.what()));
  }
}

PyObject* call_defined(PyObject* holder, PyObject* const* arguments, Py_ssize_t count,
                       PyObject* keywords) noexcept {
  return guarded([&] {
    Defined& defined = *defined_in(holder);
    const Binding& binding = defined.binding;
    if (defined.all_positional && keywords == nullptr && count == binding.parameter_count) {
      return invoke(defined, arguments);
    }
    if (defined.binder == nullptr) {
      defined.binder = call_helper("binder", nb::make_tuple(binding.signature)).release().ptr();
    }
    const nb::object values = call(defined.binder, arguments, count, keywords);
    if (PyTuple_GET_SIZE(values.ptr()) != binding.parameter_count) {
      fail_in_python("Error", defined.signature + " doesn't match its C++ function");
    }
    return invoke(defined, PySequence_Fast_ITEMS(values.ptr()));
  });
}

nb::object checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

}  // namespace

void add_binding(nb::handle scope, const Binding& binding, const char* documentation) {
  const nb::object holder = checked(PyModule_Create(&holder_definition));
  Defined& defined = *(defined_in(holder.ptr()) = new Defined{binding, binding.signature});
  defined.binding.signature = defined.signature.c_str();
  defined.name = defined.signature.substr(0, defined.signature.find('('));
  defined.documentation = fmt::format("{}\n--\n\n{}", defined.signature, documentation);
  defined.all_positional = std::strchr(binding.signature, '*') == nullptr;
  defined.method = {defined.name.c_str(),
                    reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_defined)),
                    METH_FASTCALL | METH_KEYWORDS, defined.documentation.c_str()};

  const bool is_method = PyType_Check(scope.ptr());
  const nb::object module_name = scope.attr(is_method ? "__module__" : "__name__");
  nb::object function =
      checked(PyCFunction_NewEx(&defined.method, holder.ptr(), module_name.ptr()));
  if (is_method) function = checked(PyInstanceMethod_New(function.ptr()));
  nb::setattr(scope, defined.name.c_str(), function);
}

void refuse_argument(const Binding& binding, int position, const char* expected, nb::handle given) {
  const nb::object message =
      call_helper("refusal", nb::make_tuple(binding.signature, position, expected, given));
  PyErr_SetObject(nb::module_::import_("treadle._errors").attr("ArgumentTypeError").ptr(),
                  message.ptr());
  throw nb::python_error();
}

void fail_in_python(const char* error_class, const std::string& message) {
  PyErr_Format(nb::module_::import_("treadle._errors").attr(error_class).ptr(), "%s",
               message.c_str());
  throw nb::python_error();
}

int64_t elements_in(const Tensors& tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) count += elements_in(tensor);
  return count;
}

int64_t elements_in(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    count =
        std::min(count * std::clamp<int64_t>(size, 0, large_element_count), large_element_count);
  }
  return count;
}

}  // namespace treadle::python
