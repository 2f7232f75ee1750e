"""Training, checkpoints, plans and the lazy scope on a GPU, against the same on the CPU."""

import numpy as np
import pytest

import treadle
import treadle.array as xp
from treadle import data, nn, optim, random
from treadle.nn import functional


def assert_close(ours, expected, tolerance=1e-4):
    assert ours.keys() == expected.keys()
    for name, x in ours.items():
        assert x.dtype == expected[name].dtype, name
        values = (np.asarray(each, np.float64) for each in (x, expected[name]))
        np.testing.assert_allclose(*values, rtol=tolerance, atol=tolerance, err_msg=name)


def convolutional():
    return nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=1, bias=False),
        nn.BatchNorm2d(2),
        nn.Tanh(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.LayerNorm(8),
        nn.Linear(8, 3),
    )


def dense():
    return nn.Sequential(nn.Flatten(), nn.Dropout(0.25), nn.Linear(16, 3))


class Run:
    """A seeded model with its data and optimizer."""

    def __init__(self, device, make_model=dense, make_optimizer=optim.Adam, **options):
        random.seed(5)
        examples = random.normal((24, 1, 4, 4)), random.randint(24, 0, 3)
        self.batches = data.Batches(examples, 6, device=device)
        self.model = make_model().to_device(device)
        self.optimizer = make_optimizer(self.model.parameters(), 0.02, **options)
        self.parts = {"model": self.model, "optimizer": self.optimizer, "batches": self.batches}

    def step(self, x, labels):
        self.optimizer.zero_grad()
        loss = functional.cross_entropy(self.model(x), labels)
        loss.backward()
        self.optimizer.step()
        return treadle.stop_gradient(loss)

    def train(self, count, step=None):
        return [float((step or self.step)(*self.batches.next())) for _ in range(count)]

    def state(self):
        parts = self.parts.items()
        return {f"{part}/{name}": x for part, own in parts for name, x in own.state_dict().items()}


def test_a_compiled_step_follows_the_cpus(device):
    options = {"momentum": 0.9, "clip_norm": 1, "schedule": optim.warmup_cosine(2, 8)}
    expected = Run("cpu", convolutional, optim.SGD, **options)
    losses = expected.train(6)
    run = Run(device, convolutional, optim.SGD, **options)
    step = treadle.compile(run.step)
    assert run.train(6, step) == pytest.approx(losses, rel=1e-4)
    assert_close(run.state(), expected.state())
    assert step.recordings == 1
    places = {name: x.device for name, x in run.state().items()}
    assert places == {name: "cpu" if name.startswith("batches") else device for name in places}
    assert "to_device" not in step.plan(*run.batches.next())


def test_accumulation_clipping_and_new_rates_follow_the_cpus(device):
    states = []
    for where in ("cpu", device):
        run = Run(where, dense, optim.AdamW, accumulation_steps=2, clip_value=0.2, clip_norm_each=1)
        run.train(2)
        run.optimizer.set_lr(0.1)
        run.train(2)
        assert (run.optimizer.update_count(), run.optimizer.current_lr()) == (2, 0.1)
        norm = optim.clip_grad_norm(run.model.parameters(), 0.1)
        assert norm.device == where
        states.append(run.state() | {"norm": norm, "clipped": run.model[2].weight.grad})
    assert_close(*states)


def test_16_bit_parameters_keep_their_masters_beside_them(device):
    weight = nn.Parameter(xp.ones(4, dtype=xp.bfloat16, device=device))
    optimizer = optim.SGD([weight], 2**-10)
    for _ in range(4):
        weight.grad = xp.ones_like(weight)
        optimizer.step()
    assert optimizer.state_dict()["0.master"].device == device
    assert weight.tolist() == [1 - 2**-8] * 4


def test_a_run_resumes_bit_for_bit_and_on_the_other_kind_of_device(device, tmp_path):
    path = tmp_path / "run.safetensors"
    run = Run(device)
    run.train(3)
    treadle.save_checkpoint(path, run.parts)
    losses = run.train(2)
    for where, tolerance in ((device, 0), ("cpu", 1e-4)):
        resumed = Run(where)
        treadle.load_checkpoint(path, resumed.parts)
        assert resumed.train(2) == pytest.approx(losses, rel=tolerance, abs=0)
        assert_close(resumed.state(), run.state(), tolerance)


def test_files_dont_depend_on_the_device(device, tmp_path):
    arrays = {
        "turned": xp.reshape(xp.arange(6.0), (2, 3)),
        "none": xp.zeros(0),
        "flag": xp.ones(()),
    }
    treadle.save(tmp_path / "cpu", {name: xp.flip(x) for name, x in arrays.items()})
    treadle.save(
        tmp_path / "gpu", {name: xp.flip(x.to_device(device)) for name, x in arrays.items()}
    )
    assert (tmp_path / "gpu").read_bytes() == (tmp_path / "cpu").read_bytes()
    loaded = treadle.load(tmp_path / "cpu", device=device)
    assert {x.device for x in loaded.values()} == {device}
    assert_close(loaded, treadle.load(tmp_path / "cpu"), 0)


