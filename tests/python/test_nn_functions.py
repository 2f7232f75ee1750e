"""What the table of op cases can't show: extreme values, state, 16-bit losses and errors."""

import math
import re

import numpy as np
import pytest

import treadle
import treadle.array as xp
from treadle import ArgumentError, DTypeError, nn
from treadle.nn import functional

WIDE = pytest.mark.parametrize("dtype", [xp.float32, xp.float64])


def value_and_gradient(function, values, dtype=xp.float32):
    x = nn.Parameter(xp.asarray(values, dtype=dtype))
    result = function(x)
    result.sum().backward()
    return result.tolist(), x.grad.tolist()


@WIDE
def test_huge_logits_give_exact_losses_and_gradients(dtype):
    def check(loss, values, expected, gradient):
        assert value_and_gradient(loss, values, dtype) == (expected, gradient)

    def labelled(x):
        return functional.cross_entropy(x, xp.asarray(1))

    def binary(x):
        return functional.binary_cross_entropy_with_logits(x, xp.ones(2), reduction="none")

    check(labelled, [1e4, -1e4, -math.inf], 2e4, [1, -1, 0])
    check(binary, [1e4, -1e4], [0, 1e4], [0, -1])
    check(functional.softplus, [1e4, -1e4], [1e4, 0], [1, 0])
    check(functional.elu, [1e4, -1e4], [1e4, -1], [1, 0])
    check(functional.silu, [1e4, -1e4], [1e4, 0], [1, 0])
    check(lambda x: functional.gelu(x, "tanh"), [1e4, -1e4], [1e4, 0], [1, 0])


def test_certain_probabilities_give_finite_losses_and_gradients():
    def loss(x):
        return functional.binary_cross_entropy(x, xp.asarray([0.0, 1, 1, 0]), reduction="none")

    assert value_and_gradient(loss, [0, 1, 0, 1]) == ([0, 0, 100, 100], [1, -1, 0, 0])


@WIDE
def test_a_batch_of_ignored_labels_has_no_gradient(dtype):
    def loss(x):
        return functional.cross_entropy(x, xp.asarray([-100]))

    value, gradient = value_and_gradient(loss, [[1, 2]], dtype)
    assert math.isnan(value)
    assert gradient == [[0, 0]]


def test_a_constant_vector_normalizes_to_zeros_with_a_finite_gradient():
    for function in (functional.normalize, functional.z_score_normalize):
        values, gradient = value_and_gradient(function, [[0, 0]])
        assert values == [[0, 0]]
        assert np.isfinite(gradient).all()


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16])
def test_losses_of_16_bit_floats_are_float32(dtype):
    x = xp.full((3, 4), 512, dtype=dtype)
    squares = functional.mse_loss(x, -x)
    entropy = functional.cross_entropy(x, xp.arange(3))
    assert (squares.dtype, entropy.dtype) == (xp.float32, xp.float32)
    assert (squares.item(), entropy.item()) == (2**20, pytest.approx(math.log(4)))


@WIDE
def test_max_pool_passes_nan_on_and_sends_a_tie_to_the_first(dtype):
    def pool(x):
        return functional.max_pool2d(x, 2)

    values, gradient = value_and_gradient(pool, [[[0, 1, math.nan, 5], [1, 1, 7, 2]]], dtype)
    np.testing.assert_array_equal(values, [[[1, math.nan]]])
    assert gradient == [[[0, 1, 1, 0], [0, 0, 0, 0]]]


@WIDE
def test_batch_norm_moves_its_statistics_in_place_despite_a_large_mean(dtype):
    x = np.random.default_rng(0).normal(1000, 2, (50, 3, 7)).astype(np.float32)
    mean, variance = xp.zeros(3, dtype=dtype), xp.ones(3, dtype=dtype)
    functional.batch_norm(xp.asarray(x, dtype=dtype), mean, variance, training=True, momentum=0.25)
    np.testing.assert_allclose(mean, x.mean((0, 2), np.float64) / 4, rtol=1e-6)
    np.testing.assert_allclose(variance, 0.75 + x.var((0, 2), np.float64, ddof=1) / 4, rtol=1e-4)


