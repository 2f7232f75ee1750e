"""The fused kernels of fields, beside the same fields in float64, which are made of ordinary ops.

tests/peers/test_fields.py compares both with plain PyTorch. Those here that take `device` also run
on GPUs, where each field and pass is compiled, so they are few and cover much.
"""

import os
import subprocess
import sys

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.field_cases import ACTIVATIONS, ENCODINGS, composite, grid, mlp, on
from treadle import fields

# Every kind of part.
EVERYTHING = composite(
    on(4, ENCODINGS["product"][1], 0),
    on(3, {"otype": "SphericalHarmonics", "degree": 3}, 1),
    on(1, {"otype": "OneBlob", "n_bins": 2}, 0),
    on(1, {"otype": "TriangleWave", "n_frequencies": 2}, 3),
    on(3, grid(n_levels=2, n_features_per_level=1), 0),
    on(1, grid("TiledGrid", n_levels=1, n_features_per_level=1), 1),  # of three parameters
    on(2, grid("TiledGrid", n_levels=1, n_features_per_level=8, interpolation="Nearest"), 2),
)


def host(x):
    return np.asarray(x.to_device("cpu"))


def operands(field, count, seed=0):
    rng = np.random.default_rng(seed)
    params = np.array(field.initial_params())
    entries = np.abs(params) <= 1e-4
    params[entries] = rng.uniform(-1, 1, entries.sum())
    x = rng.uniform(-0.1, 1.1, (count, field.n_input_dims)).astype(np.float32)
    return x, params, rng.normal(size=(count, field.n_output_dims)).astype(np.float32)


def results(field, arrays, device="cpu", dtype=None):
    x, params, given = (xp.asarray(a, dtype=dtype, device=device) for a in arrays)
    return [host(y) for y in (field(x, params), *field.gradients(x, params, given))]


def assert_near(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)


def check(field, device="cpu", count=300, tolerance=1e-5, scale=1):
    x, params, given = operands(field, count)
    arrays = x, params, given * np.float32(scale)
    assert_near(results(field, arrays, device), results(field, arrays, dtype=xp.float64), tolerance)


def for_halves(device):
    return 1e-5 if device == "cpu" else 4e-3


@pytest.mark.parametrize("name", ENCODINGS)
def test_each_encoding_agrees_with_float64(name):
    check(fields.Field(ENCODINGS[name][0], None, ENCODINGS[name][1]))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_agrees_with_float64(activation):
    check(fields.Field(3, 2, {"encoding": grid(), "network": mlp(20, 1, activation, activation)}))


@pytest.mark.parametrize("count", [1, 95, 96, 97, 80_000])
def test_a_batch_may_have_any_size(count):
    field = fields.Field(3, 5, {"encoding": grid(n_levels=2), "network": mlp(24, 2, "Tanh")})
    check(field, count=count)


@pytest.mark.parametrize("isa", treadle.info().cpu_isas)
def test_every_instruction_set_agrees_with_float64(isa):
    code = (
        "from test_field_kernels import *\n"
        "for name in ACTIVATIONS:\n"
        "    network = mlp(52, 2, name if name != 'Exponential' else 'None', name)\n"
        "    field = fields.Field(4, 3, {'encoding': EVERYTHING, 'network': network})\n"
        "    check(field, 'cpu', 300, 1e-4)"
    )
    paths = os.pathsep.join(sys.path)
    environment = os.environ | {"TREADLE_CPU_ISA": isa, "PYTHONPATH": paths}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_an_encoding_of_every_kind_agrees_with_float64(device):
    check(fields.Field(4, None, EVERYTHING), device)


@pytest.mark.parametrize(
    ("encoding", "network", "outputs"),
    [
        (EVERYTHING, mlp(32, 3, "Softplus", "Sigmoid"), 3),
        (grid(), mlp(hidden=0, output="Exponential"), 18),
        ({"otype": "Identity"}, mlp(128, 1, "Squareplus", "Tanh"), 1),
    ],
)
def test_a_fused_network_agrees_with_float64_however_small_its_gradients(
    device, encoding, network, outputs
):
    field = fields.Field(4, outputs, {"encoding": encoding, "network": network})
    check(field, device, tolerance=for_halves(device), scale=1e-12)


