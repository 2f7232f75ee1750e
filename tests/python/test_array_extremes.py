"""Values that a narrower dtype on the way would spoil, and sizes that only broadcasting allows."""

import operator
import statistics

import pytest

import treadle
import treadle.array as xp
from treadle import random

SECONDS = [1_700_000_000, 1_700_000_001, 1_700_000_002, 1_700_000_060]


@pytest.mark.parametrize("dtype", [xp.int32, xp.uint32, xp.int64])
def test_the_spread_of_large_integers_is_not_rounded_away(dtype):
    x = xp.asarray(SECONDS, dtype=dtype)
    assert xp.var(x).dtype == xp.float32
    assert xp.var(x).item() == pytest.approx(statistics.pvariance(SECONDS))
    assert xp.std(x, correction=1).item() == pytest.approx(statistics.stdev(SECONDS))


def test_large_integers_are_searched_for_floats_exactly():
    assert xp.searchsorted(xp.asarray(SECONDS), SECONDS[1] + 0.5).item() == 2
    assert xp.isin(xp.asarray([2**24, 2**24 + 1]), xp.asarray([2.0**24])).tolist() == [True, False]


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_uint64_and_int64_compare_exactly(name):
    compare = getattr(operator, name)
    unsigned = [0, 2**53, 2**63 - 1, 2**63, 2**64 - 1]
    signed = [-(2**63), -1, 0, 2**53 + 1, 2**63 - 2, 2**63 - 1]
    column, row = xp.asarray(unsigned, dtype=xp.uint64)[:, None], xp.asarray(signed)
    assert compare(column, row).tolist() == [[compare(u, s) for s in signed] for u in unsigned]
    assert compare(row, column).tolist() == [[compare(s, u) for s in signed] for u in unsigned]


def test_float16_is_scaled_by_numbers_beyond_its_range():
    x = xp.asarray([0, 0.25, -(2.0**-10)], dtype=xp.float16)
    for scale in (lambda x: x * 2**16, treadle.compile(lambda x: x / 2.0**-16)):
        assert (scale(x).dtype, scale(x).tolist()) == (xp.float16, [0, 2**14, -64])
    x /= 2**17
    assert x.tolist() == [0, 2.0**-19, 0]
    gradient = treadle.grad(lambda x: xp.sum(x * 2**17) / 16)(x)
    assert (gradient.dtype, gradient.tolist()) == (xp.float16, [2**13] * 3)


def test_a_large_loss_scale_leaves_a_float16_gradient():
    x = xp.ones(2, dtype=xp.float16)
    x.requires_grad = True
    xp.sum(xp.astype(x, xp.float32) / 8).backward(loss_scale=2**16)
    assert x.grad.tolist() == [0.125, 0.125]


def test_uniform_refuses_bounds_beyond_float16():
    with pytest.raises(treadle.ArgumentError, match="uniform: can't draw float16"):
        random.uniform(4, 0, 1e6, dtype=xp.float16)


def test_an_endless_product_is_refused():
    row = xp.broadcast_to(xp.ones(()), (1, 2**59 - 8))
    with pytest.raises(treadle.UnsupportedError, match=rf"matmul: \[1, {2**59 - 8}\] by"):
        row @ row.T


def test_many_differences_of_nothing_end_at_once():
    assert xp.diff(xp.empty((2**50, 0)), axis=0, n=2**50 - 3).shape == (3, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xp.zeros((2, -1)), r"^zeros: shape \[2, -1\]"),
        (lambda: xp.eye(2**40), rf"^eye: shape \[{2**40}, "),
        (lambda: random.normal(-1), r"^normal: shape \[-1\]"),
        (lambda: xp.stack([xp.ones((1,) * 10)]), "^stack: .* 10 axes, not 11"),
    ],
)
def test_an_impossible_shape_names_the_function(call, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        call()
