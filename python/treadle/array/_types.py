"""Dtypes, their limits and their promotion, and what the namespace says of itself."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from treadle._dtypes import DType, find
from treadle._errors import ArgumentError, ArgumentTypeError, DTypeError
from treadle._native import arrays as native
from treadle._native.arrays import Array
from treadle._signatures import shown

_SIGNED = {DType.int8, DType.int16, DType.int32, DType.int64}
_UNSIGNED = {DType.uint8, DType.uint16, DType.uint32, DType.uint64}
# The bits of each one's exponent, and of its fraction.
_FLOATS = {
    DType.float16: (5, 10),
    DType.bfloat16: (8, 7),
    DType.float32: (8, 23),
    DType.float64: (11, 52),
}
_KINDS: dict[str, set[DType]] = {
    "bool": {DType.bool},
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": _SIGNED | _UNSIGNED,
    "real floating": set(_FLOATS),
    "complex floating": set(),
    "numeric": set(DType) - {DType.bool},
}

Kind = DType | str | tuple[DType | str, ...]


def checked_dtype(op: str, given: object) -> DType:
    dtype = find(given)
    if dtype is None:
        raise ArgumentTypeError(f"{op}: {shown(given)} is not a dtype")
    return dtype


def _dtype_of(op: str, given: object) -> DType:
    return checked_dtype(op, given.dtype if isinstance(given, Array | np.ndarray) else given)


def kind_rank(dtype: DType) -> int:
    """0 for bool, 1 for integers and 2 for floats."""
    return 2 if dtype in _FLOATS else int(dtype is not DType.bool)


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: DType | Array, /) -> FloatInfo:
    """The limits of a floating-point dtype."""
    dtype = _dtype_of("finfo", type)
    if dtype not in _FLOATS:
        raise DTypeError(f"finfo: {dtype} is not a floating-point dtype")
    exponent_bits, fraction_bits = _FLOATS[dtype]
    bias = 2 ** (exponent_bits - 1) - 1
    eps = 2.0**-fraction_bits
    largest = (2 - eps) * 2.0**bias
    return FloatInfo(8 * dtype.itemsize, eps, largest, -largest, 2.0 ** (1 - bias), dtype)


def iinfo(type: DType | Array, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of("iinfo", type)
    if dtype not in _KINDS["integral"]:
        raise DTypeError(f"iinfo: {dtype} is not an integer dtype")
    bits = 8 * dtype.itemsize
    least = 0 if dtype in _UNSIGNED else -(2 ** (bits - 1))
    return IntegerInfo(bits, least + 2**bits - 1, least, dtype)


def isdtype(dtype: DType, kind: Kind) -> bool:
    """Whether `dtype` is of a kind, such as "integral", or of any in a tuple."""
    dtype = checked_dtype("isdtype", dtype)
    members: set[DType] = set()
    for each in kind if isinstance(kind, tuple) else (kind,):
        if isinstance(each, str) and each not in _KINDS:
            raise ArgumentError(f"isdtype: {each!r} is not one of the kinds {list(_KINDS)}")
        members |= _KINDS[each] if isinstance(each, str) else {checked_dtype("isdtype", each)}
    return dtype in members


def result_type(*arrays_and_dtypes: Array | DType | float) -> DType:
    """The dtype in which operands meet. Python's numbers have a kind but no width."""
    numbers = [each for each in arrays_and_dtypes if isinstance(each, int | float)]
    dtypes = [
        _dtype_of("result_type", each)
        for each in arrays_and_dtypes
        if not isinstance(each, int | float)
    ]
    if not dtypes:
        raise ArgumentError("result_type: at least one array or dtype is needed")
    # Floats first, so that two integers which have no common one don't widen a float.
    result = functools.reduce(native.promote, sorted(dtypes, key=kind_rank, reverse=True))
    for number in numbers:
        own = DType.float32 if isinstance(number, float) else DType.int64
        if not isinstance(number, bool) and kind_rank(own) > kind_rank(result):
            result = own
    return result


def can_cast(from_: DType | Array, to: DType, /) -> bool:
    """Whether `to` is of the same kind and holds every value of `from_`."""
    source, target = _dtype_of("can_cast", from_), checked_dtype("can_cast", to)
    return kind_rank(source) == kind_rank(target) and native.promote(source, target) is target


def astype(x: Array, dtype: DType, /, *, copy: bool = True, device: str | None = None) -> Array:
    """Converts. Floats are truncated. With copy=False, x itself is returned if it has the dtype."""
    result = native.astype(x, dtype)
    if device is not None and native.device_named(device) != result.device:
        return native.to_device(result, device)
    if result.dtype.name != x.dtype.name:
        return result
    return native.copy(x) if copy else x if isinstance(x, Array) else result


class NamespaceInfo:
    """The standard's inspection API."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 10}

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        return tuple(native.available_devices())

    def _check(self, device: str | None) -> None:
        """Every device has the same dtypes, if it can be used at all."""
        native.empty(0, device=device)

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        self._check(device)
        return {"real floating": DType.float32, "integral": DType.int64, "indexing": DType.int64}

    def dtypes(self, *, device: str | None = None, kind: Kind | None = None) -> dict[str, DType]:
        """The standard's own dtypes, which the 16-bit floats are not."""
        self._check(device)
        standard = (each for each in DType if each not in (DType.float16, DType.bfloat16))
        return {each.name: each for each in standard if kind is None or isdtype(each, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """What this namespace supports."""
    return NamespaceInfo()
