"""Functions that return tuples, or are a few calls of others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle._errors import ArgumentError, ArgumentTypeError, IndexError
from treadle._native import arrays as native
from treadle._native.arrays import Array
from treadle._signatures import shown
from treadle.array._creation import asarray

Sections = int | Sequence[int]

_MAX_LISTED = 2**24  # even an empty array may have an axis too long for a list


def _array(op: str, x: object, least_rank: int = 0) -> Array:
    if not hasattr(x, "__dlpack__"):
        raise ArgumentTypeError(f"{op}: x must be Array, not {shown(x)}")
    array = asarray(x)
    if array.ndim < least_rank:
        raise ArgumentError(f"{op}: shape {list(array.shape)} has fewer than {least_rank} axes")
    return array


def real(x: Array, /) -> Array:
    """x, since there are no complex dtypes."""
    return _array("real", x)


def conj(x: Array, /) -> Array:
    """A copy, since there are no complex dtypes."""
    return native.copy(_array("conj", x))


def imag(x: Array, /) -> Array:
    """Zeros, since there are no complex dtypes."""
    return native.zeros_like(_array("imag", x))


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """Read-only views of one shape."""
    return tuple(native.broadcast_arrays(arrays))


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view for each position along an axis."""
    return tuple(native.unstack(x, axis))


def split(x: Array, /, indices_or_sections: Sections, axis: int = 0) -> list[Array]:
    """Views of so many equal parts along an axis, or of the parts between those positions."""
    given: Any = indices_or_sections
    if isinstance(given, Sequence) or (isinstance(given, Array | np.ndarray) and given.ndim):
        return native.split_at(x, _listed(given), axis)
    return native.split(x, given, axis)


def hsplit(x: Array, /, indices_or_sections: Sections) -> list[Array]:
    """`split` along the second axis, or a vector's only one."""
    return split(x, indices_or_sections, min(_array("hsplit", x, 1).ndim - 1, 1))


def vsplit(x: Array, /, indices_or_sections: Sections) -> list[Array]:
    """`split` along the first of at least two axes."""
    return split(_array("vsplit", x, 2), indices_or_sections, 0)


def dsplit(x: Array, /, indices_or_sections: Sections) -> list[Array]:
    """`split` along the third axis."""
    return split(_array("dsplit", x, 3), indices_or_sections, 2)


def ravel(x: Array, /) -> Array:
    """The elements as a vector, copied only if needed."""
    return native.reshape(_array("ravel", x), -1)


def transpose(x: Array, /, axes: Sequence[int] | None = None) -> Array:
    """`permute_dims`, which by default reverses the axes."""
    x = _array("transpose", x)
    return native.permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


def rollaxis(x: Array, /, axis: int, start: int = 0) -> Array:
    """A view with `axis` moved to just before the axis that is now at `start`."""
    rank = _array("rollaxis", x).ndim
    if not isinstance(axis, int) or not isinstance(start, int):
        raise ArgumentTypeError(f"rollaxis: {shown(axis)} and {shown(start)} must be integers")
    if not -rank <= axis < rank or not -rank <= start <= rank:
        raise IndexError(f"rollaxis: {shown(axis)} or {shown(start)} is outside {rank} axes")
    axis, start = axis % rank, start + rank if start < 0 else start
    return native.moveaxis(x, axis, start - (axis < start))


def fliplr(x: Array, /) -> Array:
    """A view with the second axis reversed."""
    return native.flip(_array("fliplr", x, 2), axis=1)


def flipud(x: Array, /) -> Array:
    """A view with the first axis reversed."""
    return native.flip(_array("flipud", x, 1), axis=0)


def atleast_1d(x: Array, /) -> Array:
    """A view with at least one axis."""
    return native.atleast_nd(_array("atleast_1d", x), 1)


def atleast_2d(x: Array, /) -> Array:
    """A view with at least two axes; a vector is a row."""
    return native.atleast_nd(_array("atleast_2d", x), 2)


def _listed(given: Any) -> list[Any]:
    """A list of our own, which nothing else can change while C++ reads it."""
    if isinstance(given, Array | np.ndarray) and given.ndim and max(given.shape) <= _MAX_LISTED:
        given = given.tolist()
    return list(given) if isinstance(given, Sequence) else [given]


def pad(
    x: Array,
    /,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    *,
    constant_values: float = 0,
) -> Array:
    """Adds a border: one width, one (before, after), or such a pair for each axis."""
    # Plain numbers, since an array's can't be read while compiling.
    pairs = _listed(pad_width)
    if not any(isinstance(pair, Sequence) for pair in pairs):
        pairs = [pairs]
    widths = [pair * 2 if len(pair) == 1 else pair for pair in map(_listed, pairs)]
    if any(len(pair) != 2 for pair in widths):
        raise ArgumentError(f"pad: {shown(pad_width)} is not a width, a pair or a list of pairs")
    return native.pad(x, widths, constant_values)


def copyto(destination: Array, source: Array | float, /, *, where: Array | None = None) -> None:
    """Writes `source`, broadcast and converted, in place; with a mask, only where that is true."""
    if not isinstance(destination, Array):
        raise ArgumentTypeError(f"copyto: destination must be Array, not {shown(destination)}")
    if where is not None:
        device = None if isinstance(source, Array) else destination.device
        values = asarray(source, dtype=destination.dtype, device=device)
        source = native.where(where, values, destination)
    destination.fill(source)


def cumsum(x: Array, /, axis: int | None = None) -> Array:
    """`cumulative_sum`, of the flattened array by default."""
    return native.cumulative_sum(ravel(x) if axis is None else x, axis=axis)


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """For each axis, the positions of the elements that aren't zero."""
    return tuple(native.nonzero(x))


class TopK(NamedTuple):
    values: Array
    indices: Array


def top_k(x: Array, k: int, /, *, axis: int = -1, largest: bool = True) -> TopK:
    """The k most extreme elements along an axis, in order, and their positions."""
    return TopK(*native.top_k(x, k, axis, largest))


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def unique_all(x: Array, /) -> UniqueAll:
    """The distinct elements, where each is first, which one each element is, and their counts."""
    return UniqueAll(*native.unique_all(x))


def unique_counts(x: Array, /) -> UniqueCounts:
    """The distinct elements, ascending, and their counts."""
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: Array, /) -> UniqueInverse:
    """The distinct elements, ascending, and which of them each element is."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)
