"""tiny-cuda-nn's optimizers, beside plain loops in float64."""

import itertools

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.field_cases import grid, mlp

SHAPES = [(5, 3), (4, 4), (4, 4), (37,)]


class Plain:
    """Takes a step on a list of weights, in place."""

    def __init__(self, config, weights):
        self.get, self.count, self.factor = config.get, 0, 1
        self.kind = config.get("otype", "Adam")
        self.state = [[0 * w for _ in range(3)] for w in weights]
        self.history, self.slow = [], None
        if self.kind == "Composite":
            self.nested, rest = [], list(weights)
            for part in config["nested"]:
                ends = np.cumsum([w.size for w in rest]).tolist()
                taken = ends.index(part["n_params_to_optimize"]) + 1
                self.nested.append((Plain(part, rest[:taken]), taken))
                rest = rest[taken:]
        elif self.kind not in ("Adam", "SGD", "Novograd", "Shampoo"):
            self.nested = Plain(config.get("nested", {}), weights)

    def step(self, weights, gradients, factor=1):
        self.count += 1
        self.rate = self.get("learning_rate", 1e-3) * factor
        getattr(self, self.kind.lower())(weights, gradients, factor)

    def descend(self, w, rate, change):
        decayed = (1 - self.get("relative_decay", 0) * rate) * w
        w[...] = decayed - np.copysign(self.get("absolute_decay", 0) * rate, w) - change

    def sgd(self, weights, gradients, _):
        for w, g in zip(weights, gradients, strict=True):
            w -= self.rate * (g + self.get("l2_reg", 1e-8) * w)

    def adam(self, weights, gradients, _):
        get = self.get
        b1, b2 = get("beta1", 0.9), get("beta2", 0.999)
        for weight, gradient, (m, v, n) in zip(weights, gradients, self.state, strict=True):
            matrix = weight.ndim > 1
            if not get("optimize_matrix_params" if matrix else "optimize_non_matrix_params", True):
                continue
            for i in np.ndindex(weight.shape):
                w, g = weight[(*i, None)], gradient[i]
                if g == 0 and not matrix and get("skip_zero_grad_non_matrix_params", True):
                    continue
                g += w[0] * (get("l2_reg", 1e-8) if matrix else get("non_matrix_l2_reg", 0))
                limit = get("gradient_clipping_magnitude") or np.inf
                g = np.clip(g, -limit, limit)
                m[i], v[i], n[i] = b1 * m[i] + (1 - b1) * g, b2 * v[i] + (1 - b2) * g * g, n[i] + 1
                rate = self.rate * (1 if matrix else get("non_matrix_learning_rate_factor", 1))
                rate *= np.sqrt(1 - b2 ** n[i]) / (1 - b1 ** n[i])
                own = rate / (np.sqrt(v[i]) + get("epsilon", 1e-8))
                if get("adabound"):
                    age = (1 - b2) * self.count
                    own = np.clip(own, 0.1 - 0.1 / (age + 1), 0.1 + 0.1 / age)
                self.descend(w, rate, own * m[i])
                limit = get("clipping_magnitude") or np.inf
                w[...] = np.clip(w, -limit, limit)

    def novograd(self, weights, gradients, _):
        b1, b2 = (self.get("beta1", 0.9), self.get("beta2", 0.999)) if self.count > 1 else (0, 0)
        for w, g, state in zip(weights, gradients, self.state, strict=True):
            state[1] = b2 * state[1] + (1 - b2) * np.sum(g * g)
            state[0] = b1 * state[0] + (1 - b1) * g / (np.sqrt(state[1]) + 1e-8)
            self.descend(w, self.rate, self.rate * state[0])

    def shampoo(self, weights, gradients, _):
        get, count = self.get, self.count
        runs = [shape for shape, _ in itertools.groupby(w.shape for w in weights if w.ndim > 1)]
        if count == 1:
            self.state = [{} for _ in weights]

        def mean(state, name, value, beta):
            state[name] = beta * state.get(name, 0) + (1 - beta) * value
            return state[name] / (1 - beta**count)

        def root(matrix):
            share = get("identity", 0.01)
            u, s, vh = np.linalg.svd((1 - share) * matrix + share * np.eye(len(matrix)))
            return u * s**-0.25 @ vh

        for w, raw, state in zip(weights, gradients, self.state, strict=True):
            g = raw + get("l2_reg", 1e-5) * w
            spread = np.sqrt(mean(state, "v", g * g, get("beta2", 0.99)))
            momentum = mean(state, "m", g, get("beta1", 0.9)) / (spread + 1e-8)
            if w.ndim == 1:
                self.descend(w, self.rate, self.rate * momentum)
                continue
            if count > 1:
                turned = state["roots"][0] @ momentum @ state["roots"][1]
                direction, rate = mean(state, "d", turned, get("beta_shampoo", 0.9)), self.rate
                if get("frobenius_normalization", True):
                    rate *= np.linalg.norm(momentum) / np.linalg.norm(direction)
                self.descend(w, rate, rate * direction)
            x = momentum if get("cg_on_momentum", True) else raw
            sides = [
                mean(state, *side, get("beta3", 0.9)) for side in (("l", x @ x.T), ("r", x.T @ x))
            ]
            interval = (10 if count < 100 else 200) // len(runs)
            if count == 1 or (
                count % interval == 0 and runs[count // interval % len(runs)] == w.shape
            ):
                state["roots"] = [root(side) for side in sides]

    def composite(self, weights, gradients, factor):
        for nested, taken in self.nested:
            nested.step(weights[:taken], gradients[:taken], factor)
            weights, gradients = weights[taken:], gradients[taken:]

    def average(self, weights, gradients, factor):
        self.nested.step(weights, gradients, factor)
        self.history.append([w.copy() for w in weights])

    ema = average

    def batched(self, weights, gradients, factor):
        self.history.append(gradients)
        if len(self.history) == self.get("batch_size_multiplier", 16):
            means = [np.mean(each, 0) for each in zip(*self.history, strict=True)]
            self.nested.step(weights, means, factor)
            self.history = []

    def lookahead(self, weights, gradients, factor):
        self.slow = self.slow or [w.copy() for w in weights]
        if (self.count - 1) % self.get("n_steps", 16) == 0:
            for w, slow in zip(weights, self.slow, strict=True):
                w[...] = slow[...] = slow + self.get("alpha", 0.5) * (w - slow)
        self.nested.step(weights, gradients, factor)

    def exponentialdecay(self, weights, gradients, factor):
        starts = range(
            self.get("decay_start"), self.get("decay_end") + 1, self.get("decay_interval")
        )
        if self.count - 1 in starts:
            self.factor *= self.get("decay_base", 0.1)
        self.nested.step(weights, gradients, factor * self.factor)

    def inference(self, weights):
        if self.kind in ("Average", "EMA") and self.history:
            ages = np.arange(len(self.history))[::-1]
            shares = ages < self.get("n_samples", 128)
            if self.kind == "EMA":
                shares = self.get("decay", 0.99) ** ages
            return [np.average(each, 0, shares) for each in zip(*self.history, strict=True)]
        if self.kind in ("Batched", "ExponentialDecay"):
            return self.nested.inference(weights)
        return self.slow or weights


def wrapper(otype, nested=None, **options):
    return {"otype": otype, "nested": nested or FAST} | options


FAST = {"learning_rate": 0.05}
DECAYS = FAST | {"relative_decay": 0.3, "absolute_decay": 0.2}
SLOWING = wrapper("ExponentialDecay", decay_start=3, decay_interval=4, decay_end=11, decay_base=0.5)
CONFIGS = {
    "default": {},
    "adam": DECAYS | {"beta1": 0.8, "beta2": 0.9, "epsilon": 0.01, "l2_reg": 0.1},
    "no_momentum": FAST | {"beta1": 0, "beta2": 0},
    "adabound": {"learning_rate": 0.5, "beta2": 0.5, "adabound": True},
    "clipped": FAST | {"clipping_magnitude": 0.5, "gradient_clipping_magnitude": 0.3},
    "non_matrix": FAST | {"non_matrix_learning_rate_factor": 3, "non_matrix_l2_reg": 0.2},
    "dense": FAST | {"skip_zero_grad_non_matrix_params": False, "optimize_matrix_params": False},
    "matrices_only": FAST | {"optimize_non_matrix_params": False},
    "sgd": FAST | {"otype": "SGD", "l2_reg": 0.1},
    "novograd": DECAYS | {"otype": "Novograd", "beta2": 0.9},
    "shampoo": DECAYS | {"otype": "Shampoo"},
    "raw_shampoo": FAST
    | {"otype": "Shampoo", "cg_on_momentum": False, "frobenius_normalization": False, "beta3": 0.5},
    "average": wrapper("Average", n_samples=6),
    "ema": wrapper("EMA", decay=0.8),
    "batched": wrapper("Batched", batch_size_multiplier=3),
    "lookahead": wrapper("Lookahead", n_steps=4, alpha=0.3),
    "decay": SLOWING,
    "instant_ngp": wrapper("EMA", SLOWING),
    "batched_average": wrapper("Batched", wrapper("Average", n_samples=2), batch_size_multiplier=3),
    "batched_shampoo": wrapper("Batched", FAST | {"otype": "Shampoo"}, batch_size_multiplier=2),
    "batched_lookahead": wrapper(
        "Batched", wrapper("Lookahead", n_steps=2), batch_size_multiplier=2
    ),
    "ema_of_ema": wrapper("EMA", wrapper("EMA", decay=0.5)),
    "composite": wrapper(
        "Lookahead",
        wrapper(
            "Composite",
            [{"otype": "SGD", "n_params_to_optimize": 15}, FAST | {"n_params_to_optimize": 32}],
        ),
    ),
}


def compare(name, dtype, device, steps=20):
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=shape).astype(np.float32).astype(np.float64) for shape in SHAPES]
    leaves = [treadle.nn.Parameter(xp.asarray(w.astype(dtype), device=device)) for w in weights]
    optimizer, plain = (
        treadle.optim.from_config(leaves, CONFIGS[name]),
        Plain(CONFIGS[name], weights),
    )
    for _ in range(steps):
        gradients = [rng.normal(size=shape) * (rng.random(shape) < 0.6) for shape in SHAPES]
        for leaf, gradient in zip(leaves, gradients, strict=True):
            leaf.grad = xp.asarray(gradient.astype(dtype), device=device)
        optimizer.step()
        plain.step(weights, gradients)
        found = [*leaves, *optimizer.inference_parameters()]
        for ours, theirs in zip(found, weights + plain.inference(weights), strict=True):
            tolerance = 1e-9 if dtype == "float64" else 2e-5
            np.testing.assert_allclose(ours.detach().to_device("cpu"), theirs, 0, tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CONFIGS)
