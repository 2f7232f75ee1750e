"""Creation, manipulation, indexing, sorting and scans."""

import functools

import numpy as np

import treadle.array as xp

from . import ALL, FLOATS, NUMBERS, Case, Input

VECTOR, MATRIX, BLOCK = Input((5,)), Input((3, 4)), Input((2, 3, 4))
# NumPy lets some functions name an axis of an array that has none.
NEEDS_AXIS = {"may_refuse_edges": True}


def positions(shape, low, high, dtype="int64"):
    return Input(shape, low, high, dtype=dtype)


def distinct(shape):
    """Far enough apart for finite differences to leave their order alone."""
    return Input(shape, make=lambda rng, sizes: rng.permutation(int(np.prod(sizes))).reshape(sizes))


def special(shape):
    """With ties, both zeros, infinities and NaN."""
    choices = [0.0, -0.0, 1, 1, -2, np.inf, -np.inf, np.nan]
    return Input(shape, make=lambda rng, sizes: rng.choice(choices, sizes))


def with_zeros(shape):
    return Input(shape, make=lambda rng, sizes: rng.choice([0, 0, 0.5, -1, 1.5], sizes))


def like_numpy(name, inputs, call=None, **settings):
    """A function with NumPy's name and meaning. `call(function, *arrays)` passes the arguments."""
    word = name.split()[0]
    ours, theirs = getattr(xp, word), getattr(np, word)
    if call is not None:
        ours, theirs = functools.partial(call, ours), functools.partial(call, theirs)
    return Case(f"array.{name}", theirs, inputs, function=ours, **{"dtypes": ALL, **settings})


def made(name, *arguments, **options):
    """A function of numbers alone, in the dtype of an input that is otherwise ignored."""
    return like_numpy(
        name, [Input(())], lambda make, x: make(*arguments, dtype=x.dtype, **options), order=0
    )


def joined(name, inputs, **options):
    return like_numpy(name, inputs, lambda join, *parts: join(parts, **options))


def given(name, inputs, *arguments, **options):
    return like_numpy(
        name, inputs, lambda function, *arrays: function(*arrays, *arguments, **options)
    )


def either(name, inputs, function, **settings):
    """`function(module, *arrays)` is written for NumPy and Treadle alike."""
    ours, theirs = functools.partial(function, xp), functools.partial(function, np)
    return Case(f"array.{name}", theirs, inputs, function=ours, **{"dtypes": ALL, **settings})


def assigned(module, x, key, value):
    result = module.asarray(x, copy=True)
    result[key] = value
    return result


def put_along_axis(module, x, indices, values):
    result = module.asarray(x, copy=True)
    module.put_along_axis(result, indices, values, axis=1)
    return result


def add_at(x, indices, values):
    result = x.copy()
    np.add.at(result, (slice(None, None, -1), indices), values)
    return result


def diag_embed(x, k):
    size = x.shape[-1] + abs(k)
    result = np.zeros((*x.shape[:-1], size, size), x.dtype)
    for batch in np.ndindex(x.shape[:-1]):
        result[batch] = np.diag(x[batch], k)
    return result


def sliding_windows(x, axis, step, dilation):
    windows = np.lib.stride_tricks.sliding_window_view(x, 2 * dilation + 1, axis)
    return np.take(windows, range(0, windows.shape[axis], step), axis)[..., ::dilation]


def descending_order(x, axis):
    """Stable, which the ascending order reversed is not."""
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)


def top_k(x, k, axis, largest):
    order = descending_order(x, axis) if largest else np.argsort(x, axis, stable=True)
    indices = np.take(order, np.arange(k), axis)
    if k > x.shape[axis]:
        raise ValueError("k is too large")
    return np.take_along_axis(x, indices, axis), indices


def unique_all(x):
    values, indices, inverse, counts = np.unique(x, True, True, True, equal_nan=False)
    return values, indices, inverse.reshape(x.shape), counts


