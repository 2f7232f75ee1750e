// Sharing memory through the buffer protocol, which is how NumPy and Treadle see each other's.

#include <algorithm>
#include <array>
#include <bit>

#include "array_parts.h"
#include "core/storage.h"
#include "ops/door.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"

namespace treadle::python {
namespace {

// The codes of Python's `struct`, in the order of DType. bfloat16 has none.
constexpr std::array<const char*, 13> format_codes{"?",
                                                   "b",
                                                   "h",
                                                   "i",
                                                   sizeof(long) == 8 ? "l" : "q",
                                                   "B",
                                                   "H",
                                                   "I",
                                                   sizeof(long) == 8 ? "L" : "Q",
                                                   "e",
                                                   nullptr,
                                                   "f",
                                                   "d"};

struct Format {
  DType dtype;
  bool swapped;
};

Format format_of(const Py_buffer& view) {
  std::string_view code = view.format;
  const std::string_view foreign_orders = std::endian::native == std::endian::little ? ">!" : "<";
  const bool swapped = code.find_first_of(foreign_orders) == 0 && view.itemsize > 1;
  if (code.find_first_of("@=<>!") == 0) code.remove_prefix(1);
  const auto is_among = [&](std::string_view codes) {
    return code.size() == 1 && codes.find(code[0]) != std::string_view::npos;
  };
  for (size_t index = 0; index < format_codes.size(); ++index) {
    const auto dtype = static_cast<DType>(index);
    if (format_codes[index] == nullptr || size_of(dtype) != view.itemsize) continue;
    // The width of an integer's code depends on the platform and the prefix.
    const char* integers = is_unsigned(dtype) ? "BHILQN" : "bhilqn";
    if (is_among(is_integer(dtype) ? integers : format_codes[index])) return {dtype, swapped};
  }
  fail<DTypeError>(R"(asarray: no dtype has the format "{}")", view.format);
}

Tensor copy_buffer(const Py_buffer& view, const Shape& shape, Format format) {
  const Tensor values = Tensor::empty(shape, format.dtype);
  const int64_t bytes = bytes_of(shape, format.dtype);
  if (bytes > 0 && PyBuffer_ToContiguous(values.data(), &view, bytes, 'C') != 0) {
    throw nb::python_error();
  }
  for (int64_t start = 0; format.swapped && start < bytes; start += view.itemsize) {
    std::reverse(values.data() + start, values.data() + start + view.itemsize);
  }
  return constant(values);
}

// The lists that a Py_buffer points to.
class Layout {
 public:
  Layout(const Shape& shape, const Shape& strides, DType dtype)
      : rank_(shape.rank()), size_(size_of(dtype)), bytes_(bytes_of(shape, dtype)) {
    for (int axis = 0; axis < rank_; ++axis) {
      shape_[axis] = shape[axis];
      strides_[axis] = (shape[axis] > 1 && bytes_ > 0 ? strides[axis] : 1) * size_;
    }
  }

  Py_buffer view_from(std::byte* first) {
    return {.buf = first,
            .len = bytes_,
            .itemsize = size_,
            .ndim = rank_,
            .shape = shape_.data(),
            .strides = strides_.data()};
  }

