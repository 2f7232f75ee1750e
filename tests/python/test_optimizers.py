"""Optimizers against their formulas in NumPy, and compiled against eager."""

import math

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.optimizers import (
    SETTINGS,
    STEPS,
    assert_all_close,
    leaves_of,
    problem,
    set_gradients,
    trained,
)
from treadle import nn, optim

# Each formula takes a weight, its gradient and a dict to keep things in, and gives the next weight.


def sgd(w, g, kept, lr=1e-3, momentum=0, dampening=0, weight_decay=0, nesterov=False):
    g = g + weight_decay * w
    kept["v"] = momentum * kept["v"] + (1 - dampening) * g if kept else g
    return w - lr * (g + momentum * kept["v"] if nesterov else kept["v"])


def adam(w, g, kept, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0, amsgrad=False):
    g = g + weight_decay * w
    t = kept["t"] = kept.get("t", 0) + 1
    m = kept["m"] = betas[0] * kept.get("m", 0) + (1 - betas[0]) * g
    v = kept["v"] = betas[1] * kept.get("v", 0) + (1 - betas[1]) * g**2
    if amsgrad:
        v = kept["top"] = np.maximum(kept.get("top", 0), v)
    return w - lr * m / (1 - betas[0] ** t) / (np.sqrt(v / (1 - betas[1] ** t)) + eps)


def adamw(w, g, kept, lr=1e-3, weight_decay=0.01):
    return adam(w - lr * weight_decay * w, g, kept, lr)


def rmsprop(w, g, kept, lr=1e-2, alpha=0.99, eps=1e-8, weight_decay=0, momentum=0, centered=False):
    g = g + weight_decay * w
    kept["v"] = alpha * kept.get("v", 0) + (1 - alpha) * g**2
    kept["m"] = alpha * kept.get("m", 0) + (1 - alpha) * g
    spread = np.sqrt(kept["v"] - centered * kept["m"] ** 2) + eps
    kept["b"] = momentum * kept.get("b", 0) + g / spread
    return w - lr * kept["b"]


FORMULAS = {"SGD": sgd, "Adam": adam, "AdamW": adamw, "RMSprop": rmsprop}


def expected(name, steps=None, rates=None, **options):
    weights, given = problem()
    kept = [{} for _ in weights]
    for step, gradients in enumerate(steps or given):
        chosen = options | ({"lr": rates[step]} if rates else {})
        for index, gradient in enumerate(gradients):
            if gradient is not None:
                weights[index] = FORMULAS[name](weights[index], gradient, kept[index], **chosen)
    return weights


def each_present(change, gradients):
    return [None if gradient is None else change(gradient) for gradient in gradients]


def joint_norm(gradients):
    return math.sqrt(sum((gradient**2).sum() for gradient in gradients if gradient is not None))


def shrunk(gradient, norm, limit):
    return gradient * min(1, limit / (norm + 1e-6))


CLIPPINGS = {
    "clip_value": lambda given: each_present(lambda g: np.clip(g, -1.5, 1.5), given),
    "clip_norm_each": lambda given: each_present(lambda g: shrunk(g, joint_norm([g]), 1.5), given),
    "clip_norm": lambda given: each_present(lambda g: shrunk(g, joint_norm(given), 1.5), given),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 5e-6)])
@pytest.mark.parametrize(("name", "options"), SETTINGS)
def test_twenty_steps_follow_the_formula(name, options, dtype, tolerance):
    assert_all_close(trained(name, dtype, **options), expected(name, **options), tolerance)


def test_each_group_has_its_own_options_and_rate():
    weights, steps = problem()
    leaves = leaves_of(weights)
    groups = [{"params": leaves[0]}, {"params": iter(leaves[1:]), "betas": (0.5, 0.6), "lr": 9}]
    optimizer = optim.Adam(groups, 0.01)
    optimizer.set_lr(0.2, group=1)
    for gradients in steps:
        set_gradients(leaves, gradients)
        optimizer.step()
    assert_all_close(leaves[:1], expected("Adam", lr=0.01)[:1])
    assert_all_close(leaves[1:], expected("Adam", lr=0.2, betas=(0.5, 0.6))[1:])
    assert (optimizer.current_lr(), optimizer.current_lr(1)) == (0.01, 0.2)


def cosine(step, total):
    return (1 + math.cos(math.pi * min(step / total, 1))) / 2


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        (optim.step_decay(3, 0.5), lambda t: 0.5 ** (t // 3)),
        (optim.exponential_decay(0.9), lambda t: 0.9**t),
        (optim.cosine_decay(15, 0.1), lambda t: 0.1 + 0.9 * cosine(t, 15)),
        (optim.warmup(4), lambda t: min(t / 4, 1)),
        (optim.warmup_cosine(4, 15), lambda t: t / 4 if t < 4 else cosine(t - 4, 11)),
        (optim.warmup_linear(4, 14, 0.5), lambda t: min(t / 4, max(1 - (t - 4) / 20, 0.5))),
        (lambda step: 1 / xp.sqrt(step + 1), lambda t: (t + 1) ** -0.5),
    ],
)
def test_the_rate_follows_the_schedule(schedule, factor):
    rates = [0.1 * factor(step) for step in range(STEPS)]
    assert_all_close(trained("AdamW", lr=0.1, schedule=schedule), expected("AdamW", rates=rates))
    optimizer = optim.SGD(leaves_of([np.ones(1)]), 0.1, schedule=schedule)
    for step, rate in enumerate(rates):
        assert optimizer.update_count() == step
        assert optimizer.current_lr() == pytest.approx(rate, abs=1e-15)
        optimizer.step()