CREATION = [
    like_numpy(
        "arange", [Input(())], lambda f, x: f(2, 20, 3, dtype=x.dtype), dtypes=NUMBERS, order=0
    ),
    like_numpy(
        "arange fractions",
        [Input(())],
        lambda f, x: f(1, -1.1, -0.25, dtype=x.dtype),
        dtypes=FLOATS,
        order=0,
    ),
    made("linspace", 0, 10, 7),
    made("linspace open", 10, 0, 4, endpoint=False),
    made("eye", 3, 4, k=2),
    made("eye outside", 2, k=-5),
    made("tri", 4, 3, k=-1),
    like_numpy("full_like", [MATRIX], lambda f, x: f(x, 1), order=0),
    given("tril", [BLOCK], k=1),
    given("triu", [BLOCK], k=-1),
    given("diag vector", [Input((3,))], -1),
    given("diag matrix", [MATRIX], 2),
    given("diagflat", [Input((2, 2))], 1),
    Case("array.diag_embed", diag_embed, [Input((2, 3))], options={"k": 1}, dtypes=ALL),
    given("meshgrid", [Input((2,)), Input((3,)), Input((2,))]),
    given("meshgrid ij", [Input((2,)), Input((3,))], indexing="ij"),
    Case(
        "array.one_hot",
        lambda indices: np.eye(4)[indices],
        [positions((2, 3), 0, 4, "uint8")],
        function=lambda indices: xp.one_hot(indices, 4),
        dtypes=["float32"],
        order=0,
    ),
]

MANIPULATION = [
    joined("concat", [MATRIX, Input((3, 2)), MATRIX], axis=-1),
    joined("concat flat", [MATRIX, VECTOR], axis=None),
    joined("stack", [MATRIX, MATRIX], axis=1),
    joined("hstack", [VECTOR, Input((2,))]),
    joined("vstack", [Input((4,)), MATRIX]),
    joined("dstack", [MATRIX, Input((3, 4, 2))]),
    given("split", [MATRIX], 2, axis=1),
    given("split at", [BLOCK], [1, -1, 9], axis=2),
    given("split overlapping", [VECTOR], [4, 1]),
    given("unstack", [BLOCK], axis=1),
    either("unstack partly used", [MATRIX], lambda module, x: module.unstack(x)[1]),
    given("repeat", [BLOCK], 2, axis=1),
    given("repeat flat", [MATRIX], 3),
    like_numpy(
        "repeat each",
        [MATRIX, positions((3,), 0, 4)],
        lambda f, x, counts: f(x, counts, axis=0),
        **NEEDS_AXIS,
        compiles=False,
    ),
    given("tile", [Input((2, 3))], (2, 1, 3)),
    given("tile last", [Input((2, 3))], (2,)),
    given("roll", [BLOCK], (7, -1, 1), axis=(2, 1, 2)),
    given("roll flat", [MATRIX], -5),
    given("pad", [MATRIX], ((1, 0), (2, 1)), constant_values=1),
    Case(
        "array.flatten",
        lambda x: x.reshape(x.shape[0], x.shape[1] * x.shape[2]),
        [BLOCK],
        function=lambda x: xp.flatten(x, 1),
        dtypes=ALL,
    ),
    given("moveaxis", [BLOCK], (0, -1), (1, 0)),
    given("pad evenly", [MATRIX], 1),
    given("atleast_3d", [VECTOR]),
    given("broadcast_arrays", [Input((3, 1)), Input((2, 1, 4))]),
    given("diagonal", [BLOCK], -1, 2, 0),
    *(
        Case(
            f"array.sliding_windows {axis}",
            sliding_windows,
            [Input((8, 5))],
            function=lambda x, **options: xp.sliding_windows(x, 3, **options),
            options={"axis": axis, "step": step, "dilation": step},
            dtypes=ALL,
        )
        for axis, step in [(0, 2), (1, 1)]
    ),
]

INDEXING = [
    either("Array.__getitem__ view", [BLOCK], lambda _, x: x[-1, None, ::-2, ..., 1:]),
    either(
        "Array.__getitem__ apart",
        [BLOCK, positions((2, 1), -2, 2), positions((5,), 0, 4, "uint8")],
        lambda _, x, first, last: x[first, 1:, last],
    ),
    either(
        "Array.__getitem__ mask",
        [BLOCK, Input((3, 4), dtype="bool")],
        lambda _, x, mask: x[:, mask],
        compiles=False,
    ),
    either(
        "Array.__setitem__ view",
        [BLOCK, Input((3, 1))],
        lambda module, x, value: assigned(module, x, np.s_[1, :, ::-2], value),
    ),
    either(
        "Array.__setitem__ repeated",
        [MATRIX, positions((6,), -4, 4), Input((6,))],
        lambda module, x, columns, value: assigned(module, x, (1, columns), value),
    ),
    either(
        "Array.__setitem__ mask",
        [BLOCK, Input((3,), dtype="bool"), Input(())],
        lambda module, x, mask, value: assigned(module, x, (0, mask), value),
    ),
    given("take", [BLOCK, positions((2, 5), -3, 3, "int32")], axis=1),
    given("take wrapped", [MATRIX, positions((6,), -30, 30)], mode="wrap"),
    like_numpy(
        "take clipped",
        [MATRIX, positions((6,), -3, 9)],
        options={"axis": 0, "mode": "clip"},
        **NEEDS_AXIS,
    ),
    given("take_along_axis", [BLOCK, positions((1, 5, 4), -3, 3)], axis=1),
    given("take_along_axis broadcast", [Input((1, 4)), positions((3, 2), 0, 4)], axis=-1),
    either("put_along_axis", [MATRIX, positions((3, 5), -4, 4), Input((5,))], put_along_axis),
    Case(
        "array.add_at",
        add_at,
        [MATRIX, positions((6,), -4, 4), Input((3, 6))],
        function=lambda x, indices, values: xp.add_at(x, np.s_[::-1, indices], values),
        dtypes=ALL,
    ),
    like_numpy("nonzero", [with_zeros((2, 3, 4))], order=0, compiles=False),
]

