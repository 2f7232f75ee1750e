"""What programs that were written for tiny-cuda-nn rely on."""

import copy
import io
import pickle
import subprocess
import sys

import pytest
import torch

import treadle.compat.tinycudann as tcnn
from support.field_cases import grid, mlp

MODULES = {
    "both": lambda **options: tcnn.NetworkWithInputEncoding(3, 2, grid(), mlp(), **options),
    "network": lambda **options: tcnn.Network(3, 2, mlp(), **options),
    "encoding": lambda **options: tcnn.Encoding(3, grid(), **options),
}
POINTS = torch.rand(100, 3, generator=torch.Generator().manual_seed(0))


@pytest.fixture(params=MODULES)
def make(request):
    return MODULES[request.param]


def test_a_checkpoint_is_one_flat_float32_tensor(make):
    first, second = make(), make(seed=5)
    assert [(name, x.dtype, x.ndim) for name, x in first.state_dict().items()] == [
        ("params", torch.float32, 1)
    ]
    assert not torch.equal(first(POINTS), second(POINTS))
    second.load_state_dict(first.state_dict())
    assert torch.equal(first(POINTS), second(POINTS))


def test_modules_are_pickled_and_copied(make):
    module = make(seed=3)
    expected = module(POINTS)
    file = io.BytesIO()
    torch.save(module, file)
    file.seek(0)
    for twin in (torch.load(file, weights_only=False), copy.deepcopy(module)):
        assert torch.equal(twin(POINTS), expected)
        assert twin.params is not module.params


def test_the_state_that_tiny_cuda_nn_pickles_is_taken():
    module = MODULES["both"]()
    state = {
        name: x for name, x in module.__getstate__().items() if name not in ("_fields", "_dtype")
    }
    twin = tcnn.NetworkWithInputEncoding.__new__(tcnn.NetworkWithInputEncoding)
    twin.__setstate__(
        pickle.loads(pickle.dumps(state | {"dtype": torch.half, "loss_scale": 128.0}))
    )
    assert torch.equal(twin(POINTS), module(POINTS))


def test_autocast_changes_nothing(make):
    module = make()
    expected = torch.autograd.grad(module(POINTS.bfloat16().float()).sum(), module.params)[0]
    with torch.autocast("cpu", torch.bfloat16):
        outputs = module(POINTS.bfloat16())
    outputs.sum().backward()
    assert (outputs.dtype, module.dtype, module.loss_scale) == (torch.float32, torch.float32, 1)
    assert torch.equal(module.params.grad, expected)


def test_an_encoding_takes_a_dtype():
    halves = tcnn.Encoding(3, {"otype": "Frequency"}, dtype=torch.half)
    assert (halves.n_output_dims, halves.params.shape, halves.loss_scale) == (72, (0,), 128)
    assert torch.equal(halves(POINTS), tcnn.Encoding(3, {"otype": "Frequency"})(POINTS).half())
    with pytest.raises(ValueError, match=r"float16 or float32, not torch\.int32"):
        tcnn.Encoding(3, {}, dtype=torch.int32)


def test_several_forward_passes_may_come_before_one_backward(make):
    module = make()
    first, second = module(POINTS[:30]), module(POINTS[30:])
    (first.square().sum() + second.square().sum()).backward()
    together = torch.autograd.grad(module(POINTS).square().sum(), module.params)[0]
    torch.testing.assert_close(module.params.grad, together, rtol=1e-4, atol=1e-6)


def test_parameters_may_start_anywhere_and_inputs_have_any_strides(make):
    module = make()
    moved = torch.cat([torch.zeros(1), module.params.detach()])[1:]
    outputs = torch.func.functional_call(module, {"params": moved}, POINTS.T.contiguous().T)
    assert torch.equal(outputs, module(POINTS))
    assert module(POINTS[:0]).shape == (0, module.n_output_dims)


def test_outputs_may_be_changed_in_place(make):
    module = make()
    module(POINTS).mul_(2).sum().backward()
    expected = torch.autograd.grad(2 * module(POINTS).sum(), module.params)[0]
    assert torch.equal(module.params.grad, expected)


def test_a_compiled_model_may_hold_one():
    module = MODULES["both"]()
    compiled = torch.compile(lambda x: module(2 * x).sin(), backend="eager")
    assert torch.equal(compiled(POINTS), module(2 * POINTS).sin())


SCRIPT = """
import torch
import tinycudann as tcnn
from tinycudann.modules import Module

model = tcnn.NetworkWithInputEncoding(
    n_input_dims=2, n_output_dims=1, network_config={"n_neurons": 32, "n_hidden_layers": 1},
    encoding_config={"otype": "HashGrid", "n_levels": 4, "base_resolution": 4})
model.jit_fusion = tcnn.supports_jit_fusion()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
torch.manual_seed(0)
for _ in range(150):
    x = torch.rand(1000, 2)
    loss = (model(x) - torch.sin(9 * x).prod(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
tcnn.free_temporary_memory()
print(isinstance(model, Module), loss.item())
"""


def test_an_unchanged_script_trains(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "treadle.compat", tmp_path / "train.py"]
    is_module, loss = subprocess.check_output(command, text=True).split()
    assert is_module == "True"
    assert float(loss) < 1e-3
