"""Linear algebra on the matrices in an array's last two axes: the standard's linalg extension."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from treadle import _checks
from treadle._errors import ArgumentError
from treadle._native import matrices as _native
from treadle._native.arrays import Array, matrix_transpose
from treadle._native.matrices import (
    cholesky,
    cross,
    det,
    diagonal,
    eigvalsh,
    inv,
    lstsq,
    matmul,
    matrix_power,
    matrix_rank,
    outer,
    pinv,
    solve,
    solve_triangular,
    svdvals,
    trace,
    vecdot,
    vector_norm,
)
from treadle._public import publish

if TYPE_CHECKING:
    from treadle._native.arrays import Shape, Values

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

# In the order of MatrixNorm in treadle/linalg.h.
_MATRIX_NORMS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _position(name: str, value: object, choices: Sequence[object]) -> int:
    if not isinstance(value, str):
        value = _checks.number(name, value)
    if value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def eigh(x: Values, /) -> EighResult:
    """The ascending eigenvalues, and eigenvectors in columns, from the lower triangle."""
    return EighResult(*_native.eigh(x))


def qr(x: Values, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Orthonormal columns Q and an upper triangle R, whose product is x."""
    name = "qr: mode"
    complete = _position(name, _checks.text(name, mode), ("reduced", "complete")) == 1
    return QRResult(*_native.qr(x, complete))


def slogdet(x: Values, /) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude."""
    return SlogdetResult(*_native.slogdet(x))


def svd(x: Values, /, *, full_matrices: bool = True) -> SVDResult:
    """The descending singular values S, between the singular vectors U and Vh."""
    return SVDResult(*_native.svd(x, full_matrices))


def matrix_norm(
    x: Values, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> Array:
    """`ord` is "fro", "nuc", or plus or minus 1, 2 or infinity."""
    kind = 0 if ord is None else _position("matrix_norm: ord", ord, _MATRIX_NORMS)
    return _native.matrix_norm(x, kind, keepdims)


def tensordot(x1: Values, x2: Values, /, *, axes: int | Sequence[Shape] = 2) -> Array:
    """Sums over the last `axes` axes of x1 and the first of x2, or over two lists of axes."""
    if not isinstance(axes, Sequence):
        return _native.tensordot(x1, x2, axes)
    if len(axes) != 2:
        raise ArgumentError(f"tensordot: axes must be a number or two lists, not {len(axes)} lists")
    return _native.tensordot_pairs(x1, x2, axes[0], axes[1])


__dir__ = publish(__name__)
