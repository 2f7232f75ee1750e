#pragma once

// What the files behind `treadle._native.arrays` share.

#include <optional>
#include <string>
#include <string_view>

#include "arrays.h"

namespace treadle::python {

// Looks up the Python objects that the casters compare with.
void prepare_casters();

// The functions that fill the module. `type` is Array.
nb::handle bind_array_type(nb::module_& module);
void bind_array_values(nb::module_& module, nb::handle type);
void bind_buffers(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_indexing(nb::module_& module, nb::handle type);
void bind_array_routines(nb::module_& module, nb::handle type);

using MaybeDevice = std::optional<Device>;

// A tensor over the memory of an object with the buffer protocol. `copy` is the standard's.
Tensor import_buffer(nb::handle source, std::optional<bool> copy);
// What `copy` makes of a tensor over another library's memory.
Tensor adopt(const Tensor& foreign, std::optional<bool> copy);
// A contiguous copy of memory that need not be aligned. It is made at once, even while recording.
Tensor copy_elements(std::byte* first, const Shape& shape, const Shape& strides, DType dtype);

// The buffer protocol's slots.
int export_buffer(PyObject* array, Py_buffer* view, int flags) noexcept;
void release_buffer(PyObject* array, Py_buffer* view) noexcept;

// Memory on loan to another library.
struct Loan {
  Tensor tensor;
  bool read_only = false;
};
Loan lend(const Tensor& tensor, std::string_view borrower);

// Raises a class of treadle._errors that C++ doesn't have.
[[noreturn]] void fail_in_python(const char* error_class, const std::string& message);

// For a slot: the result of `work`, or else `failure` with the Python error set.
template <class Work, class Result = std::invoke_result_t<Work>>
Result guarded(const Work& work, Result failure = nullptr) noexcept {
  try {
    return work();
  } catch (...) {
    raise_current_exception();
    return failure;
  }
}

}  // namespace treadle::python