def test_twenty_steps_match_the_formulas(name, dtype):
    compare(name, dtype, "cpu")


@pytest.mark.parametrize("name", ["adam", "adabound", "clipped", "batched_average", "shampoo"])
def test_they_do_on_any_device(name, device):
    compare(name, "float32", device, steps=7)


def test_shampoo_finds_its_roots_less_often_after_100_steps():
    compare("shampoo", "float64", "cpu", steps=205)


@pytest.mark.parametrize("name", ["adam", "shampoo", "novograd", "batched_lookahead"])
def test_they_train_any_model_and_accumulate_in_a_compiled_step(name):
    x = xp.asarray(np.random.default_rng(0).normal(size=(64, 3)), dtype=xp.float32)

    def losses(repeats, transform):
        treadle.random.seed(0)
        layers = treadle.nn.Linear(3, 8), treadle.nn.Tanh(), treadle.nn.Linear(8, 1)
        model = treadle.nn.Sequential(*layers)
        optimizer = treadle.optim.from_config(
            model.parameters(), CONFIGS[name], accumulation_steps=repeats
        )

        @transform
        def step():
            optimizer.zero_grad()
            loss = xp.mean((model(x)[:, 0] - x[:, 0] + x[:, 1]) ** 2)
            loss.backward()
            optimizer.step()
            return loss.detach()

        return [float(step()) for _ in range(30 * repeats)]

    plain = losses(1, lambda step: step)
    assert min(plain) < plain[0] / 2
    assert losses(2, treadle.compile) == pytest.approx(np.repeat(plain, 2), rel=1e-2)