@pytest.mark.parametrize("option", CLIPPINGS)
def test_a_step_clips_its_gradients(option):
    steps = [CLIPPINGS[option](gradients) for gradients in problem()[1]]
    assert_all_close(trained("SGD", lr=0.1, **{option: 1.5}), expected("SGD", steps, lr=0.1))


@pytest.mark.parametrize("option", CLIPPINGS)
def test_the_clipping_functions_replace_the_gradients(option):
    weights, (gradients, *_) = problem()
    leaves = leaves_of(weights)
    set_gradients(leaves, gradients)
    norm = getattr(optim, option.replace("clip", "clip_grad"))(iter(leaves), 1.5)
    if option == "clip_norm":
        assert float(norm) == pytest.approx(joint_norm(gradients), rel=1e-12)
    assert leaves.pop(1).grad is None
    clipped = [gradient for gradient in CLIPPINGS[option](gradients) if gradient is not None]
    assert_all_close([leaf.grad for leaf in leaves], clipped)


def test_the_norm_of_float16_gradients_does_not_overflow():
    leaves = leaves_of([np.zeros(4)], "float16")
    set_gradients(leaves, [np.full(4, 60000.0)])
    assert float(optim.clip_grad_norm(leaves, 1)) == pytest.approx(120000)
    assert_all_close([leaves[0].grad], [np.full(4, 0.5)])


def test_accumulation_updates_by_the_clipped_mean_and_schedules_by_updates():
    given = problem()[1]
    means = []
    for first in range(0, STEPS - 2, 3):
        columns = zip(*given[first : first + 3], strict=True)
        present = [[g for g in column if g is not None] for column in columns]
        means.append(CLIPPINGS["clip_norm"]([sum(each) / 3 if each else None for each in present]))
    schedule = optim.exponential_decay(0.5)
    actual = trained("AdamW", lr=0.1, accumulation_steps=3, clip_norm=1.5, schedule=schedule)
    assert_all_close(actual, expected("AdamW", means, [0.1 * 0.5**t for t in range(6)]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("master_weights", "result"), [(True, 0.984375), (False, 1)])
def test_only_master_weights_let_small_updates_add_up(dtype, master_weights, result):
    leaves = leaves_of([np.ones(3)], dtype)
    optimizer = optim.SGD(leaves, 2**-13, master_weights=master_weights)
    set_gradients(leaves, [np.ones(3)])
    for _ in range(128):
        optimizer.step()
    assert np.asarray(leaves[0]).tolist() == [result] * 3


def test_a_write_to_a_parameter_outranks_its_master():
    leaves = leaves_of([np.ones(2)], "bfloat16")
    optimizer = optim.SGD(leaves, 0.5)
    with treadle.no_grad():
        leaves[0][1] = 8
    set_gradients(leaves, [np.ones(2)])
    optimizer.step()
    assert np.asarray(leaves[0]).tolist() == [0.5, 7.5]


def test_moments_of_a_gradient_that_stays_zero_reach_zero_and_not_a_subnormal():
    leaves = leaves_of([np.ones(3)], "float32")
    optimizer = optim.Adam(leaves, betas=(0.9, 0.9))
    for size in [1.0] + [0.0] * 1100:
        set_gradients(leaves, [np.full(3, size)])
        optimizer.step()
    for name in ("0.exp_avg", "0.exp_avg_sq"):
        assert not np.asarray(optimizer.state_dict()[name]).any()


def test_frozen_parameters_are_left_out():
    frozen = xp.ones(2)
    optimizer = optim.SGD([frozen, *leaves_of([np.ones(2)])], momentum=0.9)
    assert sorted(optimizer.state_dict()) == ["1.momentum_buffer", "1.step", "lr.0", "updates"]


@pytest.mark.parametrize("change", [nn.Module.requires_grad_, lambda model: model.to(xp.float64)])
def test_a_parameter_that_became_another_leaf_is_not_silently_passed_over(change):
    model = nn.Linear(1, 1)
    model.weight.requires_grad = False
    optimizer = optim.SGD(model.parameters())
    optimizer.step()
    change(model)
    with pytest.raises(treadle.ArgumentError, match="was unfrozen or converted"):
        optimizer.step()


def test_a_parameter_that_was_converted_while_frozen_is_noticed():
    model = nn.Linear(2, 1)
    optimizer = optim.SGD(model.parameters())
    model.requires_grad_(False).to(xp.float64).requires_grad_()
    with pytest.raises(treadle.ArgumentError, match="was unfrozen or converted"):
        optimizer.step()


def test_a_module_clears_the_last_gradient_of_a_frozen_parameter():
    model = nn.Linear(2, 1)
    optimizer = optim.SGD(model.parameters(), 1)
    model(xp.ones(2)).sum().backward()
    model.requires_grad_(False).zero_grad()
    before = np.array(model.weight)
    optimizer.step()
    assert np.array_equal(model.weight, before)


def test_parameters_in_no_fixed_order_are_refused():
    with pytest.raises(treadle.ArgumentError, match="params must be a list of arrays"):
        optim.Adam(set(nn.Linear(2, 1).parameters()))


def train_a_net(wrap, name, dtype, **options):
    """Returns every loss and all state, as bytes, and how often the step's Python code ran."""
    treadle.random.seed(1)
    model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, 3))
    model.to(dtype)
    schedule = optim.warmup_cosine(2, 12)
    optimizer = getattr(optim, name)(model.parameters(), 0.05, schedule=schedule, **options)
    calls = []

    @wrap
    def step(x, labels):
        calls.append(1)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optim.clip_grad_norm(model.parameters(), 0.7)
        optimizer.step()
        return treadle.stop_gradient(loss)

    results = []
    for index in range(12):
        if index == 7:
            optimizer.set_lr(0.01)
        x = xp.astype(treadle.random.normal((8, 6)), dtype)
        results.append(step(x, xp.arange(8) % 3))
    results += [*model.state_dict().values(), *optimizer.state_dict().values()]
    return [np.asarray(result).tobytes() for result in results], len(calls)


