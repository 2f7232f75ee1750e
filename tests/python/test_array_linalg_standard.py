"""treadle.array.linalg against array-api-strict, on calls that Hypothesis draws."""

import inspect
import math

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import strategies as st

from support.standard import (
    ALL,
    FLOATS,
    NUMBERS,
    array,
    assert_agrees,
    assert_same_signature,
    call,
    dtypes,
    shapes,
)
from treadle.array import linalg

NEED_COMPLEX_NUMBERS = {"eig", "eigvals"}
STANDARD = sorted(
    {name for name in strict.linalg.__all__ if inspect.isfunction(getattr(strict.linalg, name))}
    - NEED_COMPLEX_NUMBERS
)
SIZES = st.sampled_from([3, 2, 1, 4, 0])


def matrices(draw, square=False, batch=None, deficient=False):
    """Singular values 1, 1.25, 1.5 and so on, far from ties, so that rounding is not magnified."""
    batch = draw(shapes(most_rank=2)) if batch is None else batch
    rows = draw(SIZES)
    shape = (*batch, rows, rows if square else draw(SIZES))
    generator = np.random.default_rng(draw(st.integers(0, 999)))
    u, s, vh = np.linalg.svd(generator.normal(size=shape), full_matrices=False)
    values = 1 + np.arange(s.shape[-1]) / 4
    if deficient:
        values[draw(st.integers(1, 4)) :] = 0
    return ((u * values) @ vh).astype(draw(dtypes(FLOATS)))


def positive(draw):
    root = matrices(draw, square=True)
    return root @ root.mT


def small(draw, shape, names=NUMBERS):
    return array(draw, names, shape, small=True)


def broadcasting_to(draw, shape):
    kept = shape[draw(st.integers(0, len(shape))) :]
    return tuple(draw(st.sampled_from([size, 1])) for size in kept)


def pair(draw, left, right):
    """Two arrays of one kind, whose shapes end as given and otherwise broadcast."""
    names = draw(st.sampled_from([FLOATS, ("int8", "int32", "uint8")]))
    batch = draw(shapes(most_rank=2))
    return [small(draw, broadcasting_to(draw, batch) + end, names) for end in (left, right)]


def along_axis(draw, size):
    after = draw(shapes(most_rank=1))
    return call(*pair(draw, (size, *after), (size, *after)), axis=-1 - len(after))


def with_tolerance(draw):
    x = matrices(draw, deficient=draw(st.booleans()))
    each = np.full(x.shape[:-2], 0.78, x.dtype)
    return call(x, rtol=draw(st.sampled_from([1e-4, 0.78, each])))


def draw_solve(draw):
    batch = draw(shapes(most_rank=2))
    a = matrices(draw, square=True, batch=broadcasting_to(draw, batch))
    columns = (*broadcasting_to(draw, batch), a.shape[-1], draw(SIZES))
    return call(a, small(draw, draw(st.sampled_from([columns, a.shape[-1:]])), [a.dtype.name]))


def draw_matmul(draw):
    rows, depth, columns = draw(SIZES), draw(SIZES), draw(SIZES)
    return call(*pair(draw, (rows, depth), (depth, columns)))


def draw_tensordot(draw):
    shared = draw(shapes(most_rank=2))
    left, right = pair(draw, shared, shared)
    axes = tuple(range(-len(shared), 0))
    return call(left, right, axes=(axes, axes))


def draw_vector_norm(draw):
    x = small(draw, shapes(), FLOATS)
    axes = [None, *range(-x.ndim, x.ndim), tuple(range(0, x.ndim, 2))]
    orders = [2, 1, 0, 3, 0.5, -1, -2, math.inf, -math.inf]
    return call(
        x,
        axis=draw(st.sampled_from(axes)),
        keepdims=draw(st.booleans()),
        ord=draw(st.sampled_from(orders)),
    )


OFFSETS = st.integers(-5, 5)
MATRIX_NORMS = st.sampled_from(["fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf])

CALLS = {
    "cholesky": lambda draw: call(positive(draw), upper=draw(st.booleans())),
    "cross": lambda draw: along_axis(draw, 3),
    "det": lambda draw: call(matrices(draw, square=True, deficient=draw(st.booleans()))),
    "diagonal": lambda draw: call(array(draw, ALL, shapes(2, 4)), offset=draw(OFFSETS)),
    "eigh": lambda draw: call(positive(draw)),
    "eigvalsh": lambda draw: call(positive(draw)),
    "inv": lambda draw: call(matrices(draw, square=True)),
    "matmul": draw_matmul,
    "matrix_norm": lambda draw: call(
        matrices(draw), keepdims=draw(st.booleans()), ord=draw(MATRIX_NORMS)
    ),
    "matrix_power": lambda draw: call(matrices(draw, square=True), draw(st.integers(-4, 4))),
    "matrix_rank": with_tolerance,
    "matrix_transpose": lambda draw: call(array(draw, ALL, shapes(2, 4))),
    "outer": lambda draw: call(
        small(draw, shapes(1, 1), FLOATS), small(draw, shapes(1, 1), FLOATS)
    ),
    "pinv": with_tolerance,
    "qr": lambda draw: call(matrices(draw), mode=draw(st.sampled_from(["reduced", "complete"]))),
    "slogdet": lambda draw: call(matrices(draw, square=True)),
    "solve": draw_solve,
    "svd": lambda draw: call(matrices(draw), full_matrices=draw(st.booleans())),
    "svdvals": lambda draw: call(matrices(draw)),
    "tensordot": draw_tensordot,
    "trace": lambda draw: call(small(draw, shapes(2, 4)), offset=draw(OFFSETS)),
    "vecdot": lambda draw: along_axis(draw, draw(SIZES)),
    "vector_norm": draw_vector_norm,
}


def comparable(space, name, result):
    """The standard leaves the signs of vectors open, and a full factor's extra vectors."""
    if name == "eigh":
        return result._replace(eigenvectors=space.abs(result.eigenvectors))
    if name != "svd":
        return result
    u, s, vh = result
    count = s.shape[-1]
    rebuilt = (u[..., :count] * s[..., None, :]) @ vh[..., :count, :]
    return result._replace(U=u.mT @ u, Vh=vh @ vh.mT), rebuilt


@pytest.mark.parametrize("name", STANDARD)
def test_each_function_agrees_with_the_standard(name):
    def function(space, *arguments, **options):
        return comparable(space, name, getattr(space.linalg, name)(*arguments, **options))

    assert_same_signature(getattr(linalg, name), getattr(strict.linalg, name))
    assert_agrees(function, CALLS[name], tolerance=64, examples=50)
