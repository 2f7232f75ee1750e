"""The transducer losses against every alignment. tests/gpu runs these on a GPU too."""

import itertools
import json
import math
import os

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.measures import relative_error
from support.resources import ROOT
from support.transducer import (
    FRAMES,
    LABELS,
    OPTION_SETS,
    Reference,
    joined,
    log_softmax,
    recorded_batch,
    small_batch,
)
from treadle import transducer
from treadle.nn import functional

SCALES = np.array([1, -2, 0.5, 3])


def host(array):
    return np.asarray(xp.astype(array, xp.float64).to_device("cpu"))


def run(function, device, *operands, dtype="float64", scales=None):
    """The losses, and the gradients of their weighted sum."""
    arrays = [xp.asarray(each, dtype=dtype, device=device, copy=True) for each in operands]
    for array in arrays:
        array.requires_grad = True
    losses = function(*arrays)
    seed = np.ones(losses.shape) if scales is None else scales
    found = treadle.gradients(losses, arrays, xp.asarray(seed, dtype=losses.dtype, device=device))
    return host(losses), *map(host, found)


def plain(lists, **options):
    return lambda logits: transducer.rnnt_loss(logits, *lists, reduction="none", **options)


def assert_all_close(actual, expected, tolerance=1e-11):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("options", OPTION_SETS, ids=str)
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [("float64", 1e-12), ("float32", 1e-5), ("float16", 2e-3), ("bfloat16", 1e-2)],
)
def test_the_loss_and_gradient_are_sums_over_all_alignments(device, options, dtype, tolerance):
    logits, lists = small_batch(columns=21)
    logits = host(xp.asarray(logits, dtype=dtype))
    losses, gradient = Reference(**options).of_batch(logits, *lists)
    found = run(plain(lists, **options), device, logits, dtype=dtype, scales=SCALES)
    np.testing.assert_allclose(found[0], losses, rtol=min(tolerance, 1e-5), atol=1e-6)
    assert_all_close(found[1:], [gradient * SCALES[:, None, None, None]], tolerance)


@pytest.mark.parametrize("options", OPTION_SETS, ids=str)
def test_the_decomposed_gradient_is_the_kernels(device, options):
    logits, lists = small_batch()
    logits[1, 2:] = np.nan
    _, expected = run(plain(lists, **options), device, logits, scales=SCALES)
    x = xp.asarray(logits, device=device)
    x.requires_grad = True
    seed = xp.asarray(SCALES, device=device)
    gradient = treadle.gradients(plain(lists, **options)(x), x, seed, create_graph=True)
    assert gradient.requires_grad
    assert_all_close([host(gradient)], [expected])


@pytest.mark.parametrize("options", [{}, {"durations": [0, 1, 2]}], ids=str)
def test_packed_logits_give_what_padded_ones_do(device, options):
    logits, lists = small_batch()

    def packed(x):
        cells = enumerate(zip(FRAMES, LABELS, strict=True))
        return np.concatenate([x[b, :t, : u + 1].reshape(-1, 9) for b, (t, u) in cells])

    losses, gradient = run(plain(lists, **options), device, logits)
    found = run(plain(lists, **options), device, packed(logits))
    # A GPU's order of summing follows a row's alignment.
    assert_all_close(found, [losses, packed(gradient)], 0 if device == "cpu" else 1e-13)


@pytest.mark.parametrize(("frames", "labels"), [(1, 0), (7, 0), (1, 9), (40, 25), (3, 1100)])
def test_zero_logits_give_the_closed_form(device, frames, labels):
    lists = (np.ones((1, labels), np.int32), [frames], [labels])
    loss, gradient = run(plain(lists), device, np.zeros((1, frames, labels + 1, 3)))
    paths = math.comb(frames + labels - 1, labels)
    assert loss == pytest.approx((frames + labels) * math.log(3) - math.log(paths), rel=1e-12)
    steps = (frames + labels) / 3
    assert gradient.sum((0, 1, 2)) == pytest.approx([steps - frames, steps - labels, steps])


