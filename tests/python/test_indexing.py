"""Seeded random subscripts against NumPy, and what goes wrong with indices."""

import numpy as np
import pytest

import treadle
import treadle.array as xp

DTYPES = ["bool", "int8", "uint16", "float16", "float32", "int64", "float64"]


def random_slice(rng, size):
    start, stop = (
        None if rng.random() < 0.6 else int(rng.integers(-size - 2, size + 3)) for _ in "ab"
    )
    return slice(start, stop, [None, None, 1, 2, -1, -3][rng.integers(6)])


def random_subscript(rng, shape):
    """Mostly valid: tensors may fail to broadcast, and a few positions are out of range."""
    entries, axis = [], 0
    common = tuple(rng.integers(1, 4, rng.integers(3)))
    while axis < len(shape) and rng.random() < 0.9:
        kind, size = rng.integers(10), shape[axis]
        reach = max(size + int(rng.random() < 0.03), 1)
        used = 1
        if kind < 3:
            entries.append(random_slice(rng, size))
        elif kind == 3:
            entries.append(int(rng.integers(-reach, reach)))
        elif kind < 7:
            sizes = [each if rng.random() < 0.7 else 1 for each in common[rng.integers(2) :]]
            dtype = np.dtype(["int64", "int8", "int32", "uint8", "uint64"][rng.integers(5)])
            entries.append(rng.integers(-reach * (dtype.kind == "i"), reach, sizes, dtype=dtype))
        elif kind == 7:
            used = int(rng.integers(3))
            entries.append(np.asarray(rng.random(shape[axis : axis + used]) < 0.7))
        elif kind == 8 or any(entry is ... for entry in entries):
            entries.append(None)
            used = 0
        else:
            entries.append(...)
            used = int(rng.integers(len(shape) - axis + 1))
        axis += used
    if any(entry is ... for entry in entries):
        entries += [slice(None)] * (len(shape) - axis)
    return tuple(entries)


def ours(subscript):
    return tuple(xp.asarray(each) if isinstance(each, np.ndarray) else each for each in subscript)


def random_values(rng, shape, dtype):
    """Small whole numbers, so that sums are exact, in a random layout."""
    order = rng.permutation(len(shape))
    values = np.empty([shape[axis] for axis in order], dtype).transpose(np.argsort(order))
    values[...] = rng.integers(0, 8, shape)
    return values[::-1] if shape and rng.random() < 0.3 else values


