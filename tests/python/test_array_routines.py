"""What the table of op cases can't show of creation, manipulation, sorting and scans."""

import numpy as np
import pytest

import treadle
import treadle.array as xp


@pytest.mark.parametrize(
    ("bounds", "dtype"),
    [
        ((5, 0), "int64"),
        ((5, -6, -5), "int8"),
        ((-(2**63), 2**63 - 1, 2**62), "int64"),
        ((2**64 - 1, 2**63 - 1, -(2**62)), "uint64"),
    ],
)
def test_integer_ranges_are_exact_to_the_ends_of_their_dtype(bounds, dtype):
    assert xp.arange(*bounds, dtype=getattr(xp, dtype)).tolist() == list(range(*bounds))


def test_a_join_promotes_and_each_gradient_has_its_parts_dtype():
    narrow, wide = xp.ones(2, dtype=xp.float16), xp.ones(1, dtype=xp.float64)
    narrow.requires_grad = wide.requires_grad = True
    whole = xp.concat([narrow, xp.asarray([7]), wide])
    assert (whole.dtype, whole.tolist()) == (xp.float64, [1, 1, 7, 1])
    xp.sum(whole * xp.arange(4)).backward()
    assert (narrow.grad.dtype, narrow.grad.tolist(), wide.grad.tolist()) == (
        xp.float16,
        [0, 1],
        [3],
    )


def test_gradients_reach_each_of_many_parts():
    def total(x):
        return xp.sum(xp.stack([row * i for i, row in enumerate(xp.unstack(x))]))

    assert treadle.grad(total)(xp.ones(100)).tolist() == list(range(100))


def test_copies_share_no_memory_even_when_nothing_changes():
    x = np.arange(3)
    array = xp.asarray(x)
    copies = [
        xp.concat([array]),
        xp.tile(array, (1, 1)),
        xp.repeat(array, 1),
        xp.roll(array, 0),
        xp.pad(array, 0),
        xp.diff(array, n=0),
        *xp.meshgrid(array),
    ]
    assert not any(np.shares_memory(np.asarray(each), x) for each in copies)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float64"])
def test_a_view_as_another_dtype_shows_the_same_bytes(dtype):
    x = np.arange(24, dtype=np.float32).reshape(4, 6)[::-2, 2:]

    def seen(array):
        return (array + 0).view(getattr(xp, dtype)) + 0

    view = np.asarray(xp.asarray(x).view(getattr(xp, dtype)))
    assert np.shares_memory(view, x)
    np.testing.assert_array_equal(view, x.view(dtype), strict=True)
    np.testing.assert_array_equal(treadle.compile(seen)(xp.asarray(x)), x.view(dtype))


def test_long_sums_of_narrow_floats_lose_nothing():
    assert xp.cumulative_sum(xp.full(10**6, 0.1))[-1].item() == pytest.approx(1e5, rel=1e-6)
    half = xp.zeros(1, dtype=xp.float16)
    assert xp.add_at(half, xp.zeros(4096, dtype=xp.int64), 1).tolist() == [4096]


def test_a_number_that_an_arrays_dtype_cannot_hold_is_still_found_or_not():
    small = xp.asarray([-5, 100], dtype=xp.int8)
    assert xp.searchsorted(small, 1000).item() == 2
    assert xp.isin(small, 356).tolist() == [False, False]