@pytest.mark.parametrize("line", range(3))
def test_it_gives_what_torchaudio_gave(device, line):
    recorded = json.loads((ROOT / "tests/fixtures/torchaudio.jsonl").read_text().splitlines()[line])
    logits, lists = recorded_batch()

    def loss(x):
        return transducer.rnnt_loss(x, *lists, **recorded["options"])

    found = run(loss, device, logits, dtype="float32")
    assert_all_close([found[0], found[1].ravel()], [recorded["loss"], recorded["gradient"]], 1e-5)


def test_a_long_utterance_keeps_its_precision_in_float32(device):
    frames, labels = (2000, 500) if device == "cpu" else (300, 40)
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 3, (1, frames, labels + 1, 8)).astype(np.float32)
    loss = plain((generator.integers(1, 8, (1, labels)), [frames], [labels]))
    narrow, wide = (run(loss, device, logits, dtype=dtype) for dtype in ("float32", "float64"))
    assert narrow[0] == pytest.approx(wide[0], rel=1e-6)
    assert np.linalg.norm(narrow[1] - wide[1]) < 1e-5 * np.linalg.norm(wide[1])


def test_wide_rows_with_huge_and_banned_logits(device):
    logits, lists = small_batch(columns=1301)
    logits = (logits + 30000).astype(np.float32).astype(np.float64)
    logits[..., 600:1200] = -np.inf
    expected = Reference().of_batch(logits, *lists)
    assert_all_close(run(plain(lists), device, logits, dtype="float32"), expected, 1e-5)


@pytest.mark.parametrize("filler", [np.nan, np.inf, -np.inf])
def test_the_padding_changes_nothing(device, filler):
    logits, (targets, *lengths) = small_batch()
    expected = run(plain((targets, *lengths)), device, logits, dtype="float32")
    for index, (frames, labels) in enumerate(zip(*lengths, strict=True)):
        logits[index, frames:] = logits[index, :, labels + 1 :] = filler
        targets[index, labels:] = -(2**40)
    found = run(plain((targets, *lengths)), device, logits, dtype="float32")
    assert_all_close(found, expected, 0)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_nan_stays_in_its_utterance(device, dtype):
    logits, lists = small_batch()
    losses, gradient = run(plain(lists), device, logits, dtype=dtype)
    logits[0, 2, 1, 7] = np.nan
    found = run(plain(lists), device, logits, dtype=dtype)
    assert np.isnan(found[0][0])
    assert np.isnan(found[1][0, :5, :3]).all()
    assert_all_close([found[0][1:], found[1][1:]], [losses[1:], gradient[1:]], 0)
    _, masked = run(plain(lists), device, logits, dtype=dtype, scales=[0, 1, 1, 1])
    assert not masked[0].any()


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


def test_the_targets_may_be_refilled_before_the_backward_pass(device):
    logits, lists = small_batch()
    lists = [each.astype("int64") for each in lists]
    _, expected = Reference().of_batch(logits, *lists)
    leaf = xp.asarray(logits, device=device)
    leaf.requires_grad = True
    loss = transducer.rnnt_loss(leaf, *lists, reduction="sum")
    lists[0][:] = 1
    loss.backward()
    assert_all_close([host(leaf.grad)], [expected])


def test_an_utterance_with_no_path_has_an_infinite_loss_and_no_gradient(device):
    logits, (targets, *_) = small_batch()
    lists = (targets, [0, 0, 3, 4], [0, 2, 3, 3])
    losses, gradient = run(plain(lists, durations=[1, 2]), device, logits)
    assert losses[:3].tolist() == [0, np.inf, np.inf]
    assert not gradient[:3].any()
    assert_all_close([losses, gradient], Reference(durations=[1, 2]).of_batch(logits, *lists))