@pytest.mark.parametrize(
    ("network", "precision"),
    [(mlp(144, 1, "Tanh"), "float16"), (mlp(20, 1, "Sine"), "float16"), (mlp(), "float32")],
)
def test_other_networks_take_general_products(device, network, precision):
    field = fields.Field(3, 2, {"encoding": grid(), "network": network}, precision=precision)
    tolerance = 1e-5 if precision == "float32" else for_halves(device)
    check(field, device, count=70, tolerance=tolerance, scale=1e-12)


@pytest.mark.parametrize("precision", ["float16", "float32"])
def test_a_training_step_has_the_gradients_of_its_loss(device, precision):
    config = {"encoding": grid(), "network": mlp(16, 2, "LeakyReLU")}
    config["loss"] = {"otype": "RelativeL2Luminance"}
    config["optimizer"] = {"otype": "SGD", "learning_rate": 64, "l2_reg": 0}
    trainer = fields.Trainer(3, 3, config, device=device, precision=precision)
    x, params, targets = operands(trainer.field, 1500)
    pdf = np.abs(targets) + 0.5
    trainer.params[...] = xp.asarray(params, device=device)
    loss = trainer.step(x, targets, pdf)

    def objective(params):
        return fields.loss("RelativeL2Luminance", trainer.field(x, params), targets, pdf)

    expected = treadle.value_and_grad(objective)(xp.asarray(params, dtype=xp.float64))
    # A unit that is rounded to the other side of its kink changes a whole sample's gradient.
    tolerance = 1e-4 if precision == "float32" or device == "cpu" else 3e-2
    found = [host(loss), (params - host(trainer.params)) / 64]
    assert_near(found, [np.asarray(y) for y in expected], tolerance)


def test_deterministic_gradients_are_right_and_dont_depend_on_the_order_of_atomics(device):
    field = fields.Field(3, None, grid(n_levels=2), deterministic=True)
    check(field, device, scale=1e-20)
    if device != "cpu":
        x, params, given = operands(field, 300)
        forward = results(field, (x, params, given), device)[2]
        assert np.array_equal(forward, results(field, (x[::-1], params, given[::-1]), device)[2])


def test_second_derivatives_agree_with_float64(device):
    config = {"encoding": grid(n_levels=2), "network": mlp(activation="Softplus")}
    field = fields.Field(3, 1, config, precision="float32")
    x, params, _ = operands(field, 40)

    def eikonal(x, params):
        slopes = treadle.grad(lambda x: xp.sum(field(x, params)))(x)
        return xp.mean((xp.linalg.vector_norm(slopes, axis=1) - 1) ** 2)

    def gradients(**where):
        arrays = (xp.asarray(a, **where) for a in (x, params))
        return [host(y) for y in treadle.grad(eikonal, argnums=(0, 1))(*arrays)]

    assert_near(gradients(device=device), gradients(dtype=xp.float64), 1e-4)


def test_wild_coordinates_and_offset_parameters_stay_in_bounds(device):
    field = fields.Field(4, None, EVERYTHING)
    x, params, given = operands(field, 40)
    wild = [np.nan, np.inf, -np.inf, 1e30, -1e30, 3e9, -3e9, -7.5, 1e6, 2**31]
    x[: len(wild)] = np.array(wild, np.float32)[:, None]
    moved = xp.asarray(np.append(np.float32(0), params), device=device)[1:]
    outputs, input_gradients, _ = results(field, (x, moved, given), device)
    tame = results(field, (x[len(wild) :], params, given[len(wild) :]), dtype=xp.float64)
    assert_near([outputs[len(wild) :], input_gradients[len(wild) :]], tame[:2], 1e-5)
    assert np.isnan(outputs[0]).any()
    assert np.isnan(results(field, (x, params, given), dtype=xp.float64)[0][0]).any()


