"""The methods of Array whose speed doesn't matter. Importing this adds them to the native type."""

import operator
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from treadle._dtypes import DType
from treadle._errors import (
    ArgumentError,
    ArgumentTypeError,
    DTypeError,
    RecordingError,
)
from treadle._native import arrays as native
from treadle._native.arrays import Array
from treadle._signatures import shown
from treadle.array import _dlpack, _routines
from treadle.array._types import astype, kind_rank
from treadle.gpu import Stream

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _add(name: str, member: object) -> None:
    setattr(Array, name, member)


def _method(function: Callable[..., Any]) -> None:
    _add(function.__name__, function)


@_method
def __array_namespace__(self: Array, /, *, api_version: str | None = None) -> ModuleType:
    if api_version is not None and not (
        isinstance(api_version, str) and api_version in API_VERSIONS
    ):
        raise ArgumentError(f"api_version is one of {API_VERSIONS}, not {shown(api_version)}")
    return sys.modules["treadle.array"]


@_method
def __array__(self: Array, dtype: Any = None, copy: bool | None = None) -> Any:
    if self.device != "cpu":
        if copy is False:
            raise ArgumentError(f"__array__: copy is False, but the array is on {self.device}")
        copied = np.asarray(native.readable(self, self.dtype), dtype)
        copied.flags.writeable = bool(copy)  # a write that was meant for the array would be lost
        return copied
    if self.dtype is DType.bfloat16:
        if copy is False:
            raise ArgumentError("__array__: copy is False, but NumPy has no bfloat16")
        self = native.readable(self, DType.float32)
    values = np.asarray(memoryview(self))
    if copy is False and dtype is not None and values.dtype != dtype:
        raise ArgumentError(f"__array__: copy is False, but {values.dtype} is not {dtype}")
    return values.astype(values.dtype if dtype is None else dtype, copy=bool(copy))