def test_dropout_keeps_its_share_and_the_mean():
    treadle.random.seed(0)
    x = xp.ones(20_000)
    dropped = np.asarray(functional.dropout(x, 0.75))
    assert set(dropped) == {0, 4}
    assert dropped.mean() == pytest.approx(1, abs=0.05)
    assert functional.dropout(x, 1).max().item() == 0
    assert functional.dropout(x, 0.75, training=False).min().item() == 1


def test_the_padding_row_gets_no_gradient():
    def rows(weight):
        return functional.embedding(xp.asarray([2, 0, 0]), weight, padding_idx=-1)

    assert value_and_gradient(rows, [[1], [2], [3]]) == ([[3], [1], [1]], [[2], [0], [0]])


def test_same_padding_puts_the_odd_zero_last():
    x, weight = xp.asarray([[1.0, 2, 4]]), xp.ones((1, 1, 2))
    assert functional.conv1d(x, weight, padding="same").tolist() == [[3, 6, 4]]
    assert functional.conv1d(x, weight, padding="valid").tolist() == [[3, 6]]


def ones(*shape):
    return xp.ones(shape)


IMAGE, FILTERS = ones(2, 4, 5, 5), ones(6, 4, 3, 3)
ERRORS = {
    "linear(ones(2, 3), ones(4, 5))": (ArgumentError, "not [2, 3] and [4, 5]"),
    "linear(ones(2, 3), ones(4, 3), ones(3))": (ArgumentError, "bias must have shape [4], not [3]"),
    "softmax(xp.arange(3))": (DTypeError, "softmax: needs a floating-point tensor, not int64 [3]"),
    "log_softmax(ones(3), 1)": (IndexError, "log_softmax: axis 1"),
    "gelu(ones(3), 'fast')": (ArgumentError, "not 'fast'"),
    "dropout(ones(3), math.nan)": (ArgumentError, "dropout: p must be from 0 to 1, not nan"),
    "embedding(xp.asarray([-1]), ones(3, 2))": (IndexError, "embedding: index -1"),
    "embedding(xp.asarray([0]), ones(0, 2))": (IndexError, "below 0"),
    "embedding(ones(1), ones(3, 2))": (DTypeError, "must be integers, not float32 [1]"),
    "conv2d(ones(2, 3, 5, 5), FILTERS)": (ArgumentError, "[2, 3, 5, 5] has 3 channels"),
    "conv2d(ones(5, 5), FILTERS)": (ArgumentError, "conv2d: the input must have 4 axes"),
    "conv2d(IMAGE, ones(6, 4, 3))": (ArgumentError, "as many axes"),
    "conv2d(IMAGE, FILTERS, dilation=3)": (ArgumentError, "doesn't fit in sizes [5, 5]"),
    "conv2d(IMAGE, FILTERS, stride=0)": (ArgumentError, "stride must be from 1"),
    "conv2d(IMAGE, FILTERS, stride=(1, 1, 1))": (ArgumentError, "one number or 2"),
    "conv2d(IMAGE, FILTERS, padding=2**62)": (ArgumentError, "padding must be from 0"),
    "conv2d(IMAGE, FILTERS, padding=2**30)": (ArgumentError, "too large"),
    "conv2d(IMAGE, FILTERS, stride=2, padding='same')": (ArgumentError, "needs stride 1"),
    "conv2d(IMAGE, FILTERS, groups=0)": (ArgumentError, "groups must divide"),
    "conv_transpose2d(IMAGE, ones(4, 1, 1, 1), padding=3)": (ArgumentError, "leaves nothing"),
    "conv_transpose2d(IMAGE, ones(4, 1, 1, 1), output_padding=1)": (ArgumentError, "below the"),
    "max_pool2d(IMAGE, 6)": (ArgumentError, "max_pool: kernel [6, 6]"),
    "max_pool2d(IMAGE, 2, 1, 1, 6)": (ArgumentError, "dilation [6, 6] must be within"),
    "avg_pool2d(IMAGE, 3, padding=2)": (ArgumentError, "at most half of the kernel"),
    "batch_norm(IMAGE, None, None)": (ArgumentError, "needs running_mean and running_var"),
    "batch_norm(IMAGE, ones(4), ones(5))": (ArgumentError, "running_var must have shape [4]"),
    "batch_norm(ones(1, 3), None, None, training=True)": (ArgumentError, "more than one value"),
    "layer_norm(IMAGE, (4, 5))": (ArgumentError, "normalized_shape [4, 5]"),
    "rms_norm(IMAGE, 5, ones(4))": (ArgumentError, "weight must have shape [5], not [4]"),
    "normalize(IMAGE, 0)": (ArgumentError, "p must be positive"),
    "scaled_dot_product_attention(IMAGE, FILTERS, FILTERS)": (ArgumentError, "needs queries"),
    "scaled_dot_product_attention(IMAGE, *[ones(2, 3, 5, 5)] * 2)": (
        ArgumentError,
        "4 query heads",
    ),
    "scaled_dot_product_attention(*[IMAGE] * 3, ones(4, 5))": (ArgumentError, "[4, 5]"),
    "scaled_dot_product_attention(*[IMAGE] * 3, xp.arange(5))": (DTypeError, "bools or floats"),
    "mse_loss(ones(3, 1), ones(3))": (ArgumentError, "target must have shape [3, 1], not [3]"),
    "l1_loss(ones(3), ones(3), weight=ones(2, 3))": (ArgumentError, "must broadcast to [3]"),
    "huber_loss(ones(3), ones(3), reduction='all')": (ArgumentError, "huber_loss: reduction"),
    "cross_entropy(ones(2, 3), xp.asarray([0, 3]))": (IndexError, "cross_entropy: index 3"),
    "cross_entropy(ones(2, 3), xp.arange(3))": (ArgumentError, "labels must have shape [2]"),
    "cross_entropy(ones(2, 3), ones(2))": (ArgumentError, "probabilities must have shape [2, 3]"),
    "nll_loss(ones(2, 3), xp.asarray([0, -1]))": (IndexError, "nll_loss: index -1"),
    "accuracy(ones(2, 3), xp.asarray([0, 3]))": (IndexError, "accuracy: index 3"),
    "nn.Linear(-1, 2)": (ArgumentError, "Linear: in_features must be at least 0, not -1"),
    "nn.Conv2d(4, 6, 3, groups=4)": (ArgumentError, "Conv2d: groups must divide"),
    "nn.Conv2d(4, 6, 3.0)": (TypeError, "Conv2d: kernel_size must be an integer"),
    "nn.Embedding(3, 2, 3)": (IndexError, "padding_idx 3"),
    "nn.MultiheadAttention(6, 4)": (ArgumentError, "doesn't divide into 4 heads"),
    "nn.Sequential(relu)": (TypeError, "must be a Module"),
    "nn.Linear(1, 1).to('cuda')": (TypeError, "use to_device('cuda')"),
    "nn.Linear(1, 1).to(xp.int8)": (DTypeError, "not int8"),
}


@pytest.mark.parametrize("call", ERRORS)
def test_a_wrong_argument_is_named(call):
    kind, message = ERRORS[call]
    with pytest.raises(kind, match=re.escape(message)) as caught:
        eval(call, vars(functional) | globals())
    assert isinstance(caught.value, treadle.Error)


def test_a_compiled_loss_checks_its_labels_at_each_call():
    loss = treadle.compile(lambda x, labels: functional.cross_entropy(x, labels))
    assert loss(ones(1, 2), xp.asarray([1])).item() == pytest.approx(math.log(2))
    with pytest.raises(treadle.IndexError, match="cross_entropy: index 2"):
        loss(ones(1, 2), xp.asarray([2]))