def test_stochastic_interpolation_gives_one_corner_the_gradient_with_its_weight(device):
    config = grid("DenseGrid", n_levels=1, n_features_per_level=1, stochastic_interpolation=True)
    field = fields.Field(1, None, config)
    count = 2000
    x = xp.full((count, 1), 0.4, device=device)  # at 1.3, between the entries 1 and 2
    params = xp.arange(8.0, device=device)
    gradients = host(field.gradients(x, params, xp.ones_like(x), of_inputs=False)[1])
    assert gradients[1] + gradients[2] == gradients.sum() == count
    assert gradients[2] == round(gradients[2]) == pytest.approx(0.3 * count, abs=80)


def test_no_result_depends_on_the_threads_or_the_run():
    config = {"encoding": grid(log2_hashmap_size=10, n_levels=8), "network": mlp(32, 2)}

    def trained(threads):
        treadle.set_threads(threads)
        trainer = fields.Trainer(3, 2, config)
        x, _, targets = operands(trainer.field, 20_000)
        losses = [float(trainer.step(x, targets)) for _ in range(4)]
        return losses, np.asarray(trainer.params).tobytes()

    try:
        assert trained(1) == trained(2) == trained(2) == trained(5)
    finally:
        treadle.set_threads(None)


def test_a_sample_has_the_same_outputs_in_any_batch():
    field = fields.Field(4, 3, {"encoding": EVERYTHING, "network": mlp(40, 2, "SiLU")})
    x, params, _ = operands(field, 500)
    together = np.asarray(field(x, params))
    for begin, end in [(0, 1), (7, 10), (101, 300)]:
        assert np.array_equal(field(x[begin:end], params), together[begin:end])


def test_fields_are_compiled_and_checked_like_any_op():
    model = fields.NetworkWithInputEncoding(2, 1, grid(n_levels=1), mlp(4, 1, "Tanh"))
    x, params, _ = operands(model.field, 3)
    treadle.check_gradients(model.field, x, params, order=2)
    model.requires_grad_(False)
    slopes = treadle.grad(lambda x: xp.sum(model(x) ** 2))
    assert np.array_equal(treadle.compile(slopes)(xp.asarray(x)), slopes(xp.asarray(x)))


KERNEL = """
#include <cstdio>
int main() {
  static float values[1 << 16];
  std::fread(values, 4, 1 << 16, stdin);
  float outputs[5];
  shade(values, values + 4, outputs);
  encode(values, nullptr, outputs + 3);
  std::fwrite(outputs, 4, 5, stdout);
}
"""


def test_device_functions_compute_their_fields_and_may_share_a_file(tmp_path):
    """They are plain C++ too. tests/gpu_toolkits has the GPUs' compilers take them."""
    field = fields.Field(4, 3, {"encoding": EVERYTHING, "network": mlp(21, 3, "SiLU", "Sine")})
    waves = fields.Field(1, None, {"otype": "Frequency", "n_frequencies": 1})
    source = field.device_function("shade") + waves.device_function("encode") + KERNEL
    compiler = os.environ.get("CXX", "c++")
    command = [compiler, "-std=c++17", "-xc++", "-", "-o", tmp_path / "shade"]
    subprocess.run(command, input=source.encode(), check=True)
    x, params, _ = operands(field, 1)
    output = subprocess.check_output(tmp_path / "shade", input=x.tobytes() + params.tobytes())
    angle = np.pi * x[0, 0]
    expected = [*host(field(x, params.astype(np.float64)))[0], np.sin(angle), np.cos(angle)]
    np.testing.assert_allclose(np.frombuffer(output, np.float32), expected, atol=1e-5)
    with pytest.raises(treadle.ArgumentError, match="is not a name in C"):
        field.device_function("a; b")
