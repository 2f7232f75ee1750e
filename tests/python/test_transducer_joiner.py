"""The fused joiner against the loss of its logits. tests/gpu runs these on a GPU too."""

import numpy as np
import pytest
from transducer_checks import SCALES, assert_all_close, fused, host, joiner_operands, plain, run

import treadle
import treadle.array as xp
from support.measures import relative_error
from support.transducer import (
    OPTION_SETS,
    joined,
    small_batch,
)
from treadle import transducer
from treadle.nn import functional


def unfused(lists, activation="tanh", **options):
    function = {"tanh": xp.tanh, "relu": functional.relu}[activation]
    return lambda *operands: plain(lists, **options)(joined(*operands, function))


@pytest.mark.parametrize(
    "options",
    [{"activation": "relu"}, *(each for each in OPTION_SETS if "fused_log_softmax" not in each)],
    ids=str,
)
def test_the_joiner_gives_what_its_logits_do_whatever_the_padding(device, options):
    _, lists = small_batch()
    operands = joiner_operands()
    expected = run(unfused(lists, **options), "cpu", *operands, scales=SCALES)
    operands[0][1, 2:] = operands[1][2, 1:] = np.nan
    for dtype, tolerance in [("float64", 1e-11), ("float32", 2e-5)]:
        found = run(fused(lists, **options), device, *operands, dtype=dtype, scales=SCALES)
        assert_all_close(found, expected, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 3e-3), ("bfloat16", 2e-2)])
@pytest.mark.parametrize("columns", [9, 16])
def test_the_joiner_takes_16_bit_floats(device, dtype, tolerance, columns):
    _, lists = small_batch()
    operands = joiner_operands(hidden=24, columns=columns)
    operands = [host(xp.asarray(each, dtype=dtype)) for each in operands]
    found = run(fused(lists), device, *operands, dtype=dtype)
    for ours, theirs in zip(found, run(unfused(lists), "cpu", *operands), strict=True):
        assert relative_error(ours, theirs) < tolerance


@pytest.mark.parametrize(("frames", "labels"), [(90, 50), (3, 700)])
def test_the_joiner_cuts_a_large_lattice_and_skips_only_what_is_negligible(frames, labels):
    """Rows this wide make a patch 256 cells, which is less than a frame of the second shape."""
    operands = joiner_operands(2, frames, labels + 1, hidden=3, columns=8)
    targets = np.random.default_rng(2).integers(1, 8, (2, labels))
    lists = (targets, [frames, frames - 1], [labels - 7, labels])
    expected = run(unfused(lists), "cpu", *operands)
    weight = np.pad(operands[2], [(0, 16384), (0, 0)])
    bias = np.pad(operands[3], (0, 16384), constant_values=-1000)
    *found, of_weight, of_bias = run(
        fused(lists), "cpu", *operands[:2], weight, bias, dtype="float32"
    )
    for ours, theirs in zip([*found, of_weight[:8], of_bias[:8]], expected, strict=True):
        assert relative_error(ours, theirs) < 1e-5


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_dropout_is_the_same_in_both_passes_and_on_every_device(device, activation):
    lists = ([[1, 2], [2, 2]], [3, 2], [2, 1])
    operands = joiner_operands(2, 3, 3, hidden=17, columns=3)

    def loss(*arrays, seed=5):
        treadle.random.seed(seed)
        return fused(lists, activation=activation, dropout=0.3)(*arrays)

    treadle.check_gradients(loss, *map(xp.asarray, operands))
    found = run(loss, device, *operands)
    assert_all_close(found, run(loss, "cpu", *operands))
    assert (host(loss(*map(xp.asarray, operands), seed=6)) != found[0]).all()


@pytest.mark.parametrize("probability", [0.25, 0.9, 1])
def test_dropout_drops_its_share_and_keeps_the_mean(device, probability):
    """With ones in the hidden layer, one frame and no label, a loss tells how many were kept."""
    batch, hidden = 200, 64
    weight = np.zeros((2, hidden))
    weight[1] = 1 / hidden
    operands = (np.ones((batch, 1, hidden)), np.zeros((batch, 1, hidden)), weight, np.zeros(2))
    lists = ([[]] * batch, [1] * batch, [0] * batch)
    treadle.random.seed(0)
    losses, *_ = run(fused(lists, activation="relu", dropout=probability), device, *operands)
    kept = np.log(np.expm1(losses)) * hidden * (1 - probability)
    np.testing.assert_allclose(kept, kept.round(), atol=1e-9)
    assert kept.mean() == pytest.approx(hidden * (1 - probability), abs=1)
    assert kept.var() == pytest.approx(hidden * probability * (1 - probability), rel=0.4)


def test_a_nan_in_the_joiner_reaches_no_other_utterance_and_can_be_masked(device):
    _, lists = small_batch()
    operands = joiner_operands()
    expected = run(fused(lists), device, *operands, scales=[0, 1, 1, 1])
    operands[0][0, 1, 1] = np.nan
    found = run(fused(lists), device, *operands)
    assert np.isnan(found[0][0])
    assert np.isnan(found[3]).any()
    assert_all_close([each[1:] for each in found[:3]], [each[1:] for each in expected[:3]], 0)
    assert_all_close(run(fused(lists), device, *operands, scales=[0, 1, 1, 1])[1:], expected[1:], 0)


def test_a_compiled_step_follows_new_lengths_and_draws_new_dropout(device):
    _, (targets, frames, labels) = small_batch()
    operands = [xp.asarray(each, device=device) for each in joiner_operands()]

    def step(operands, frames):
        return transducer.joiner_loss(*operands, targets, frames, labels, dropout=0.2)

    compiled = treadle.compile(treadle.value_and_grad(step))
    results = []
    for function in (compiled, treadle.value_and_grad(step)):
        treadle.random.seed(1)
        calls = [
            function(operands, xp.asarray(each)) for each in (frames, frames, frames[::-1] + 0)
        ]
        results.append([host(each) for loss, found in calls for each in (loss, *found)])
    assert_all_close(*results)
    assert results[0][0] != results[0][5]
