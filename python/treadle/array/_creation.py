"""Arrays from Python's data, from files and from other libraries."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from treadle._dtypes import DType
from treadle._errors import (
    ArgumentError,
    ArgumentTypeError,
    DTypeError,
    Error,
    ExchangeError,
    FileError,
    FormatError,
    NotFoundError,
    OutOfMemoryError,
)
from treadle._native import arrays as native
from treadle._native.arrays import Array
from treadle._signatures import shown
from treadle.array._dlpack import capsule_from
from treadle.array._types import checked_dtype

File = str | os.PathLike[str] | IO[Any]

_MAX_RANK = 10


@contextmanager
def _as_our_errors(op: str, invalid: type[Error] = ArgumentError) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except FileNotFoundError as error:
        raise NotFoundError(f"{op}: {error}") from None
    except BufferError as error:
        raise ExchangeError(f"{op}: {error}") from None
    except MemoryError as error:
        raise OutOfMemoryError(f"{op}: {error}") from None
    except OSError as error:
        raise FileError(f"{op}: {error}") from None
    except (TypeError, AttributeError) as error:
        raise ArgumentTypeError(f"{op}: {error}") from None
    except (ValueError, OverflowError) as error:
        raise invalid(f"{op}: {error}") from None


def _from_numpy(values: Any, copy: bool | None) -> Array:
    if values.dtype.name == "bfloat16":  # that of ml_dtypes, which has no buffer format
        return native.import_buffer(values.view(np.uint16), copy).view(DType.bfloat16)
    if values.dtype.kind not in "biuf":
        raise DTypeError(f"asarray: NumPy's {values.dtype} has no counterpart")
    return native.import_buffer(values, copy)


def _holds_arrays(nested: object, depth: int = 0) -> bool:
    if not isinstance(nested, list | tuple):
        return isinstance(nested, Array)
    if depth == _MAX_RANK:
        raise ArgumentError(f"asarray: the lists are nested more than {_MAX_RANK} deep")
    return any(_holds_arrays(item, depth + 1) for item in nested)


def _from_python(given: Any, dtype: DType | None, device: str | None) -> Array:
    array = native.from_numbers(given, dtype, device)
    if array is not None:
        return array
    if _holds_arrays(given):
        return native.stack([asarray(item, dtype=dtype, device=device) for item in given])
    with _as_our_errors("asarray"):
        values = np.array(given)
    if values.dtype.kind in "OSU":
        raise ArgumentTypeError(f"asarray: {shown(given)} is not an array of numbers")
    return _from_numpy(values, True)


def _from_library(given: Any, copy: bool | None) -> Array | None:
    """None unless the object has memory to share."""
    if isinstance(given, np.ndarray):
        return _from_numpy(given, copy)
    if isinstance(given, list | tuple | int | float | np.generic | type):
        return None
    if hasattr(given, "__dlpack__"):
        return from_dlpack(given, copy=copy)
    if hasattr(given, "__array__"):
        return _from_numpy(np.asarray(given), copy)
    try:
        view = memoryview(given)
    except (TypeError, ValueError):
        return None
    return native.import_buffer(view, copy)


def asarray(
    obj: Any, /, *, dtype: DType | None = None, device: str | None = None, copy: bool | None = None
) -> Array:
    """An array of a number, of nested lists, or over the memory of another library's array.

    Python's floats become float32 by default. `copy` is True for always, False for never, and None
    for only if needed. Without a `device`, an array stays where it is and the rest are on the CPU.
    """
    if device is not None:
        device = native.device_named(device)
    if dtype is not None:
        dtype = checked_dtype("asarray", dtype)
    if copy is not None and not isinstance(copy, bool):
        raise ArgumentTypeError(f"asarray: copy must be bool | None, not {shown(copy)}")
    array = obj if isinstance(obj, Array) else _from_library(obj, copy)
    if array is None:
        if copy is False:
            raise ArgumentError(f"asarray: copy is False, but {shown(obj)} has no memory to share")
        array = _from_python(obj, dtype, device)
    if device is not None and device != array.device:
        if copy is False:
            raise ArgumentError(f"asarray: copy is False, but {array.device} is not {device}")
        return native.to_device(array if dtype is None else native.astype(array, dtype), device)
    if dtype is None or dtype is array.dtype:
        return native.copy(array) if copy and array is obj else array
    if copy is False:
        raise ArgumentError(f"asarray: copy is False, but {array.dtype} is not {dtype}")
    return native.astype(array, dtype)


def array(obj: Any, /, dtype: DType | None = None, *, device: str | None = None) -> Array:
    """`asarray` that always copies."""
    return asarray(obj, dtype=dtype, device=device, copy=True)


def ascontiguousarray(
    obj: Any, /, dtype: DType | None = None, *, device: str | None = None
) -> Array:
    """`asarray` in row-major order, copied only if needed."""
    return native.contiguous(asarray(obj, dtype=dtype, device=device))


def index_array(entry: object) -> Array | None:
    """For an entry between brackets that is a list, a bool or a foreign array; else None."""
    listed = isinstance(entry, list | tuple | range | bool | np.bool_)
    if not listed and not hasattr(type(entry), "__dlpack__"):
        return None
    indices = asarray(entry)
    return indices if indices.size else native.astype(indices, DType.int64)


def value_array(value: object, dtype: DType, device: str) -> Array:
    """For what is assigned to an array of that dtype on that device."""
    return asarray(value, dtype=dtype, device=device)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An array over the memory of an object with `__dlpack__`, or of a DLPack capsule."""
    if isinstance(x, Array):
        return asarray(x.detach(), device=device, copy=copy)
    target = None if device is None else native.device_named(device)
    is_capsule = type(x).__name__ == "PyCapsule"
    if not is_capsule and (not hasattr(x, "__dlpack__") or isinstance(x, type)):
        raise ArgumentTypeError(f"from_dlpack: {shown(x)} has no __dlpack__")
    with _as_our_errors("from_dlpack"):
        capsule = x if is_capsule else capsule_from(x, target == "cpu", copy)
    shared = native.from_capsule(capsule, copy, not is_capsule)
    if target in (None, shared.device):
        return shared
    if copy is False:
        raise ExchangeError(f"from_dlpack: copy is False, but {shared.device} is not {target}")
    return asarray(shared, device=target)


