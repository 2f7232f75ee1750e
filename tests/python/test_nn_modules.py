"""What modules do with their state. tests/peers/test_nn_parity.py compares their results."""

import copy
import math
import re

import numpy as np
import pytest

import treadle
import treadle.array as xp
from treadle import nn
from treadle.nn import functional


class Tied(nn.Module):
    def __init__(self):
        self.embedding = nn.Embedding(5, 4)
        self.blocks = [nn.Linear(4, 4), nn.BatchNorm1d(4)]
        self.head = nn.Linear(4, 5, bias=False)
        self.head.weight = self.embedding.weight
        self.head.owner = self
        self.dropout = nn.Dropout()
        self.register_buffer("scale", xp.ones(4))
        self._hidden = xp.ones(2)

    def forward(self, ids):
        self.last = self.blocks[1](self.blocks[0](self.embedding(ids)))
        return self.head(self.dropout(self.last * self.scale))


IDS = xp.asarray([0, 3, 4])


def values_of(module):
    return {name: x.tolist() for name, x in module.state_dict().items()}


def test_a_shared_parameter_is_listed_once_but_saved_under_each_name():
    model = Tied()
    model(IDS)
    names = [
        "embedding.weight",
        "blocks.0.weight",
        "blocks.0.bias",
        "blocks.1.weight",
        "blocks.1.bias",
    ]
    statistics = ["running_mean", "running_var", "num_batches_tracked"]
    buffers = ["scale", *(f"blocks.1.{name}" for name in statistics)]
    assert [name for name, _ in model.named_parameters()] == names
    assert [name for name, _ in model.named_buffers()] == buffers
    assert set(model.state_dict()) == {*names, *buffers, "head.weight"}
    assert "  head: Linear(weight=[5, 4])" in repr(model).splitlines()


def test_loading_a_state_reproduces_the_results():
    model, other = Tied(), Tied().eval()
    assert model(IDS).tolist() != model(IDS).tolist()
    before = other.parameters()
    other.load_state_dict({name: np.array(x) for name, x in model.state_dict().items()})
    assert other(IDS).tolist() == model.eval()(IDS).tolist()
    assert all(old is new for old, new in zip(before, other.parameters(), strict=True))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scale": None, "extra": xp.ones(1)}, 'missing: "scale"; unexpected: "extra"'),
        ({"scale": xp.ones(3)}, '"scale" is float32 [3], but the module\'s is float32 [4]'),
        ({"scale": xp.arange(4)}, '"scale" is int64 [4]'),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(changes, message):
    model = Tied()
    before = values_of(model)
    state = {name: x for name, x in (Tied().state_dict() | changes).items() if x is not None}
    with pytest.raises(treadle.ArgumentError, match=re.escape(message)):
        model.load_state_dict(state)
    assert values_of(model) == before


def test_a_partial_state_loads_unless_strict():
    model = Tied()
    model.load_state_dict({"scale": np.full(4, 2.0), "extra": np.ones(1)}, strict=False)
    assert (model.scale.tolist(), model.scale.dtype) == ([2] * 4, xp.float32)


def test_converting_keeps_parameters_shared_and_counts_integer():
    model = Tied().to(xp.float64)
    assert model.head.weight is model.embedding.weight
    assert {x.dtype for x in model.state_dict().values()} == {xp.float64, xp.int64}
    model(IDS).sum().backward()
    assert {x.grad.dtype for x in model.parameters()} == {xp.float64}
    model.zero_grad()
    assert [x.grad for x in model.parameters()] == [None] * 5


def test_frozen_parameters_get_no_gradient():
    model = nn.Sequential(nn.Linear(2, 3).requires_grad_(False), nn.Tanh(), nn.Linear(3, 1))
    model(xp.ones((4, 2))).sum().backward()
    assert [x.grad is None for x in model.parameters()] == [True, True, False, False]
    assert model[:2](xp.ones(2)).shape == (3,)


def test_a_deep_copy_has_its_own_parameters():
    model = Tied()
    other = copy.deepcopy(model)
    assert values_of(other) == values_of(model)
    assert other.head.weight is other.embedding.weight
    other.load_state_dict(Tied().state_dict())
    assert values_of(other) != values_of(model)


def test_weights_start_uniform_within_the_fan_in_bound():
    treadle.random.seed(0)
    layers = {400: nn.Linear(400, 50), 36: nn.Conv2d(8, 90, 3, groups=2)}
    layers[270] = nn.ConvTranspose1d(20, 90, 3)
    for fan_in, layer in layers.items():
        weight = np.asarray(layer.weight) * math.sqrt(fan_in)
        assert 0.99 < abs(weight).max() < 1.0001
        assert weight.var() == pytest.approx(1 / 3, rel=0.1)


def test_a_compiled_step_updates_statistics_and_draws_new_masks():
    treadle.random.seed(0)
    batches = [treadle.random.normal((4, 2, 6, 6)) for _ in range(3)]

    def history(wrap):
        treadle.random.seed(1)
        model = nn.Sequential(
            nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout()
        )

        def step(x):
            model.zero_grad()
            functional.cross_entropy(model(x), IDS[:1] + xp.arange(4)).backward()
            return model[0].weight.grad

        run = wrap(step)
        return [run(x).tolist() for x in batches], values_of(model)

    assert history(treadle.compile) == history(lambda step: step)


def test_a_compiled_function_follows_the_mode():
    dropout = nn.Dropout(1.0)
    run = treadle.compile(lambda x: dropout(x) + 1)
    for mode, expected in [(True, 1), (True, 1), (False, 2)]:
        dropout.train(mode)
        assert run(xp.ones(())).item() == expected
    assert run.recordings == 2