@_method
def __dlpack__(
    self: Array,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    return _dlpack.to_capsule(self, stream, max_version, dl_device, copy)


@_method
def __dlpack_device__(self: Array, /) -> tuple[int, int]:
    return _dlpack.device_code(self.device)


@_method
def to_device(self: Array, device: str, /, *, stream: Stream | None = None) -> Array:
    """The array itself if it is there already, and else a copy, through which gradients flow."""
    device = native.device_named(device)
    if stream is None:
        return self if device == self.device else native.to_device(self, device)
    if not isinstance(stream, Stream) or stream.device not in (device, self.device):
        raise ArgumentError(f"to_device: {shown(stream)} is no stream of {self.device} or {device}")
    with stream:
        return self.to_device(device)


@_method
def tolist(self: Array, /) -> Any:
    """Nested lists of Python's numbers."""
    if self.dtype is DType.bfloat16:
        self = native.readable(self, DType.float32)
    return np.frombuffer(self.tobytes(), self.dtype.name).reshape(self.shape).tolist()


@_method
def view(self: Array, dtype: DType | None = None, /) -> Array:
    """Another array over the same memory. As another dtype, it has no gradient."""
    return native.astype(self, self.dtype) if dtype is None else native.view_as(self, dtype)


@_method
def reshape(self: Array, /, *shape: Any) -> Array:
    """The same elements in a shape that is given as a sequence, or size by size."""
    return native.reshape(self, shape[0] if len(shape) == 1 else shape)


@_method
def transpose(self: Array, /, *axes: Any) -> Array:
    """A view with the axes in that order, or reversed."""
    return _routines.transpose(self, axes[0] if len(axes) == 1 else axes or None)


@_method
def __repr__(self: Array, /) -> str:
    details = f"dtype={self.dtype}" + ("" if self.device == "cpu" else f", device={self.device!r}")
    details += ", requires_grad=True" if self.requires_grad else ""
    try:
        values = native.values_text(self).replace("\n", "\n      ").replace("      \n", "\n")
    except RecordingError:
        return f"Array(<not computed>, shape={self.shape}, {details})"
    if self.ndim > 1 and self.size == 0:
        return f"Array([], shape={self.shape}, {details})"
    return f"Array({values}, {details})"


@_method
def __format__(self: Array, specification: str, /) -> str:
    return format(self.item(), specification) if specification else repr(self)


@_method
def __complex__(self: Array, /) -> complex:
    return complex(self.item())


@_method
def __iter__(self: Array, /) -> Iterator[Array]:
    count = len(self)
    # Unstacked, the rows' gradients are joined in one step.
    return (
        iter(native.unstack(self, 0)) if self.requires_grad else map(self.__getitem__, range(count))
    )


@_method
def __contains__(self: Array, value: Any, /) -> bool:
    return bool(native.any(native.equal(self, value)))


@_method
def __delitem__(self: Array, key: object, /) -> None:
    raise ArgumentTypeError("an array's elements can't be deleted")


def _restore(
    data: bytes,
    shape: tuple[int, ...],
    dtype: str,
    leaf: bool,
    grad: Array | None,
    device: str = "cpu",
) -> Array:
    array = native.from_bytes(data, shape, DType[dtype], device)
    array.requires_grad = leaf
    array.grad = grad
    return array


@_method
def __reduce__(self: Array, /) -> tuple[Any, ...]:
    leaf = self.requires_grad and self.is_leaf
    place = () if self.device == "cpu" else (self.device,)
    return _restore, (self.tobytes(), self.shape, self.dtype.name, leaf, self.grad, *place)


@_method
def __copy__(self: Array, /) -> Array:
    if not (self.requires_grad and self.is_leaf):
        return native.copy(self)
    leaf = native.copy(self.detach())
    leaf.requires_grad = True
    leaf.grad = None if self.grad is None else native.copy(self.grad.detach())
    return leaf


def _in_place(name: str, combine: Callable[[Any, Any], Any]) -> Callable[[Array, Any], Array]:
    def update(self: Array, other: Any, /) -> Array:
        # The tape may keep the old values, which must not count as a view that the write spoils.
        old = +self if self.requires_grad or getattr(other, "requires_grad", False) else self
        result = combine(old, old if other is self else other)
        if not isinstance(result, Array):
            raise ArgumentTypeError(f"{name}: {shown(other)} can't be an Array's operand")
        if kind_rank(result.dtype) != kind_rank(self.dtype):
            raise DTypeError(f"{name}: a result of {result.dtype} can't be written to {self.dtype}")
        if result.shape != self.shape:
            raise ArgumentError(
                f"{name}: a result of shape {list(result.shape)} doesn't fit {list(self.shape)}"
            )
        self.fill(result)
        return self

    return update


def _with_positional_axis(reduce: Callable[..., Array]) -> Callable[..., Array]:
    def method(self: Array, /, axis: Any = None, **options: Any) -> Any:
        if "out" in options:  # numpy.sum and its like call the method, with NumPy's keywords
            return getattr(np.asarray(self), reduce.__name__)(axis, **options)
        return reduce(self, axis=axis, **options)

    method.__name__, method.__doc__ = reduce.__name__, reduce.__doc__
    return method


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Array, /, *arguments: Any, **options: Any) -> Any:
        return function(self, *arguments, **options)

    method.__name__, method.__doc__ = function.__name__, function.__doc__
    method.__dict__["__wrapped__"] = function  # for inspect.signature
    return method


for _name in ("floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift", "matmul"):
    _add(f"__i{_name}__", _in_place(f"in-place {_name}", getattr(operator, f"__{_name}__")))
for _name in ("sum", "prod", "mean", "var", "std", "min", "max", "all", "any", "argmin", "argmax"):
    _add(_name, _with_positional_axis(getattr(native, _name)))
for _name in ("copy", "clip", "squeeze", "swapaxes", "flatten", "take"):
    _add(_name, _as_method(getattr(native, _name)))
_add("ravel", _routines.ravel)
_add("astype", astype)
_add("__deepcopy__", lambda self, memo: self.__copy__())
_add("itemsize", property(lambda self: self.dtype.itemsize, doc="The bytes in one element."))
_add("nbytes", property(lambda self: self.size * self.itemsize, doc="The bytes in all elements."))
# Makes NumPy leave `ndarray + Array` to us, so that the result has a gradient.
_add("__array_priority__", 1000.0)