def lazily(step):
    def run(*arguments):
        with treadle.lazy():
            return step(*arguments)

    return run


@pytest.mark.parametrize(
    ("name", "dtype", "options"),
    [
        ("SGD", xp.float64, {"momentum": 0.9, "dampening": 0.1}),
        ("Adam", xp.float32, {}),
        ("AdamW", xp.float32, {"accumulation_steps": 3, "clip_norm": 0.2}),
        ("AdamW", xp.bfloat16, {"accumulation_steps": 2}),
        ("RMSprop", xp.float16, {"clip_value": 0.1, "clip_norm_each": 0.1}),
    ],
)
def test_a_whole_step_compiles_to_the_same_bits(name, dtype, options):
    eager, _ = train_a_net(lambda step: step, name, dtype, **options)
    compiled, recordings = train_a_net(treadle.compile, name, dtype, **options)
    assert compiled == eager
    assert recordings <= 2
    assert train_a_net(lazily, name, dtype, **options)[0] == eager


def test_gradients_accumulate_over_calls_of_a_compiled_backward_pass():
    (weight,) = leaves_of([np.zeros(3)])
    optimizer = optim.SGD([weight], 1)
    add_gradient = treadle.compile(lambda x: xp.sum(weight * x).backward())
    for _ in range(2):
        optimizer.zero_grad()
        for size in (1, 10, 100):
            add_gradient(xp.full(3, size, dtype=xp.float64))
        optimizer.step()
    assert np.asarray(weight).tolist() == [-222] * 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda p: optim.Adam([]), "no parameter requires a gradient"),
        (lambda p: optim.Adam([p, p]), "parameters 0 and 1 are the same"),
        (lambda p: optim.Adam([p * 2]), r"parameter 0, float64 \[2\], is the result of an op"),
        (lambda p: optim.Adam(nn.ReLU()), "params must be a list of arrays"),
        (lambda p: optim.Adam([{"lr": 1}]), '"params"'),
        (lambda p: optim.Adam([{"params": [p], "momentum": 1}]), "Adam.*momentum"),
        (lambda p: optim.Adam([p], clip=1), "clip"),
        (lambda p: optim.Adam([p], "fast"), "Adam.*lr"),
        (lambda p: optim.Adam([p], math.nan), "Adam: lr must be finite"),
        (lambda p: optim.AdamW([p], betas=(0.9, 1)), r"AdamW: betas\[1\] .* not 1"),
        (lambda p: optim.SGD([p], nesterov=True), "nesterov needs momentum"),
        (lambda p: optim.SGD([p], accumulation_steps=0), "accumulation_steps must be at least 1"),
        (lambda p: optim.SGD([p], clip_norm=-1), "clip_norm must be above 0, not -1"),
        (lambda p: optim.SGD([p], schedule=0.5), "schedule must be a function"),
        (lambda p: optim.SGD([p], schedule=lambda t: 0.5).step(), "must compute an Array"),
        (lambda p: optim.SGD([p], schedule=lambda t: t[None]).step(), "no axes"),
        (lambda p: optim.SGD([p]).set_lr(1, group=1), "no group 1 among 1"),
        (lambda p: optim.SGD([p]).current_lr(-1), "no group -1"),
        (lambda p: optim.warmup_cosine(5, 5), "total_steps must be above 5"),
        (lambda p: optim.step_decay(0), "step_size must be at least 1"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        make(*leaves_of([np.ones(2)]))
