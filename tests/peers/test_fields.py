"""Neural fields beside plain PyTorch, through the modules that stand in for tiny-cuda-nn's."""

import numpy as np
import plain_fields
import pytest
import torch

import treadle.compat.tinycudann as tcnn
from support.field_cases import ACTIVATIONS, ENCODINGS, LOSSES, SAMPLE, grid, mlp
from treadle import fields


def assert_close(ours, theirs, tolerance):
    assert ours.shape == theirs.shape
    if theirs.numel():
        assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max().clamp(min=1e-3)


def gradients(outputs, operands, seeds):
    """With zeros for what is unused, and a graph."""
    pairs = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if y.requires_grad]
    total = sum((y * seed).sum() for y, seed in pairs) + 0 * sum(x.sum() for x in operands)
    return torch.autograd.grad(total, operands, create_graph=True)


def derivatives(function, x, params, order):
    """The value, then the gradients of a random projection of it, then those of one of these..."""
    generator = torch.Generator().manual_seed(1)
    operands, found = [x, params], [function(x, params)]
    latest = found
    for _ in range(order):
        seeds = [torch.randn(y.shape, generator=generator).to(y.dtype) for y in latest]
        seeds = [seed.requires_grad_() for seed in seeds]
        latest = gradients(latest, operands, seeds)
        operands = operands + seeds
        found = [*found, *latest]
    return found


def compare(module, plain, dims, order=2, samples=203):
    generator = torch.Generator().manual_seed(0)
    x = torch.rand(samples, dims, generator=generator) * 1.2 - 0.1
    params = module.params.detach().clone()
    assert (module.n_output_dims, len(params)) == (plain.outputs, plain.n_params)
    entries = params[len(params) - plain.encoding.n_params :]
    entries.uniform_(-1, 1, generator=generator)

    def ours(x, params):
        return torch.func.functional_call(module, {"params": params}, x)

    def leaves(dtype):
        return [operand.to(dtype).clone().requires_grad_() for operand in (x, params)]

    expected = derivatives(plain, *leaves(torch.float64), order)
    # The harmonics' constants are float32 in both.
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.float64, 1e-5)):
        found = derivatives(ours, *leaves(dtype), order)
        for own, theirs in zip(found, expected, strict=True):
            assert own.dtype == dtype
            assert_close(own, theirs, tolerance)


@pytest.mark.parametrize("name", ENCODINGS)
def test_an_encoding_has_the_value_and_two_derivatives_of_its_formula(name):
    dims, config = ENCODINGS[name]
    compare(tcnn.Encoding(dims, config), plain_fields.Field(dims, None, config), dims)


@pytest.mark.parametrize("name", ENCODINGS)
def test_an_encoding_is_padded_and_differentiated_before_a_network(name):
    dims, config = ENCODINGS[name]
    network = mlp(activation="Tanh")
    module = tcnn.NetworkWithInputEncoding(dims, 3, config, network)
    compare(module, plain_fields.Field(dims, 3, config, network), dims)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("at_the_output", [False, True])
def test_an_activation_has_the_value_and_two_derivatives_of_its_formula(activation, at_the_output):
    network = mlp(32, 1, "Tanh", activation) if at_the_output else mlp(32, 2, activation)
    plain = plain_fields.Field(5, 2, {"otype": "Identity"}, network)
    compare(tcnn.Network(5, 2, network), plain, 5)


@pytest.mark.parametrize(
    ("inputs", "width", "hidden", "outputs"),
    [(3, 16, 0, 1), (16, 1, 1, 16), (17, 50, 3, 17), (40, 128, 5, 3), (7, 200, 2, 130)],
)
def test_a_network_may_have_any_width_and_depth(inputs, width, hidden, outputs):
    network = mlp(width, hidden, "Softplus")
    plain = plain_fields.Field(inputs, outputs, {"otype": "Identity"}, network)
    compare(tcnn.Network(inputs, outputs, network), plain, inputs)


def test_third_derivatives_pass_through_the_grid_and_the_network():
    config, network = grid(interpolation="Smoothstep", n_levels=2), mlp(activation="Sine")
    module = tcnn.NetworkWithInputEncoding(2, 1, config, network)
    compare(module, plain_fields.Field(2, 1, config, network), 2, order=3, samples=20)


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("dims", [2, 3, 4])
def test_fine_levels_are_indexed_as_described(dims, legacy):
    config = {"otype": "HashGrid", "log2_hashmap_size": 17, "legacy_indexing": legacy}
    module, plain = tcnn.Encoding(dims, config), plain_fields.Field(dims, None, config)
    generator = torch.Generator().manual_seed(0)
    # These are exact in float32 at every level.
    x = torch.randint(0, 16, (300, dims), generator=generator) / 16
    with torch.no_grad():
        module.params.uniform_(-1, 1, generator=generator)
        assert_close(module(x), plain(x.double(), module.params.double()), 1e-6)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(("outputs", "with_pdf"), [(3, False), (7, True)])
def test_a_loss_and_its_gradients_match_the_formula(name, outputs, with_pdf):
    config = {"encoding": grid(), "network": mlp(output="Sigmoid"), "loss": {"otype": name}}
    config["optimizer"] = {"otype": "SGD", "learning_rate": 1024, "l2_reg": 0}
    trainer = fields.Trainer(3, outputs, config)
    rng = np.random.default_rng(0)
    before = rng.uniform(-0.5, 0.5, trainer.params.shape).astype(np.float32)
    trainer.params[...] = before
    x, targets, pdf = (rng.uniform(0.1, 1, (500, n)) for n in (3, outputs, outputs))
    given = pdf if with_pdf else None

    leaves = [torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in (x, before)]
    predictions = plain_fields.Field(3, outputs, config["encoding"], config["network"])(*leaves)
    density = torch.tensor(pdf) if with_pdf else 1
    expected = plain_fields.loss(name, predictions, torch.tensor(targets), density)
    expected.backward()

    by_ops = fields.loss(name, predictions.detach().numpy(), targets, given)
    assert float(by_ops) == pytest.approx(expected.item(), rel=1e-9)
    loss, input_gradients = trainer.accumulate(x, targets, given, input_gradients=True)
    trainer.update()
    assert float(loss) == pytest.approx(expected.item(), rel=1e-5, abs=1e-6)
    assert_close(torch.from_dlpack(input_gradients), leaves[0].grad, 1e-4)
    assert_close(torch.tensor((before - np.asarray(trainer.params)) / 1024), leaves[1].grad, 1e-4)


def test_the_sample_config_matches_over_many_tiles_and_rounds():
    module = tcnn.NetworkWithInputEncoding(2, 3, SAMPLE["encoding"], SAMPLE["network"])
    plain = plain_fields.Field(2, 3, SAMPLE["encoding"], SAMPLE["network"])
    generator = torch.Generator().manual_seed(0)
    x = torch.rand(40_001, 2, generator=generator)
    seeds = torch.rand(40_001, 3, generator=generator)
    params = module.params.detach().double().requires_grad_()
    expected = plain(x.double(), params)
    expected.backward(seeds.double())
    outputs = module(x)
    outputs.backward(seeds)
    assert_close(outputs * 1e3, expected * 1e3, 1e-3)
    # A few units are so near their kink that float32 falls on its other side.
    assert (module.params.grad - params.grad).norm() < 5e-3 * params.grad.norm()