 private:
  int rank_;
  Py_ssize_t size_;
  Py_ssize_t bytes_;
  std::array<Py_ssize_t, Shape::max_rank> shape_{};
  std::array<Py_ssize_t, Shape::max_rank> strides_{};
};

struct Exported {
  Tensor tensor;
  Layout layout;
};

// 'C', 'F' or 'A', or 0 if the consumer takes any strides.
char wanted_order(int flags) {
  const auto wants = [&](int request) { return (flags & request) == request; };
  if (!wants(PyBUF_STRIDES) || wants(PyBUF_C_CONTIGUOUS)) return 'C';
  return wants(PyBUF_F_CONTIGUOUS) ? 'F' : wants(PyBUF_ANY_CONTIGUOUS) ? 'A' : '\0';
}

void fill_buffer(PyObject* array, Py_buffer& view, int flags) {
  if (const Device device = tensor_in(array)->device(); !device.is_cpu()) {
    fail_in_python("ExchangeError",
                   fmt::format(R"(buffer: the array is on {}; copy it with to_device("cpu"))",
                               to_string(device)));
  }
  const auto [tensor, read_only] = lend(*tensor_in(array), "buffer");
  const char* code = format_codes[static_cast<size_t>(tensor.dtype())];
  if (code == nullptr)
    fail_in_python("ExchangeError", "buffer: bfloat16 has no format; use DLPack");
  if ((flags & PyBUF_WRITABLE) != 0 && read_only) {
    fail_in_python("ExchangeError", "buffer: the array can't be written to");
  }
  auto exported = std::make_unique<Exported>(
      Exported{tensor, Layout(tensor.shape(), tensor.strides(), tensor.dtype())});
  view = exported->layout.view_from(tensor.data());
  view.readonly = read_only ? 1 : 0;
  if ((flags & PyBUF_FORMAT) != 0) view.format = const_cast<char*>(code);
  if (const char order = wanted_order(flags); order && PyBuffer_IsContiguous(&view, order) == 0) {
    fail_in_python("ExchangeError", fmt::format("buffer: strides {} are not contiguous in order {}",
                                                tensor.strides(), order));
  }
  if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES) view.strides = nullptr;
  if ((flags & PyBUF_ND) == 0) {
    view.ndim = 1;
    view.shape = nullptr;
  }
  view.internal = exported.release();
  view.obj = Py_NewRef(array);
}

}  // namespace

// A write by the borrower is unseen, so it would spoil a gradient silently.
Loan lend(const Tensor& tensor, std::string_view borrower) {
  require_values(tensor, borrower);
  tensor.storage()->expose();
  return {stop_gradient(tensor),
          !tensor.storage()->writable() || requires_grad(tensor) || may_overlap_itself(tensor)};
}

// A recording keeps the values as they are now, since its ops run later, and maybe often.
Tensor adopt(const Tensor& foreign, std::optional<bool> copy) {
  if (!copy.value_or(is_recording())) return foreign;
  if (is_recording()) {
    return copy_elements(foreign.data(), foreign.shape(), foreign.strides(), foreign.dtype());
  }
  return run_sized(foreign.element_count(), [&] { return treadle::copy(foreign); });
}

Tensor copy_elements(std::byte* first, const Shape& shape, const Shape& strides, DType dtype) {
  Layout layout(shape, strides, dtype);
  return copy_buffer(layout.view_from(first), shape, {dtype, false});
}

Tensor import_buffer(nb::handle source, std::optional<bool> copy) {
  const nb::object holder = nb::steal(PyMemoryView_FromObject(source.ptr()));
  if (!holder.is_valid()) throw nb::python_error();
  const Py_buffer& view = *PyMemoryView_GET_BUFFER(holder.ptr());
  if (view.ndim > Shape::max_rank) {
    fail<ArgumentError>("asarray: an array has at most {} axes, not {}", Shape::max_rank,
                        view.ndim);
  }
  const Format format = format_of(view);
  Shape shape;
  Shape strides;
  bool aligned = reinterpret_cast<uintptr_t>(view.buf) % view.itemsize == 0;
  for (int axis = 0; axis < view.ndim; ++axis) {
    shape.push_back(view.shape[axis]);
    strides.push_back(view.strides[axis] / view.itemsize);
    aligned &= view.shape[axis] <= 1 || view.strides[axis] % view.itemsize == 0;
  }
  if (view.len == 0 || (aligned && !format.swapped && view.suboffsets == nullptr)) {
    return adopt(Tensor::wrap(view.buf, shape, strides, format.dtype, keep_alive(holder),
                              view.readonly == 0),
                 copy);
  }
  if (copy == false) {
    fail<ArgumentError>("asarray: copy is False, but the memory is {}",
                        format.swapped ? "in another byte order" : "not aligned");
  }
  return copy_buffer(view, shape, format);
}

int export_buffer(PyObject* array, Py_buffer* view, int flags) noexcept {
  view->obj = nullptr;
  return guarded([&] { return fill_buffer(array, *view, flags), 0; }, -1);
}

void release_buffer(PyObject* /*array*/, Py_buffer* view) noexcept {
  delete static_cast<Exported*>(view->internal);
}

void bind_buffers(nb::module_& module) {
  define(module, "import_buffer(source, copy, /)", "An array over a buffer's memory.",
         import_buffer);
}

}  // namespace treadle::python
