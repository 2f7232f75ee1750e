"""The simple and the pruned loss, and their ranges. tests/gpu runs these on a GPU too."""

import itertools
import math

import numpy as np
import pytest
from transducer_checks import assert_all_close, host, joiner_operands, plain, run

import treadle
import treadle.array as xp
from support.measures import log_softmax
from support.transducer import (
    LABELS,
    Reference,
    small_batch,
)
from treadle import transducer


def test_the_simple_loss_is_that_of_the_sums(device):
    _, lists = small_batch()
    sides = joiner_operands(hidden=9)[:2]
    sides[0][0, :, 3] += 150  # beyond float32's exponentials, were the sides' peaks multiplied
    sides[1][0, :, 4] += 150
    options = {"blank": -1, "delay_penalty": 0.1}
    logits = sides[0][:, :, None] + sides[1][:, None]
    losses, gradient = Reference(**options).of_batch(logits, *lists)
    sides[0][1, 2:] = sides[1][2, 1:] = np.nan

    def loss(*arrays):
        return transducer.simple_loss(*arrays, *lists, reduction="none", **options)[0]

    assert_all_close(run(loss, device, *sides), [losses, gradient.sum(2), gradient.sum(1)])


def test_the_simple_loss_mixes_in_each_side_alone(device):
    _, lists = small_batch()
    am, lm = joiner_operands(hidden=9)[:2]
    prior = np.array([np.exp(log_softmax(lm[b, : u + 1])).mean(0) for b, u in enumerate(LABELS)])
    scores = 0.65 * log_softmax(am[:, :, None] + lm[:, None]) + 0.25 * log_softmax(lm)[:, None]
    scores += 0.1 * log_softmax(am + np.log(prior)[:, None])[:, :, None]
    losses, gradient = Reference(fused_log_softmax=False).of_batch(scores, *lists)
    sides = [xp.asarray(each, device=device) for each in (am, lm)]
    options = {"reduction": "none", "lm_only_scale": 0.25, "am_only_scale": 0.1}
    found = transducer.simple_loss(*sides, *lists, **options)
    assert_all_close(map(host, found), [losses, -gradient.sum(-1)])


def test_a_nan_can_be_masked_in_the_simple_loss_and_in_a_gradient_with_history(device):
    logits, lists = small_batch()
    sides = joiner_operands(hidden=9)[:2]
    logits[0, 2, 1, 7] = sides[0][0, 1, 2] = sides[1][1, 0, 2] = np.nan

    def simple(*arrays):
        return transducer.simple_loss(*arrays, *lists, reduction="none", am_only_scale=0.1)[0]

    losses, *gradients = run(simple, device, *sides, scales=[0, 1, 1, 1])
    assert np.isnan(losses).tolist() == [True, True, False, False]
    for gradient in gradients:
        assert not gradient[0].any()
        assert np.isnan(gradient[1]).any()
    leaf = xp.asarray(logits, device=device)
    leaf.requires_grad = True
    (gradient,) = treadle.gradients(xp.sum(plain(lists)(leaf)[1:]), [leaf], create_graph=True)
    assert not xp.any(gradient[0])


@pytest.mark.parametrize("scales", [(0.25, 0), (0, 0.25), (0, 1)])
def test_a_banned_target_makes_the_simple_loss_infinite(device, scales):
    _, lists = small_batch()
    sides = joiner_operands(hidden=9)[:2]
    sides[1][0, 1, lists[0][0, 1]] = -np.inf
    options = {"am_only_scale": scales[0], "lm_only_scale": scales[1], "reduction": "none"}
    found = run(lambda *x: transducer.simple_loss(*x, *lists, **options)[0], device, *sides)
    assert found[0][0] == np.inf
    assert not any(np.isnan(each).any() for each in found)


@pytest.mark.parametrize("options", [{}, {"durations": [0, 1, 2], "clamp": 0.2}], ids=str)
def test_the_pruned_loss_sums_the_alignments_within_its_ranges(device, options):
    logits, lists = small_batch()
    starts = np.array([[0, 0, 1, 1, 1, 0], [0, 2, 0, 0, 0, 0], [0] * 6, [0] * 6])
    ranges = starts[..., None] + np.arange(2)
    losses, gradient = Reference(**options).of_batch(logits, *lists, ranges=ranges)
    assert np.isfinite(losses).tolist() == [True, "durations" in options, True, True]

    def loss(x):
        kept = xp.take_along_axis(x, xp.asarray(ranges[..., None], device=device), axis=2)
        return transducer.pruned_loss(kept, ranges, *lists, reduction="none", **options)

    assert_all_close(run(loss, device, logits), [losses, gradient])


def test_the_ranges_hold_the_most_occupancy_of_all_that_leave_a_path(device):
    occupancy = np.random.default_rng(3).uniform(size=(12, 6, 9)).astype(np.float32)
    frames, labels = [6, 5, 4] * 4, [8, 6, 7, 1] * 3
    found = transducer.prune_ranges(xp.asarray(occupancy, device=device), frames, labels, 3)
    assert found.device == device
    for own, ranges, count, last in zip(occupancy, host(found), frames, labels, strict=True):
        steps = itertools.product(range(3), repeat=count - 1)
        choices = [np.cumsum([0, *each]) for each in steps if sum(each) == max(last - 2, 0)]
        best = max(choices, key=lambda c: sum(own[t, s : s + 3].sum() for t, s in enumerate(c)))
        assert ranges[:count].tolist() == [[s, s + 1, s + 2] for s in best]


@pytest.mark.parametrize("filler", [0.0, np.nan])
def test_a_band_that_leaves_no_path_is_widened(device, filler):
    lists = (np.ones((1, 10), np.int64), [2], [10])
    ranges = transducer.prune_ranges(xp.full((1, 2, 11), filler, device=device), *lists[1:], 3)
    assert host(ranges).tolist() == [[list(range(6)), list(range(5, 11))]]
    kept = transducer.prune(xp.zeros((1, 11, 4), device=device), ranges)
    assert float(transducer.pruned_loss(kept, ranges, *lists)) == pytest.approx(12 * math.log(4))