def _or_float32(op: str, dtype: DType | None) -> DType:
    return DType.float32 if dtype is None else checked_dtype(op, dtype)


def _read(
    op: str,
    dtype: DType | None,
    device: str | None,
    reader: Callable[[str], Any],
    *,
    binary: bool,
    invalid: type[Error] = ArgumentError,
) -> Array:
    """`reader` takes a NumPy dtype's name. bfloat16 is read as its bits, or parsed as float32."""
    dtype = _or_float32(op, dtype)
    stand_in = "uint16" if binary else "float32"
    with _as_our_errors(op, invalid):
        values = asarray(reader(stand_in if dtype is DType.bfloat16 else dtype.name), device=device)
    if values.dtype is dtype:
        return values
    return values.view(dtype) if binary else native.astype(values, dtype)


def frombuffer(
    buffer: Any,
    /,
    dtype: DType | None = None,
    count: int = -1,
    offset: int = 0,
    *,
    device: str | None = None,
) -> Array:
    """A vector over the bytes of a buffer from `offset` on, float32 by default."""
    return _read(
        "frombuffer",
        dtype,
        device,
        lambda name: np.frombuffer(buffer, name, count, offset),
        binary=True,
    )


def fromfile(
    file: File,
    /,
    dtype: DType | None = None,
    count: int = -1,
    sep: str = "",
    offset: int = 0,
    *,
    device: str | None = None,
) -> Array:
    """A vector of a file's bytes, or with a `sep` of its text; float32 by default."""
    if not isinstance(sep, str):
        raise ArgumentTypeError(f"fromfile: sep must be str, not {shown(sep)}")

    def reader(name: str) -> Any:
        return np.fromfile(file, name, count, sep, offset=offset)

    return _read("fromfile", dtype, device, reader, binary=not sep, invalid=FormatError)


def fromstring(
    text: str,
    /,
    dtype: DType | None = None,
    count: int = -1,
    *,
    sep: str,
    device: str | None = None,
) -> Array:
    """A vector of the numbers in a text, float32 by default."""
    return _read(
        "fromstring",
        dtype,
        device,
        lambda name: np.fromstring(text, name, count, sep=sep),
        binary=False,
    )


def fromiter(
    numbers: Iterable[float],
    /,
    dtype: DType | None = None,
    count: int = -1,
    *,
    device: str | None = None,
) -> Array:
    """A vector of an iterable's numbers, float32 by default."""
    return _read(
        "fromiter", dtype, device, lambda name: np.fromiter(numbers, name, count), binary=False
    )


def loadtxt(
    file: File, /, dtype: DType | None = None, *, device: str | None = None, **options: Any
) -> Array:
    """A table in a text file, float32 by default. The options are those of `numpy.loadtxt`."""

    def reader(name: str) -> Any:
        if not isinstance(file, str | os.PathLike):
            return np.loadtxt(file, name, **options)
        # Given a name, NumPy would also fetch a URL.
        with open(file, encoding=options.get("encoding") or "utf-8") as lines:  # noqa: PTH123
            return np.loadtxt(lines, name, **options)

    return _read("loadtxt", dtype, device, reader, binary=False, invalid=FormatError)


def fromfunction(
    function: Callable[..., Any],
    /,
    shape: Sequence[int],
    *,
    dtype: DType | None = None,
    device: str | None = None,
) -> Array:
    """Calls `function` once, with an array of each axis's coordinates, float32 by default."""
    if not callable(function):
        raise ArgumentTypeError(f"fromfunction: {shown(function)} is not a function")
    sizes = native.broadcast_shapes(shape)
    dtype = _or_float32("fromfunction", dtype)
    axes = [native.arange(size, dtype=dtype, device=device) for size in sizes]
    return asarray(function(*native.meshgrid(axes, "ij")), device=device)


def identity(n: int, /, dtype: DType | None = None, *, device: str | None = None) -> Array:
    """A square matrix with ones on its diagonal."""
    return native.eye(n, dtype=dtype, device=device)


def meshgrid(*arrays: Array, indexing: str = "xy") -> tuple[Array, ...]:
    """Each vector, repeated over the axes of the others. With "xy" the first two axes swap."""
    return tuple(native.meshgrid(arrays, indexing))
