"""The transducer losses against every alignment. tests/gpu runs these on a GPU too."""

import json
import math
import os

import numpy as np
import pytest
from transducer_checks import SCALES, assert_all_close, host, plain, run

import treadle
import treadle.array as xp
from support.resources import ROOT
from support.transducer import (
    FRAMES,
    LABELS,
    OPTION_SETS,
    Reference,
    recorded_batch,
    small_batch,
)
from treadle import transducer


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