def test_reductions_go_over_the_utterances(device):
    logits, lists = small_batch()
    losses, _ = Reference().of_batch(logits, *lists)
    x = xp.asarray(logits, device=device)
    placed = [xp.asarray(each, dtype=xp.uint8, device=device) for each in lists]
    assert float(transducer.rnnt_loss(x, *placed)) == pytest.approx(losses.mean())
    assert float(transducer.rnnt_loss(x, *placed, reduction="sum")) == pytest.approx(losses.sum())


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_gradient_can_be_written_over_the_logits(device, dtype):
    logits, lists = small_batch(columns=21)
    _, expected = run(plain(lists), device, logits, dtype=dtype)
    leaf = xp.asarray(logits, dtype=dtype, device=device)
    leaf.requires_grad = True
    made = leaf + 0
    losses = plain(lists, overwrite_logits=True)(made)
    xp.sum(losses).backward(retain_graph=True)
    assert_all_close([host(leaf.grad), host(made.detach())], [expected] * 2, 0)
    with pytest.raises(treadle.GradientError, match="rnnt_loss"):
        xp.sum(losses).backward()


def test_offsets_pass_32_bits(device):
    """All is padding but the last utterance, so only a gradient touches the other pages."""
    if "TREADLE_EMULATOR" in os.environ:
        pytest.skip("the emulator has no room for this")
    small, (targets, frames, labels) = small_batch(columns=1024)
    logits = np.zeros((17, 1 << 15, 4, 1024), np.float16)
    logits[-1, :5, :3] = small[0, :5, :3]
    assert logits[:-1].size >= 2**31
    losses, gradient = Reference().of_batch(logits[-1:, :5].astype(float), targets[:1], [5], [2])
    lists = (np.tile(targets[0], (17, 1)), [0] * 16 + [frames[0]], [0] * 16 + [labels[0]])
    x = xp.asarray(logits, device=device)
    x.requires_grad = True
    loss = transducer.rnnt_loss(x, *lists, reduction="sum", overwrite_logits=True)
    assert float(loss) == pytest.approx(losses[0], rel=1e-6)
    if os.environ.get("TREADLE_TEST_SIZE") == "full":  # it takes 4.6 GB
        found = treadle.gradients(loss, x)
        assert_all_close([host(found[-1:, :5])], [gradient], 1e-3)


def joiner_operands(batch=4, frames=6, positions=5, hidden=19, columns=9):
    shapes = [(batch, frames, hidden), (batch, positions, hidden), (columns, hidden), (columns,)]
    generator = np.random.default_rng(1)
    return [generator.normal(0, 0.5, shape) for shape in shapes]


