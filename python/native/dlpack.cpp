// Sharing memory through DLPack's capsules.

#include <nanobind/ndarray.h>

#include "array_parts.h"
#include "core/gpu/queue.h"
#include "core/storage.h"
#include "core/transfer.h"
#include "ops/door.h"
#include "treadle/autograd.h"
#include "treadle/device.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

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

dlpack::device code_of(Device device) {
  const int32_t type = device.is_cpu()                     ? nb::device::cpu::value
                       : device.kind == Device::Kind::cuda ? nb::device::cuda::value
                                                           : nb::device::rocm::value;
  return {type, device.index};
}

// Throws unless the device can be used.
Device device_with(dlpack::device code) {
  if (code.device_type == nb::device::cpu::value) return {};
  for (const Device::Kind kind : {Device::Kind::cuda, Device::Kind::hip}) {
    const Device device{kind, code.device_id};
    if (code_of(device).device_type != code.device_type) continue;
    without_gil([&] { gpu::facts_of(device); });
    return device;
  }
  fail_in_python("ExchangeError",
                 fmt::format("from_dlpack: DLPack's device type {} is not the CPU, CUDA or ROCm",
                             code.device_type));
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
                    .device = code_of(tensor.device()),
                    .ndim = tensor.rank(),
                    .dtype = code_of(tensor.dtype()),
                    .shape = const_cast<int64_t*>(tensor.shape().begin()),
                    .strides = const_cast<int64_t*>(tensor.strides().begin())};
  managed.deleter = [](Managed* self) { delete static_cast<Exported*>(self->context); };
  nb::object capsule = capsule_of(&managed);
  managed.context = exported.release();
  return capsule;
}

// PyTorch ends the process at a negative stride, so such a view is never lent. `device` is
// x's or the CPU. `stream` is the consumer's, if it is to wait for the values.
nb::object to_capsule(const Tensor& x, bool versioned, std::optional<bool> copy, Device device,
                      std::optional<uintptr_t> stream) {
  require_values(x, "__dlpack__");
  bool reversed = false;
  for (int axis = 0; axis < x.rank(); ++axis) reversed |= x.stride(axis) < 0;
  const bool moved = device != x.device();
  if ((reversed || moved) && copy == false) {
    fail_in_python("ExchangeError",
                   moved ? "__dlpack__: copy is False, but the device is another"
                         : "__dlpack__: a view with a negative stride must be copied");
  }
  const bool copied =
      copy.value_or(moved || reversed || (!versioned && lend(x, "__dlpack__").read_only));
  const Loan loan = run_sized(elements_in(x), [&] {
    const Tensor lent = moved    ? readable(x, x.dtype())
                        : copied ? treadle::copy(stop_gradient(x))
                                 : x;
    if (stream) gpu::make_wait(device, reinterpret_cast<gpu::StreamHandle>(*stream));
    return lend(lent, "__dlpack__");
  });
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

// Holds `owner`, and when it is dropped itself, first waits for the work that may use its memory.
nb::object waiting_owner(nb::object owner, Device device) {
  struct Held {
    nb::object owner;
    Device device;
  };
  return nb::capsule(new Held{std::move(owner), device}, [](void* address) noexcept {
    const std::unique_ptr<Held> held(static_cast<Held*>(address));
    const nb::error_scope pending;
    try {
      without_gil([&] { synchronize(held->device); });
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a lost device does no more work
    }
  });
}

// `adopt` for a GPU, where a recording's copy keeps the strides.
Tensor adopt_on_gpu(const Tensor& foreign, std::optional<bool> copy) {
  if (!is_recording() || copy == false || foreign.element_count() == 0)
    return is_recording() ? foreign : adopt(foreign, copy);
  const Storage& theirs = *foreign.storage();
  const Device device = foreign.device();
  const auto ours = without_gil([&] {
    auto storage = Storage::allocate(theirs.bytes(), device);
    copy_memory({storage->data(), device}, {theirs.data(), device}, theirs.bytes());
    return storage;
  });
  return constant(Tensor::over(ours, foreign.byte_offset(), {}, foreign.dtype())
                      .as_strided(foreign.shape(), foreign.strides()));
}

// What is known of the other library's work on a GPU's memory.
enum class Order : uint8_t {
  unknown,  // so all the device's work is waited for
  ready,    // the current stream may use the values
  shared,   // it runs on the current stream, and so may reuse the memory at once
};

template <class Managed>
Tensor consume(nb::handle capsule, Managed* managed, bool writable, std::optional<bool> copy,
               Order order) {
  const dlpack::dltensor& given = managed->tensor;
  const Device device = device_with(given.device);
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
  if (!device.is_cpu()) {
    if (order == Order::unknown) without_gil([&] { synchronize(device); });
    const auto held = keep_alive(order == Order::shared ? owner : waiting_owner(owner, device));
    return adopt_on_gpu(Tensor::wrap(first, shape, strides, dtype, held, writable, device), copy);
  }
  if (empty || reinterpret_cast<uintptr_t>(first) % size_of(dtype) == 0) {
    return adopt(Tensor::wrap(first, shape, strides, dtype, keep_alive(owner), writable), copy);
  }
  if (copy == false) {
    fail_in_python("ExchangeError", "from_dlpack: copy is False, but the memory is not aligned");
  }
  return copy_elements(first, shape, strides, dtype);
}

Tensor from_capsule(nb::handle capsule, std::optional<bool> copy, Order order) {
  if (PyCapsule_IsValid(capsule.ptr(), Legacy::name) != 0) {
    return consume(capsule, static_cast<Legacy*>(PyCapsule_GetPointer(capsule.ptr(), Legacy::name)),
                   true, copy, order);
  }
  if (PyCapsule_IsValid(capsule.ptr(), Versioned::name) == 0) {
    fail_in_python("ExchangeError", "from_dlpack: this is no DLPack capsule, or it has been used");
  }
  auto* managed = static_cast<Versioned*>(PyCapsule_GetPointer(capsule.ptr(), Versioned::name));
  if (managed->major != 1) {
    fail_in_python("ExchangeError",
                   fmt::format("from_dlpack: DLPack {} is not supported", managed->major));
  }
  return consume(capsule, managed, (managed->flags & Versioned::read_only) == 0, copy, order);
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  define(module, "to_capsule(x, versioned, copy, device, stream, /)", "For `Array.__dlpack__`.",
         to_capsule);
  define(module, "from_capsule(capsule, copy, ready, /)", "For `from_dlpack`.",
         [](nb::handle capsule, std::optional<bool> copy, bool ready) {
           return from_capsule(capsule, copy, ready ? Order::ready : Order::unknown);
         });
  define(module, "borrow(capsule, /)", "Of a library whose stream is the current one.",
         [](nb::handle capsule) { return from_capsule(capsule, {}, Order::shared); });
}

}  // namespace treadle::python
