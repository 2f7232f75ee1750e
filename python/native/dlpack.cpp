// Sharing memory through DLPack's capsules.

#include <nanobind/ndarray.h>

#include "array_parts.h"
#include "ops/door.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"

namespace treadle::python {
namespace {

namespace dlpack = nb::dlpack;

// DLPack's DLManagedTensor and DLManagedTensorVersioned, which nanobind keeps to itself.
struct Legacy {
  static constexpr const char* name = "dltensor";
  static constexpr const char* used_name = "used_dltensor";

  dlpack::dltensor tensor;
  void* context = nullptr;
  void (*deleter)(Legacy*) = nullptr;
};

struct Versioned {
  static constexpr const char* name = "dltensor_versioned";
  static constexpr const char* used_name = "used_dltensor_versioned";
  static constexpr uint64_t read_only = 1;
  static constexpr uint64_t copied = 2;

  uint32_t major = 1;
  uint32_t minor = 0;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  uint64_t flags = 0;
  dlpack::dltensor tensor;
};

dlpack::dtype code_of(DType dtype) {
  using enum dlpack::dtype_code;
  const auto code = dtype == DType::boolean    ? Bool
                    : dtype == DType::bfloat16 ? Bfloat
                    : is_floating(dtype)       ? Float
                    : is_unsigned(dtype)       ? UInt
                                               : Int;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_with(dlpack::dtype code) {
  for (int index = 0; index <= static_cast<int>(DType::float64); ++index) {
    if (code_of(static_cast<DType>(index)) == code) return static_cast<DType>(index);
  }
  fail<DTypeError>("from_dlpack: no dtype has DLPack's code {}, with {} bits and {} lanes",
                   code.code, code.bits, code.lanes);
}

// A consumer renames the capsule, and then calls the deleter itself.
template <class Managed>
void delete_unless_consumed(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Managed::name) == 0) return;
  const nb::error_scope pending;
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::name));
  if (managed->deleter != nullptr) managed->deleter(managed);
}

template <class Managed>
nb::object capsule_of(Managed* managed) {
  PyObject* capsule = PyCapsule_New(managed, Managed::name, delete_unless_consumed<Managed>);
  if (capsule == nullptr) throw nb::python_error();
  return nb::steal(capsule);
}

template <class Managed>
nb::object export_as(Managed header, const Tensor& lent) {
  struct Exported {
    Managed managed;
    Tensor tensor;
  };
  auto exported = std::make_unique<Exported>(Exported{header, lent});
  const Tensor& tensor = exported->tensor;
  Managed& managed = exported->managed;
  managed.tensor = {.data = tensor.data(),
                    .device = {nb::device::cpu::value, 0},
                    .ndim = tensor.rank(),
                    .dtype = code_of(tensor.dtype()),
                    .shape = const_cast<int64_t*>(tensor.shape().begin()),
                    .strides = const_cast<int64_t*>(tensor.strides().begin())};
  managed.deleter = [](Managed* self) { delete static_cast<Exported*>(self->context); };
  nb::object capsule = capsule_of(&managed);
  managed.context = exported.release();
  return capsule;
}

// PyTorch ends the process at a negative stride, so such a view is never lent.
nb::object to_capsule(const Tensor& x, bool versioned, std::optional<bool> copy) {
  require_values(x, "__dlpack__");
  bool reversed = false;
  for (int axis = 0; axis < x.rank(); ++axis) reversed |= x.stride(axis) < 0;
  if (reversed && copy == false) {
    fail_in_python("ExchangeError", "__dlpack__: a view with a negative stride must be copied");
  }
  const bool copied = copy.value_or(reversed || (!versioned && lend(x, "__dlpack__").read_only));
  const Loan loan = lend(copied ? treadle::copy(stop_gradient(x)) : x, "__dlpack__");
  if (versioned) {
    const uint64_t flags =
        (loan.read_only ? Versioned::read_only : 0) | (copied ? Versioned::copied : 0);
    return export_as(Versioned{.flags = flags}, loan.tensor);
  }
  if (loan.read_only) {
    fail_in_python("ExchangeError",
                   "__dlpack__: copy is False, but a read-only array needs max_version=(1, 0)");
  }
  return export_as(Legacy{}, loan.tensor);
}

template <class Managed>
Tensor consume(nb::handle capsule, Managed* managed, bool writable, std::optional<bool> copy) {
  const dlpack::dltensor& given = managed->tensor;
  if (given.device.device_type != nb::device::cpu::value) {
    fail_in_python("ExchangeError",
                   fmt::format("from_dlpack: DLPack's device type {} is not the CPU",
                               given.device.device_type));
  }
  if (given.ndim < 0 || given.ndim > Shape::max_rank) {
    fail<ArgumentError>("from_dlpack: an array has at most {} axes, not {}", Shape::max_rank,
                        given.ndim);
  }
  const DType dtype = dtype_with(given.dtype);
  const Shape shape(std::span<const int64_t>(given.shape, given.ndim));
  const bool empty = bytes_of(shape, dtype) == 0;
  const Shape strides = given.strides == nullptr
                            ? dense_strides(shape)
                            : Shape(std::span<const int64_t>(given.strides, given.ndim));
  std::byte* first = static_cast<std::byte*>(given.data) + given.byte_offset;

  const nb::object owner = capsule_of(managed);
  PyCapsule_SetName(capsule.ptr(), Managed::used_name);
  if (empty || reinterpret_cast<uintptr_t>(first) % size_of(dtype) == 0) {
    return adopt(Tensor::wrap(first, shape, strides, dtype, keep_alive(owner), writable), copy);
  }
  if (copy == false) {
    fail_in_python("ExchangeError", "from_dlpack: copy is False, but the memory is not aligned");
  }
  return copy_elements(first, shape, strides, dtype);
}

Tensor from_capsule(nb::handle capsule, std::optional<bool> copy) {
  if (PyCapsule_IsValid(capsule.ptr(), Legacy::name) != 0) {
    return consume(capsule, static_cast<Legacy*>(PyCapsule_GetPointer(capsule.ptr(), Legacy::name)),
                   true, copy);
  }
  if (PyCapsule_IsValid(capsule.ptr(), Versioned::name) == 0) {
    fail_in_python("ExchangeError", "from_dlpack: this is no DLPack capsule, or it has been used");
  }
  auto* managed = static_cast<Versioned*>(PyCapsule_GetPointer(capsule.ptr(), Versioned::name));
  if (managed->major != 1) {
    fail_in_python("ExchangeError",
                   fmt::format("from_dlpack: DLPack {} is not supported", managed->major));
  }
  return consume(capsule, managed, (managed->flags & Versioned::read_only) == 0, copy);
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  define(module, "to_capsule(x, versioned, copy, /)", "For `Array.__dlpack__`.", to_capsule);
  define(module, "from_capsule(capsule, copy, /)", "For `from_dlpack`.", from_capsule);
}

}  // namespace treadle::python