def fused(lists, **options):
    return lambda *operands: transducer.joiner_loss(*operands, *lists, reduction="none", **options)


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


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"blank": -1, "big_blank_durations": [2, 3]},
        {"durations": [0, 1, 3]},
        {"durations": [2]},
    ],
    ids=str,
)
def test_forced_alignment_finds_the_best_path(device, options):
    logits, lists = small_batch()
    found = transducer.forced_align(xp.asarray(logits, device=device), *lists, **options)
    for own, targets, count, labels, frames, score in zip(
        logits, *lists, *map(host, found), strict=True
    ):
        paths = Reference(**options).scored(own[:count, : labels + 1], targets[:labels])
        best, path = max(paths, default=(-np.inf, []))
        assert score == pytest.approx(best)
        assert frames.tolist() == ([step.frame for step in path if step.emits] + [-1] * 3)[:3]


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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": [[1, 9]]}, r"targets\[0, 1\] is 9, but there are 9 tokens"),
        ({"targets": [[-1, 1]]}, r"targets\[0, 0\] is -1"),
        ({"targets": [[1, 7]], "durations": [0, 1]}, "is 7, but there are 7 tokens"),
        ({"targets": [[1, 0]]}, "is 0, which is a blank"),
        ({"blank": 3, "big_blank_durations": [2]}, "is 2, which is a blank"),
        ({"logit_lengths": [-1]}, r"logit_lengths\[0\] is -1"),
        ({"logit_lengths": [5]}, "is 5, but must be from 0 to 4"),
        ({"target_lengths": [-2]}, r"target_lengths\[0\] is -2"),
        ({"target_lengths": [3]}, "is 3, but must be from 0 to 2"),
        ({"targets": [[1, 1, 1]], "target_lengths": [3]}, "takes 4 positions"),
        ({"targets": [1, 2]}, "targets must have 2 axes"),
        ({"logit_lengths": [4, 4]}, r"logit_lengths must have shape \[1\]"),
        ({"logit_lengths": [4.0]}, "logit_lengths must be integers"),
        ({"shape": (4, 3, 9)}, "the logits must be"),
        ({"shape": (11, 9)}, "beyond the 11 rows"),
        ({"shape": (13, 9)}, "add up to 12 rows"),
        ({"shape": (1, 4, 3, 0)}, "none for the blank"),
        ({"blank": 9}, "blank is 9"),
        ({"blank": -10}, "blank is -10"),
        ({"blank": 1.5}, "blank must be an integer"),
        ({"big_blank_durations": [2]}, "big blanks are the tokens before"),
        ({"big_blank_durations": [1], "blank": -1}, "must be from 2"),
        ({"durations": [0]}, "one that is positive"),
        ({"durations": [1, 1]}, "has 1 twice"),
        ({"durations": [1], "big_blank_durations": [2]}, "not both"),
        ({"fastemit_lambda": -1}, "fastemit_lambda"),
        ({"sigma": math.nan}, "sigma"),
        ({"reduction": "max"}, "reduction"),
        ({"fastemit": 1}, "no option fastemit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_named(device, change, message):
    given = {"targets": [[1, 2]], "logit_lengths": [4], "target_lengths": [2]} | change
    logits = xp.zeros(given.pop("shape", (1, 4, 3, 9)), device=device)
    with pytest.raises(treadle.ArgumentError, match=f"rnnt_loss.*{message}"):
        transducer.rnnt_loss(logits, **given)


def test_bad_arguments_of_the_other_losses_are_named(device):
    lists = ([[1, 2]], [2], [2])
    side, weight = xp.zeros((1, 3, 4), device=device), xp.zeros((5, 4), device=device)
    band = xp.zeros((1, 2, 2, 4), device=device)
    calls = {
        "hidden": lambda: transducer.joiner_loss(side, side, weight.T, None, *lists),
        "bias": lambda: transducer.joiner_loss(side, side, weight, weight[0], *lists),
        "dropout": lambda: transducer.joiner_loss(side, side, weight, None, *lists, dropout=2),
        "gelu": lambda: transducer.joiner_loss(side, side, weight, None, *lists, activation="gelu"),
        "is 2, but": lambda: transducer.simple_loss(side[..., :2], side[..., :2], *lists),
        "sum of the scales": lambda: transducer.simple_loss(
            side, side, *lists, lm_only_scale=0.6, am_only_scale=0.6
        ),
        "width": lambda: transducer.prune_ranges(side, [2], [2], 0),
        "is 4, but": lambda: transducer.prune_ranges(side, [2], [4]),
        "consecutive": lambda: transducer.pruned_loss(band, np.array([[[0, 1], [0, 2]]]), *lists),
        "starts at 3": lambda: transducer.pruned_loss(band, np.array([[[0, 1], [3, 4]]]), *lists),
    }
    for message, call in calls.items():
        with pytest.raises(treadle.ArgumentError, match=message):
            call()
    with pytest.raises(treadle.GradientError, match="joiner_loss has no gradient of its gradient"):
        treadle.check_gradients(
            lambda w: transducer.joiner_loss(side, side, w, None, *lists), weight, order=2
        )
