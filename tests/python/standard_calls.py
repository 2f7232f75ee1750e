"""How Hypothesis draws a call of each function of the array API standard."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from support.standard import (
    ALL,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SIGNED,
    array,
    call,
    dtypes,
    shapes,
    values,
)

BITS = (*INTEGERS, "bool")
KINDS = [
    "bool",
    "signed integer",
    "unsigned integer",
    "integral",
    "real floating",
    "complex floating",
    "numeric",
]
FLAG = st.booleans()
SIZE = st.integers(0, 5)
OFFSET = st.integers(-6, 6)
HALVES = st.integers(-20, 20).map(lambda count: count / 2)

# For each function: what draws a call of it, and the options of `assert_agrees`.
CALLS = {}


def calls(names, **comparison):
    def register(draw_call):
        for name in names.split():
            CALLS[name] = draw_call, comparison
        return draw_call

    return register


def axis_of(draw, rank):
    return draw(st.integers(-rank, rank - 1))


def some_axes(draw, rank):
    return draw(hnp.valid_tuple_axes(rank)) if rank else ()


def any_axes(draw, rank):
    kind = draw(st.sampled_from(["one", "some", "all"] if rank else ["all"]))
    return None if kind == "all" else (axis_of if kind == "one" else some_axes)(draw, rank)


def optional(strategy):
    return st.none() | strategy


def kindred(draw, names):
    """Two dtypes of one kind."""
    first = draw(dtypes(names))
    kinds = "iu" if first.kind in "iu" else first.kind
    return first, draw(dtypes([name for name in names if np.dtype(name).kind in kinds]))


def operands(draw, names, small=False):
    """Two arrays that broadcast, or an array and a Python number."""
    both = draw(hnp.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3, max_dims=3))
    first, second = kindred(draw, names)
    number = draw(st.sampled_from([None, None, 0, 1]))
    pair = [
        values(draw, dtype, shape, small)
        for dtype, shape in zip(
            (first, second if number is None else first), both.input_shapes, strict=True
        )
    ]
    if number is not None:
        pair[number] = values(draw, first, (), small).item()
    return pair


def unary(names):
    return lambda draw: call(array(draw, names))


def binary(names, small=False):
    return lambda draw: call(*operands(draw, names, small))


# Element-wise functions.

EXACT = {"signed_zeros": True}
CLOSE = {"signed_zeros": True, "tolerance": 8}

calls("abs ceil conj floor negative positive real round square trunc", **EXACT)(unary(NUMBERS))
calls("sign isfinite isinf isnan")(unary(NUMBERS))
calls("reciprocal signbit sqrt", **EXACT)(unary(FLOATS))
calls(
    "acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2 sin sinh tan tanh",
    **CLOSE,
)(unary(FLOATS))
calls("logical_not")(unary(["bool"]))
calls("bitwise_invert")(unary(BITS))
calls("add multiply subtract", **EXACT)(binary(NUMBERS))
calls("floor_divide remainder", **CLOSE)(binary(NUMBERS))
calls("greater greater_equal less less_equal maximum minimum")(binary(NUMBERS))
calls("equal not_equal")(binary(ALL))
calls("copysign divide nextafter", **EXACT)(binary(FLOATS))
calls("atan2 hypot", **CLOSE)(binary(FLOATS))
calls("logaddexp", tolerance=8)(binary(FLOATS))
calls("logical_and logical_or logical_xor")(binary(["bool"]))
calls("bitwise_and bitwise_or bitwise_xor")(binary(BITS))
calls("pow", **CLOSE)(binary(NUMBERS))


@calls("bitwise_left_shift bitwise_right_shift")
def shifts(draw):
    x = array(draw, INTEGERS)
    return call(x, draw(hnp.arrays(x.dtype, x.shape, elements=st.integers(0, 70))))


@calls("clip")
def clip(draw):
    x = array(draw, NUMBERS, small=True)
    low, high = np.sort(values(draw, x.dtype, (2, *x.shape[1:]), small=True), axis=0)
    bounds = [draw(st.sampled_from([np.asarray(each), None, 1])) for each in (low, high)]
    return call(x, *bounds)


@calls("where")
def where(draw):
    x, y = operands(draw, ALL)
    return call(array(draw, ["bool"], np.broadcast_shapes(np.shape(x), np.shape(y))[1:]), x, y)


# Creation. The default float differs, so each call that makes floats names its dtype.


@calls("asarray")
def asarray(draw):
    x = array(draw)
    if draw(FLAG):
        return call(x, copy=draw(optional(FLAG)))
    return call(x.tolist(), dtype=x.dtype)


@calls("from_dlpack")
def from_dlpack(draw):
    return call(array(draw), copy=draw(optional(FLAG)))


@calls("arange")
def arange(draw):
    if draw(FLAG):
        return call(
            draw(OFFSET),
            draw(optional(OFFSET)),
            draw(OFFSET.filter(bool)),
            dtype=draw(optional(dtypes(SIGNED))),
        )
    return call(draw(HALVES), draw(HALVES), draw(HALVES.filter(bool)), dtype=draw(dtypes(FLOATS)))


@calls("linspace", tolerance=16)
def linspace(draw):
    return call(
        draw(HALVES), draw(HALVES), draw(SIZE), dtype=draw(dtypes(FLOATS)), endpoint=draw(FLAG)
    )


@calls("eye")
def eye(draw):
    return call(draw(SIZE), draw(optional(SIZE)), k=draw(OFFSET), dtype=draw(dtypes()))


@calls("empty ones zeros")
def filled(draw):
    return call(draw(shapes() | SIZE), dtype=draw(dtypes()))


@calls("empty_like ones_like zeros_like")
def filled_like(draw):
    return call(array(draw), dtype=draw(optional(dtypes())))


@calls("full")
def full(draw):
    value = array(draw, shape=())
    return call(draw(shapes()), value.item(), dtype=value.dtype)


@calls("full_like")
def full_like(draw):
    x = array(draw)
    return call(x, values(draw, x.dtype, ()).item())


@calls("meshgrid")
def meshgrid(draw):
    dtype = draw(dtypes(NUMBERS))
    vectors = [values(draw, dtype, (size,)) for size in draw(shapes())]
    return call(*vectors, indexing=draw(st.sampled_from(["xy", "ij"])))


@calls("tril triu")
def triangles(draw):
    return call(array(draw, shape=shapes(2)), k=draw(OFFSET))


# Dtypes.


@calls("astype")
def astype(draw):
    return call(abs(array(draw, small=True))[...], draw(dtypes()), copy=draw(FLAG))


calls("can_cast")(lambda draw: call(draw(dtypes()), draw(dtypes())))
calls("finfo")(lambda draw: call(draw(dtypes(FLOATS))))
calls("iinfo")(lambda draw: call(draw(dtypes(INTEGERS))))


@calls("isdtype")
def isdtype(draw):
    kind = st.sampled_from(KINDS) | dtypes()
    return call(draw(dtypes()), draw(kind | st.tuples(kind, kind)))


@calls("result_type")
def result_type(draw):
    return call(*operands(draw, ALL), draw(dtypes()))


# Manipulation and indexing.

calls("broadcast_arrays")(lambda draw: call(*map(np.asarray, operands(draw, ALL))))
calls("broadcast_shapes")(lambda draw: call(*draw(st.lists(shapes(), max_size=3))))
calls("matrix_transpose")(lambda draw: call(array(draw, shape=shapes(2))))
calls("tile")(lambda draw: call(array(draw), draw(shapes())))


@calls("broadcast_to")
def broadcast_to(draw):
    x = array(draw)
    return call(x, (*draw(shapes(0, 2)), *(draw(SIZE) if size == 1 else size for size in x.shape)))


@calls("concat")
def concat(draw):
    shape = list(draw(shapes(1)))
    axis = axis_of(draw, len(shape))
    parts = []
    for dtype in kindred(draw, ALL):
        shape[axis] = draw(SIZE)
        parts.append(values(draw, dtype, tuple(shape)))
    return call(parts, axis=draw(st.sampled_from([axis, axis, None])))


@calls("stack")
def stack(draw):
    shape = draw(shapes())
    parts = tuple(values(draw, dtype, shape) for dtype in kindred(draw, ALL))
    return call(parts, axis=axis_of(draw, len(shape) + 1))


@calls("unstack")
def unstack(draw):
    x = array(draw, shape=shapes(1))
    return call(x, axis=axis_of(draw, x.ndim))


@calls("expand_dims")
def expand_dims(draw):
    x = array(draw)
    several = hnp.valid_tuple_axes(x.ndim + 2, min_size=2, max_size=2)
    return call(x, axis=draw(several) if draw(FLAG) else axis_of(draw, x.ndim + 1))


@calls("squeeze")
def squeeze(draw):
    x = array(draw, shape=st.lists(st.sampled_from([1, 1, 2]), min_size=1, max_size=4).map(tuple))
    return call(x, some_axes(draw, x.ndim) if draw(FLAG) else axis_of(draw, x.ndim))


@calls("flip")
def flip(draw):
    x = array(draw)
    return call(x, axis=any_axes(draw, x.ndim))


@calls("moveaxis")
def moveaxis(draw):
    x = array(draw, shape=shapes(1))
    source = some_axes(draw, x.ndim)
    return call(x, source, tuple(draw(st.permutations(range(x.ndim)))[: len(source)]))


@calls("permute_dims")
def permute_dims(draw):
    x = array(draw)
    return call(x, tuple(draw(st.permutations(range(x.ndim)))))


@calls("reshape")
def reshape(draw):
    x = array(draw)
    shape = draw(st.sampled_from([(-1,), (1, -1, 1), x.shape[::-1], (-1, *x.shape[:1])]))
    return call(x, shape, copy=draw(optional(FLAG)))


@calls("repeat")
def repeat(draw):
    x = array(draw, shape=shapes(1))
    axis = axis_of(draw, x.ndim) if draw(FLAG) else None
    length = draw(st.sampled_from([x.size if axis is None else x.shape[axis], 1]))
    return call(x, draw(SIZE | hnp.arrays(dtypes(INTEGERS), length, elements=SIZE)), axis=axis)


@calls("roll")
def roll(draw):
    x = array(draw, shape=shapes(1))
    axes = any_axes(draw, x.ndim)
    each = isinstance(axes, tuple) and draw(FLAG)
    return call(x, tuple(draw(OFFSET) for _ in axes) if each else draw(OFFSET), axis=axes)


def positions(draw, size, shape):
    return draw(hnp.arrays(dtypes(SIGNED), shape, elements=st.integers(-size, size - 1)))


@calls("take")
def take(draw):
    x = array(draw, shape=shapes(1, least_size=1))
    axis = axis_of(draw, x.ndim)
    return call(x, positions(draw, x.shape[axis], draw(SIZE)), axis=axis)


@calls("take_along_axis")
def take_along_axis(draw):
    x = array(draw, shape=shapes(1, least_size=1))
    axis = axis_of(draw, x.ndim)
    shape = [draw(st.sampled_from([size, 1])) for size in x.shape]
    shape[axis] = draw(SIZE)
    return call(x, positions(draw, x.shape[axis], tuple(shape)), axis=axis)


def index_call(draw):
    x = array(draw)
    kind = draw(st.sampled_from(["basic", "basic", "mask", "integers"]))
    if kind == "mask":
        return call(x, array(draw, ["bool"], x.shape[: draw(st.integers(0, x.ndim))]))
    if kind == "integers" and x.size and x.ndim:
        shape = draw(shapes(1, 2))
        return call(x, tuple(positions(draw, size, shape).astype(np.int64) for size in x.shape))
    return call(x, draw(hnp.basic_indices(x.shape, allow_newaxis=True)))


# Searching, sorting and sets.

calls("nonzero")(lambda draw: call(array(draw, shape=shapes(1), small=True)))
calls("unique_all unique_counts unique_inverse unique_values")(
    lambda draw: call(array(draw, small=draw(FLAG)))
)


@calls("argmax argmin")
def extreme_position(draw):
    x = array(draw, NUMBERS, shapes(1), small=draw(FLAG))
    return call(x, axis=axis_of(draw, x.ndim) if draw(FLAG) else None, keepdims=draw(FLAG))


@calls("argsort sort")
def sort(draw):
    x = array(draw, NUMBERS, shapes(1), small=draw(FLAG))
    return call(x, axis=axis_of(draw, x.ndim), descending=draw(FLAG))


@calls("searchsorted")
def searchsorted(draw):
    x = array(draw, NUMBERS, shapes(1, 1), small=True)
    sought = values(draw, x.dtype, draw(shapes()), small=True)
    side = draw(st.sampled_from(["left", "right"]))
    if draw(FLAG):
        return call(np.sort(x), sought.item() if sought.size == 1 else sought, side=side)
    return call(x, sought, side=side, sorter=np.argsort(x))


@calls("isin")
def isin(draw):
    # array-api-strict ignores `invert`, which the table of op cases shows.
    return call(*operands(draw, INTEGERS, small=True))


# Reductions, scans and products.


def reduction(names, small, more=lambda draw, x: {}):
    def draw_call(draw):
        x = array(draw, names, small=small)
        return call(x, axis=any_axes(draw, x.ndim), keepdims=draw(FLAG), **more(draw, x))

    return draw_call


def accumulator(draw, x):
    return {"dtype": draw(optional(dtypes(FLOATS if x.dtype.kind == "f" else INTEGERS)))}


calls("all any count_nonzero")(reduction(ALL, small=False))
calls("max min")(reduction(NUMBERS, small=False))
calls("sum prod", tolerance=64)(reduction(NUMBERS, True, accumulator))
calls("mean", tolerance=8)(reduction(FLOATS, small=True))
calls("std var", tolerance=16)(
    reduction(FLOATS, True, lambda draw, x: {"correction": draw(st.sampled_from([0, 0.5]))})
)


@calls("cumulative_prod cumulative_sum")
def scan(draw):
    x = array(draw, NUMBERS, shapes(1), small=True)
    return call(x, axis=axis_of(draw, x.ndim), include_initial=draw(FLAG), **accumulator(draw, x))


@calls("diff")
def diff(draw):
    x = array(draw, NUMBERS, shapes(1), small=True)
    ends = {
        name: values(draw, x.dtype, x.shape, small=True)
        for name in ("prepend", "append")
        if draw(FLAG)
    }
    # With n=0, array-api-strict leaves out the ends that the standard counts.
    return call(x, axis=axis_of(draw, x.ndim), n=draw(st.integers(1 if ends else 0, 5)), **ends)


def factors(draw, *both):
    return [
        values(draw, dtype, shape, small=True)
        for dtype, shape in zip(kindred(draw, NUMBERS), both, strict=True)
    ]


@calls("matmul")
def matmul(draw):
    both = hnp.mutually_broadcastable_shapes(
        signature=np.matmul.signature, min_side=0, max_side=3, max_dims=2
    )
    return call(*factors(draw, *draw(both).input_shapes))


@calls("tensordot")
def tensordot(draw):
    left, shared, right = (draw(shapes(0, 2)) for _ in range(3))
    count = len(shared)
    if draw(FLAG):
        return call(*factors(draw, left + shared, shared + right), axes=count)
    axes = (list(range(count)), list(range(-count, 0)))
    return call(*factors(draw, shared + left, right + shared), axes=axes)


@calls("vecdot")
def vecdot(draw):
    shape = draw(shapes(1))
    return call(
        *factors(draw, (*draw(shapes(0, 1)), *shape), shape),
        axis=draw(st.integers(-len(shape), -1)),
    )