SORTING = [
    given("sort", [distinct((2, 5, 3))], axis=1),
    like_numpy("sort special", [special((2, 70))], dtypes=FLOATS, order=0),
    like_numpy(
        "argsort",
        [Input((70, 2), -100, 100)],
        options={"axis": 0, "stable": True},
        order=0,
        **NEEDS_AXIS,
    ),
    like_numpy(
        "argsort special",
        [special((2, 70))],
        options={"stable": True},
        dtypes=FLOATS,
        order=0,
        **NEEDS_AXIS,
    ),
    Case(
        "array.argsort descending",
        lambda x: descending_order(x, -1),
        [special((3, 20))],
        function=lambda x: xp.argsort(x, descending=True),
        order=0,
    ),
    Case(
        "array.top_k",
        top_k,
        [distinct((5, 3))],
        function=lambda x, k, **options: xp.top_k(x, k, **options),
        options={"k": 2, "axis": 0, "largest": False},
        dtypes=ALL,
    ),
    Case(
        "array.top_k few",
        top_k,
        [special((2, 100))],
        function=lambda x, k, **options: xp.top_k(x, k, **options),
        options={"k": 3, "axis": 1, "largest": True},
        order=0,
    ),
    *(
        case
        for name in ["argmax", "argmin", "nanargmax", "nanargmin"]
        for case in [
            like_numpy(name, [BLOCK], options={"axis": 1}, order=0),
            like_numpy(f"{name} flat", [BLOCK], options={"keepdims": True}, order=0),
            like_numpy(
                f"{name} special",
                [special((9, 7))],
                options={"axis": -1, "keepdims": True},
                **NEEDS_AXIS,
                dtypes=FLOATS,
                order=0,
            ),
        ]
    ),
    either(
        "searchsorted",
        [Input((9,)), MATRIX],
        lambda module, x, sought: module.searchsorted(module.sort(x), sought),
        order=0,
    ),
    either(
        "searchsorted right",
        [special((9,)), special((3, 4))],
        lambda module, x, sought: module.searchsorted(
            x, sought, side="right", sorter=module.argsort(x)
        ),
        dtypes=FLOATS,
        order=0,
    ),
    like_numpy("isin", [Input((3, 4), 0, 9), Input((2, 2), 0, 9)], order=0),
    like_numpy(
        "isin special",
        [special((20,)), special((6,))],
        options={"invert": True},
        dtypes=FLOATS,
        order=0,
    ),
    Case("array.unique_values", np.unique, [distinct((2, 3))], dtypes=ALL, compiles=False),
    Case("array.unique_all", unique_all, [with_zeros((3, 4))], dtypes=ALL, order=0, compiles=False),
    *(
        Case(name, reference, [with_zeros((3, 4))], dtypes=ALL, order=0, compiles=False)
        for name, reference in [
            ("array.unique_counts", lambda x: unique_all(x)[::3]),
            ("array.unique_inverse", lambda x: unique_all(x)[::2]),
        ]
    ),
    Case("array.unique_all special", unique_all, [special((5, 6))], order=0, compiles=False),
]

SCANS = [
    like_numpy("cumulative_sum", [BLOCK], options={"axis": 1}),
    like_numpy("cumulative_sum initial", [VECTOR], options={"include_initial": True}),
    like_numpy("cumulative_prod", [MATRIX], options={"axis": 0, "include_initial": True}),
    like_numpy("cumulative_prod zeros", [with_zeros((4, 5))], options={"axis": -1}, dtypes=FLOATS),
    like_numpy("diff", [BLOCK], options={"n": 2}, tolerance=4),
    like_numpy(
        "diff joined",
        [MATRIX, Input(()), Input((2, 4))],
        lambda diff, x, before, after: diff(x, axis=0, prepend=before, append=after),
    ),
]

CASES = [*CREATION, *MANIPULATION, *INDEXING, *SORTING, *SCANS]