def test_a_composite_must_end_between_parameters_but_a_trainer_cuts_its_grid():
    def config(count):
        return {"otype": "Composite", "nested": [{"n_params_to_optimize": count}]}

    leaves = [treadle.nn.Parameter(xp.zeros(shape)) for shape in SHAPES]
    with pytest.raises(treadle.ArgumentError, match="ends 11 elements before parameter 1"):
        treadle.optim.from_config(leaves, config(20))
    with pytest.raises(treadle.ArgumentError, match="reaches 16 elements past"):
        treadle.optim.from_config(leaves, config(100))

    whole = {"encoding": grid(), "network": mlp(), "optimizer": config(512 + 40)}
    trainer = treadle.fields.Trainer(3, 1, whole)
    before = np.array(trainer.params)
    trainer.step(np.random.default_rng(0).random((999, 3)), np.ones((999, 1)))
    changed = np.asarray(trainer.params) != before
    assert changed[512:552].all()
    assert not changed[552:].any()


def test_accumulated_batches_and_outer_gradients_add_up():
    config = {"encoding": grid(), "network": mlp(), "loss": {"otype": "L2"}}
    config["optimizer"] = {"otype": "SGD", "learning_rate": 1}
    whole, parts = (treadle.fields.Trainer(3, 1, config) for _ in range(2))
    x = np.random.default_rng(0).random((100, 3))
    whole.step(x, x[:, :1])
    for half in (x[:50], x[50:]):
        result = parts.accumulate(half, output_gradients=2 * (parts(half) - half[:, :1]) / 100)
        assert result == (None, None)
    parts.update()
    np.testing.assert_allclose(parts.params, whole.params, atol=1e-6)
    assert parts.update_count() == 1