MATRIX = xp.zeros((2, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xp.arange(0, 5, 0), "arange: .* 0 to 5 in steps of 0"),
        (lambda: xp.arange(float("inf")), "arange: .* inf"),
        (lambda: xp.arange(300, dtype=xp.uint8), "arange: .* 300 don't fit in uint8"),
        (lambda: xp.linspace(0, 1, -1), "linspace: .* -1"),
        (lambda: xp.eye(2, -3), "eye: columns can't be -3"),
        (lambda: xp.tril(MATRIX[0]), r"tril: .*\[3\]"),
        (lambda: xp.diag(MATRIX[None]), r"diag: .*\[1, 2, 3\]"),
        (lambda: xp.diag(MATRIX[0], -(2**63)), "diag_embed: k"),
        (lambda: xp.one_hot(xp.asarray([0, -1]), 3), "one_hot: index -1 .* size 3"),
        (lambda: xp.one_hot(MATRIX, 3), "one_hot: .* not float32"),
        (lambda: xp.concat([]), "concat: needs at least one"),
        (lambda: xp.concat([MATRIX, MATRIX.T]), r"concat: .*\[2, 3\] and \[3, 2\].* axis 0"),
        (lambda: xp.stack([MATRIX, MATRIX[0]]), r"stack: .*\[2, 3\] and \[3\]"),
        (lambda: xp.stack([MATRIX], axis=3), "stack: .*3"),
        (lambda: xp.split(MATRIX, 2, axis=1), r"split: axis 1 .*\[2, 3\].* 2 equal"),
        (lambda: xp.repeat(MATRIX, -1), "repeat: .* -1 times"),
        (lambda: xp.repeat(MATRIX, xp.asarray([1, -2]), axis=0), "repeat: .* -2 times"),
        (lambda: xp.repeat(MATRIX, xp.asarray([1, 2]), axis=1), r"repeat: .*\[2\].* axis 1"),
        (lambda: xp.tile(MATRIX, (2**62,)), f"tile: .* {2**62} times"),
        (lambda: xp.roll(MATRIX, (1, 2), axis=0), r"roll: shifts \[1, 2\]"),
        (lambda: xp.pad(MATRIX, -1), "pad: .* -1"),
        (lambda: xp.moveaxis(MATRIX, (0, 1), 0), r"moveaxis: .*\[0, 1\].*\[0\]"),
        (lambda: xp.diagonal(MATRIX, 0, 1, -1), "diagonal: both axes are 1"),
        (lambda: xp.sliding_windows(MATRIX, 4), r"sliding_windows: .*size 4.*\[2, 3\]"),
        (lambda: MATRIX.view(xp.float64), r"view_as: float32 \[2, 3\].* float64"),
        (lambda: MATRIX.view(xp.bool), "view_as: float32 .* bool"),
        (lambda: xp.take(MATRIX, MATRIX), "take: .* not float32"),
        (lambda: xp.take(MATRIX[:0], xp.asarray([0]), mode="clip"), "take: index 0 .* size 0"),
        (lambda: xp.take_along_axis(MATRIX, xp.asarray([0])), r"take_along_axis: .*\[1\]"),
        (lambda: xp.sort(MATRIX, axis=2), "sort: .*2"),
        (lambda: xp.top_k(MATRIX, 4), "top_k: k is 4, but axis 1 has size 3"),
        (lambda: xp.argmax(MATRIX[:0]), r"argmax: .*\[0, 3\]"),
        (lambda: xp.nanargmin(MATRIX / 0), "nanargmin: .*NaN"),
        (lambda: xp.searchsorted(MATRIX, 1), r"searchsorted: .*\[2, 3\]"),
        (lambda: xp.cumulative_sum(MATRIX), r"cumulative_sum: .*\[2, 3\] needs an axis"),
        (lambda: xp.diff(MATRIX, n=-1), "diff: .* -1"),
    ],
)
def test_an_error_names_the_op_and_the_values(call, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        call()


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "min", "max", "all", "any"])
def test_numpys_reductions_take_an_array(name):
    reduce, values = getattr(np, name), np.arange(6.0).reshape(2, 3)
    for options in ({}, {"axis": 1, "keepdims": True}):
        result = reduce(xp.asarray(values), **options)
        assert isinstance(result, np.ndarray | np.generic)
        np.testing.assert_array_equal(result, reduce(values, **options))


class Foreign:
    """Another library's array. As in PyTorch, one element of any shape counts as an integer."""

    def __init__(self, values):
        self.values = np.array(values)

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __index__(self):
        return int(self.values.item())


@pytest.mark.parametrize("key", [1, [1], [1, 0], True, [False, True]])
def test_another_librarys_array_indexes_as_numpys_does(key):
    values = np.arange(6).reshape(2, 3)
    assert xp.asarray(values)[Foreign(key)].tolist() == values[np.array(key)].tolist()


def test_another_librarys_array_is_not_compared_by_identity():
    with pytest.raises(treadle.ArgumentTypeError, match=r"Foreign .* convert it with asarray"):
        xp.ones(2) == Foreign([1, 1])  # noqa: B015