def examples(seed, count, dtypes=DTYPES):
    """Yields a generator, an array, and a subscript that NumPy takes."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        shape = tuple(int(size) for size in rng.choice([0, *[1, 2, 3, 4] * 6], rng.integers(5)))
        x = random_values(rng, shape, dtypes[rng.integers(len(dtypes))])
        subscript = random_subscript(rng, shape)
        try:
            x[subscript]
        except IndexError:
            # Beside a mask that selects nothing no index is used, yet NumPy checks those of rank 0.
            masks = [each for each in subscript if getattr(each, "dtype", None) == np.dtype(bool)]
            if all(mask.any() for mask in masks):
                with pytest.raises(treadle.IndexError):
                    xp.asarray(x)[ours(subscript)]
        else:
            yield rng, x, subscript


def value_for(rng, selected):
    shape = [size if rng.random() < 0.8 else 1 for size in selected.shape[rng.integers(2) :]]
    return random_values(rng, shape if rng.random() < 0.8 else (), selected.dtype)


def assert_same(actual, expected, subscript):
    np.testing.assert_array_equal(np.asarray(actual), expected, str(subscript), strict=True)


def test_subscripts_select_what_numpy_selects():
    for _, x, subscript in examples(1, 3000):
        selected = np.asarray(xp.asarray(x)[ours(subscript)])
        assert_same(selected, x[subscript], subscript)
        is_basic = not any(isinstance(each, np.ndarray) for each in subscript)
        assert np.shares_memory(selected, x) == (is_basic and selected.size > 0)


def test_assignments_write_what_numpy_writes():
    for rng, x, subscript in examples(2, 3000):
        value = value_for(rng, x[subscript])
        # NumPy doesn't promise which of several writes wins, so they are done one by one.
        places = np.arange(x.size).reshape(x.shape)[subscript]
        expected = x.flatten()
        for place, each in zip(places.flat, np.broadcast_to(value, places.shape).flat, strict=True):
            expected[place] = each
        xp.asarray(x)[ours(subscript)] = xp.asarray(value)
        assert_same(x.ravel(), expected, subscript)


def test_add_at_adds_every_value():
    for rng, x, subscript in examples(3, 1500):
        value = value_for(rng, x[subscript])
        added = xp.add_at(xp.asarray(x), ours(subscript), xp.asarray(value))
        expected = x.flatten()
        places = np.arange(x.size).reshape(x.shape)[subscript]
        np.add.at(expected, places.ravel(), np.broadcast_to(value, places.shape).ravel())
        assert_same(added, expected.reshape(x.shape), subscript)


def test_selections_and_assignments_have_second_gradients():
    for rng, x, subscript in examples(4, 150, ["float64"]):

        def function(x, value, subscript=ours(subscript)):  # noqa: B008
            written = x + 0
            written[subscript] = value * value
            return written * xp.sum(x[subscript] ** 2)

        if x.size <= 24:
            arguments = xp.asarray(x / 8), xp.asarray(value_for(rng, x[subscript]) / 8)
            treadle.check_gradients(function, *arguments, order=2)


@pytest.mark.parametrize(
    "write",
    [
        lambda x, order: x.__setitem__(order, x),
        lambda x, order: x.__setitem__(order, x[::-1]),
        lambda x, order: x.__setitem__(x, order),
        lambda x, order: x.__setitem__(slice(1, None), x[:-1]),
        lambda x, order: x.__setitem__(x > 1, x[2:]),
    ],
)
def test_a_write_reads_its_operands_before_changing_them(write):
    x, order = np.array([3, 0, 4, 1, 2]), np.array([1, 2, 3, 4, 0])

    class Copying(np.ndarray):
        def __setitem__(self, key, value):
            super().__setitem__(key if isinstance(key, slice) else key.copy(), value.copy())

    expected = x.copy()
    write(expected.view(Copying), order)
    write(xp.asarray(x), xp.asarray(order))
    np.testing.assert_array_equal(x, expected)


def test_compiled_writes_follow_each_calls_indices_and_masks():
    @treadle.compile
    def update(x, rows):
        x[rows, 1:] = x[0, :-1]
        x[x > 6] = -1

    for rows in ([2, 0], [1, 1]):
        x = np.arange(9.0).reshape(3, 3)
        expected = x.copy()
        expected[rows, 1:] = x[0, :-1]
        expected[expected > 6] = -1
        update(xp.asarray(x), xp.asarray(rows))
        np.testing.assert_array_equal(x, expected)
    with pytest.raises(treadle.IndexError, match="index 3 is out of range for axis 0"):
        update(xp.asarray(x), xp.asarray([3, 0]))


def test_a_lazy_scope_reads_a_mask_once_it_is_computed():
    x = xp.asarray([3, 1, 3, 2])
    with treadle.lazy():
        large = x > 1
        with pytest.raises(treadle.RecordingError, match="indexing with a mask"):
            x[large]
        treadle.eval()
        chosen, distinct = x[large], xp.unique_values(x)
    assert (chosen.tolist(), distinct.tolist()) == ([3, 3, 2], [1, 2, 3])


def test_extreme_slices_and_indices_stay_in_range():
    x = np.arange(5)
    extremes = [None, -(2**63), 2**63 - 1]
    for bounds in [slice(a, b, c) for a in extremes for b in extremes for c in extremes]:
        np.testing.assert_array_equal(xp.asarray(x)[bounds], x.tolist()[bounds])
    for far in (np.array([-(2**63), 2**63 - 1]), np.array([2**64 - 2], np.uint64)):
        wrapped = xp.take(xp.asarray(x), xp.asarray(far), mode="wrap")
        np.testing.assert_array_equal(wrapped, [each % 5 for each in far.tolist()])
        with pytest.raises(treadle.IndexError, match=f"take: index {far[0]} is out of range"):
            xp.take(xp.asarray(x), xp.asarray(far))


@pytest.mark.parametrize(
    ("subscript", "message"),
    [
        ((0, -4), "index -4 is out of range for axis 1 with size 3"),
        ((None, 0, np.array([0, 3])), "index 3 is out of range for axis 1 with size 3"),
        ((0, 0, 0), r"3 axes are indexed, but the shape is \[2, 3\]"),
        ((..., ...), "one ellipsis"),
        ((np.ones(3, bool),), r"mask of shape \[3\] doesn't match shape \[2, 3\]"),
        ((np.zeros(2, int), np.zeros(3, int)), r"\[2\].*\[3\]"),
        ((np.zeros(2),), "not float64"),
        ((None,) * 9, "more than 10 axes"),
    ],
)
def test_a_bad_subscript_is_named_and_writes_nothing(subscript, message):
    x = xp.zeros((2, 3))
    with pytest.raises(treadle.IndexError, match=f"index: .*{message}"):
        x[ours(subscript)]
    with pytest.raises(treadle.IndexError, match=f"assign_at: .*{message}"):
        x[ours(subscript)] = 1
    assert not np.asarray(x).any()


def test_writes_that_cannot_be_right_are_refused():
    x, rows = xp.zeros((2, 3)), xp.asarray([0, 1])
    with pytest.raises(treadle.ArgumentError, match=r"shape \[2\] .* shape \[2, 3\]"):
        x[rows] = xp.ones(2)
    with pytest.raises(treadle.ArgumentError, match="overlap"):
        xp.broadcast_to(x[0], (2, 3))[rows] = 1
    x.requires_grad = True
    with pytest.raises(treadle.GradientError, match="leaf"):
        x[rows] = 1
    y = x + 1
    with pytest.raises(treadle.GradientError, match="shares its memory"):
        y[0][rows] = 1