def test_a_module_moves_with_its_ties_and_loads_from_anywhere(device):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), nn.BatchNorm1d(2))
    model[1].weight = model[0].weight
    model[1].bias.requires_grad = False
    before = {name: x.copy() for name, x in model.state_dict().items()}
    early = optim.SGD(model.parameters())
    model.to_device(device)
    assert {x.device for x in model.state_dict().values()} == {device}
    assert_close(model.state_dict(), before, 0)
    assert [x.requires_grad for x in model.parameters()] == [True, True, False, True, True]
    with pytest.raises(treadle.ArgumentError, match="moved; make a new one"):
        early.step()
    doubled = {name: x * 2 for name, x in before.items()}
    model.load_state_dict(doubled)
    assert_close(model.to_device("cpu").state_dict(), doubled, 0)


def test_batches_of_arrays_on_the_device_come_in_the_cpus_order(device):
    x = xp.arange(10)
    ours, expected = (data.Batches((each,), 4, seed=3) for each in (x.to_device(device), x))
    for _ in range(4):
        (batch,) = ours.next()
        assert (batch.device, batch.tolist()) == (device, expected.next()[0].tolist())


def test_a_lazy_scope_skips_what_hasnt_changed(device):
    steady, moving = xp.ones((8, 8), device=device), xp.ones((8, 1), device=device)
    scope = treadle.lazy()
    for step in range(3):
        moving += 1
        with scope:
            y = (steady @ steady) @ moving
        assert (y.device, y.tolist()) == (device, [[64 * (step + 2)]] * 8)
        y.fill(0)
    assert scope.statistics == (1, 4, 2)
    with scope:
        y = (steady @ steady) @ moving
    assert (y[0, 0].item(), scope.statistics) == (256, (1, 4, 4))


def test_a_function_is_recorded_for_each_device(device):
    function = treadle.compile(lambda x: x * xp.asarray([1.0, 2.0], device=x.device))
    for where in ("cpu", device) * 2:
        result = function(xp.ones(2, device=where))
        assert (result.device, result.tolist()) == (where, [1, 2])
    assert function.recordings == 2
    plan = function.plan(xp.ones(2, device=device))
    assert f"on {device}" in plan
    assert "to_device" not in plan


def across(x, first, second):
    """With temporaries on both devices, and ops that differ in their device alone."""
    total = 0
    for where in (first, second, first):
        x = x.to_device(where)
        x = xp.cumulative_sum(x * xp.arange(5, device=where)) + xp.sort(xp.ones(5, device=where))
        total = total + xp.sum(x).to_device("cpu")
    return total


def check_plan_across(first, second):
    compiled = treadle.compile(treadle.value_and_grad(lambda x: across(x, first, second)))
    for call in range(5):
        x = xp.arange(5.0) + call
        value, gradient = compiled(x.to_device(second))
        expected = treadle.value_and_grad(lambda x: across(x, "cpu", "cpu"))(x)
        assert (value.item(), gradient.tolist()) == (expected[0].item(), expected[1].tolist())
        assert gradient.device == second


def test_a_plan_mixes_the_cpu_and_a_gpu(device):
    check_plan_across(device, "cpu")


def test_a_plan_mixes_two_gpus(device, other_device):
    check_plan_across(other_device, device)
    with pytest.raises(treadle.ArgumentError, match=f"{device} and on {other_device}"):
        xp.ones(1, device=device) + xp.ones(1, device=other_device)


def train_in_halves(first, second):
    random.seed(2)
    lower, upper = nn.Linear(3, 4).to_device(first), nn.Linear(4, 1).to_device(second)
    x = random.normal((5, 3), device=first)
    parameters = lower.parameters() + upper.parameters()
    optimizer = optim.SGD(parameters, 0.1, momentum=0.5, accumulation_steps=2, clip_norm=0.5)
    for _ in range(4):
        optimizer.zero_grad()
        xp.mean(upper(lower(x).to_device(second)) ** 2).backward()
        optimizer.step()
    assert optimizer.state_dict()["3.momentum_buffer"].device == second
    return dict(enumerate(parameters))


def test_one_optimizer_trains_a_model_that_is_half_on_the_cpu(device):
    assert_close(train_in_halves("cpu", device), train_in_halves("cpu", "cpu"))


def test_one_optimizer_trains_a_model_on_two_gpus(device, other_device):
    assert_close(train_in_halves(device, other_device), train_in_halves("cpu", "cpu"))
