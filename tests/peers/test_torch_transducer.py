"""treadle.torch and treadle.compat.warprnnt_pytorch, under PyTorch's autograd and its tools."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

import treadle
import treadle.torch
from support.processes import python, run
from support.transducer import OPTION_SETS, Reference, joined, small_batch
from treadle.compat import warprnnt_pytorch

LOGITS, _LISTS = small_batch()
LISTS = [torch.from_numpy(each) for each in _LISTS]
SCALES = torch.tensor([1, -2, 0.5, 3])


def leaf(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


class Model(torch.nn.Module):
    """Every loss, on one set of parameters."""

    def __init__(self, dtype=torch.float32):
        super().__init__()
        torch.manual_seed(0)
        self.encoder = torch.nn.Linear(3, 8, dtype=dtype)
        self.predictor = torch.nn.Embedding(5, 8, dtype=dtype)
        self.head = torch.nn.Linear(8, 9, dtype=dtype)

    def forward(self, features, targets, frames, labels, overwrite=True):
        encoder = self.encoder(features)
        predictor = self.predictor(torch.nn.functional.pad(targets, (1, 0)))
        operands = (encoder, predictor, self.head.weight, self.head.bias)
        lists = (targets, frames, labels)
        simple, occupancy = treadle.torch.simple_loss(encoder, predictor, *lists, lm_only_scale=0.2)
        ranges = treadle.torch.prune_ranges(occupancy, frames, labels, 2)
        band = self.head(torch.tanh(encoder[:, :, None] + treadle.torch.prune(predictor, ranges)))
        losses = [
            treadle.torch.rnnt_loss(
                joined(*operands, torch.tanh), *lists, overwrite_logits=overwrite
            ),
            treadle.torch.joiner_loss(*operands, *lists),
            treadle.torch.joiner_loss(*operands[:3], None, *lists, durations=[0, 1, 2]),
            simple,
            treadle.torch.pruned_loss(band, ranges, *lists, blank=-1),
        ]
        return torch.stack(losses)


def features(frames=6, dtype=torch.float32):
    return torch.randn(4, frames, 3, dtype=dtype, generator=torch.Generator().manual_seed(1))


def results(model, *inputs):
    losses = model(*inputs)
    return losses, *torch.autograd.grad(losses.sum(), list(model.parameters()))


@pytest.mark.parametrize("options", OPTION_SETS, ids=str)
def test_the_loss_and_gradient_are_sums_over_all_alignments(options):
    losses, gradient = Reference(**options).of_batch(LOGITS, *_LISTS)
    logits = leaf(LOGITS.transpose(1, 0, 2, 3).copy())
    found = treadle.torch.rnnt_loss(logits.transpose(0, 1), *LISTS, reduction="none", **options)
    found.backward(SCALES.double())
    np.testing.assert_allclose(found.detach(), losses)
    expected = gradient * SCALES.numpy()[:, None, None, None]
    np.testing.assert_allclose(logits.grad.transpose(0, 1), expected, atol=1e-12)


def test_every_loss_passes_a_gradient_check():
    model, given = Model(torch.float64), features(dtype=torch.float64)
    names = [name for name, _ in model.named_parameters()]

    def losses(*parameters):
        own = dict(zip(names, parameters, strict=True))
        return torch.func.functional_call(model, own, (given, *LISTS, False))

    found = model(given, *LISTS)
    torch.testing.assert_close(found[0], found[1])
    assert torch.autograd.gradcheck(losses, tuple(model.parameters()), fast_mode=True)


def test_the_joiners_dropout_follows_pytorchs_seed():
    operands = [
        torch.randn(shape).double().requires_grad_() for shape in [(4, 6, 5), (4, 5, 5), (3, 5)]
    ]

    def loss(*own, seed=0):
        torch.manual_seed(seed)
        return treadle.torch.joiner_loss(*own, None, *LISTS, dropout=0.4)

    assert torch.autograd.gradcheck(loss, operands, fast_mode=True)
    assert loss(*operands) != loss(*operands, seed=1)


def test_autocast_gives_float32_losses_and_close_gradients():
    model = Model()
    expected = results(model, features(), *LISTS)
    with torch.autocast("cpu", torch.bfloat16):
        found = results(model, features(), *LISTS)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == torch.float32
        assert 0 < (ours - theirs).norm() < 0.03 * theirs.norm()


def test_torch_compile_takes_every_loss_in_one_graph(full_size):
    model = Model()
    backend = "inductor" if full_size else "aot_eager"
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for frames, lengths in [(6, LISTS[1]), (9, torch.tensor([9, 4, 7, 8]))]:
        inputs = (features(frames), LISTS[0], lengths, LISTS[2])
        torch.testing.assert_close(results(compiled, *inputs), results(model, *inputs))


@pytest.mark.parametrize(
    "options", [{}, {"durations": [0, 2]}, {"fused_log_softmax": False}], ids=str
)
def test_the_operators_keep_pytorchs_rules(options):
    settings = treadle._transducer_settings.Settings(0, **options)
    arguments = (True, leaf(LOGITS), None, *LISTS, *settings)
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    report = torch.library.opcheck(torch.ops.treadle.logits_forward, arguments, test_utils=checks)
    assert set(report.values()) == {"SUCCESS"}


def test_two_ranks_of_ddp_give_the_whole_batchs_gradients(tmp_path):
    script = """
        import runpy, torch
        from torch import distributed
        own = runpy.run_path(sys.argv[1])
        rank, folder = int(sys.argv[2]), sys.argv[3]
        distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(own["Model"]())
        halves = [each[2 * rank : 2 * rank + 2] for each in (own["features"](), *own["LISTS"])]
        model(*halves)[:4].sum().backward()
        torch.save([each.grad for each in model.parameters()], f"{folder}/{rank}")
        distributed.destroy_process_group()
    """
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    with ThreadPoolExecutor(2) as pool:
        commands = [python(script, __file__, rank, tmp_path) for rank in range(2)]
        assert list(pool.map(lambda each: run(*each, env=environment).lines, commands)) == [[], []]
    model = Model()
    expected = torch.autograd.grad(model(features(), *LISTS)[:4].sum(), list(model.parameters()))
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / str(rank)), expected)


def test_logits_that_another_op_needs_are_not_overwritten_unnoticed():
    logits = torch.tanh(leaf(LOGITS))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        treadle.torch.rnnt_loss(logits, *LISTS, overwrite_logits=True).backward()


def test_overwriting_leaves_the_gradient_in_the_logits():
    source = leaf(LOGITS)
    logits = source + 0
    treadle.torch.rnnt_loss(logits, *LISTS, reduction="sum", overwrite_logits=True).backward()
    _, expected = Reference().of_batch(LOGITS, *_LISTS)
    for found in (source.grad, logits.detach()):
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_alignment_is_treadles_own():
    expected = treadle.transducer.forced_align(LOGITS, *_LISTS, durations=[0, 1])
    found = treadle.torch.forced_align(leaf(LOGITS), *LISTS, durations=[0, 1])
    assert [each.tolist() for each in found] == [each.tolist() for each in expected]


def test_errors_reach_the_caller():
    logits = leaf(LOGITS)
    with pytest.raises(treadle.IndexError, match=r"targets\[0, 0\] is 10"):
        treadle.torch.rnnt_loss(logits, LISTS[0] * 0 + 10, *LISTS[1:])
    with pytest.raises(treadle.ArgumentError, match="reduction"):
        treadle.torch.rnnt_loss(logits, *LISTS, reduction="max")
    with pytest.raises(treadle.ArgumentTypeError, match="PyTorch's tensors"):
        treadle.torch.rnnt_loss(LOGITS, *LISTS)
    loss, _ = treadle.torch.simple_loss(logits[:, :, 0], logits[:, 0], *LISTS)
    with pytest.raises(treadle.GradientError):
        torch.autograd.grad(loss, logits, create_graph=True)
    (gradient,) = torch.autograd.grad(
        treadle.torch.rnnt_loss(logits, *LISTS), logits, create_graph=True
    )
    with pytest.raises(treadle.GradientError, match="of their gradients"):
        gradient.sum().backward()
    with pytest.raises(treadle.GradientError, match="forward-mode"):
        torch.func.jvp(lambda x: treadle.torch.rnnt_loss(x, *LISTS), (logits,), (logits,))
    with pytest.raises(treadle.ArgumentTypeError, match="clamp"):
        treadle.torch.rnnt_loss(logits, *LISTS, clamp=None)
    with pytest.raises(treadle.ArgumentError, match="prune"):
        treadle.torch.prune(logits[:, 0], torch.zeros(1, 2, 1, dtype=torch.int64))


def test_checkpointing_keeps_logits_that_another_op_needs():
    def loss(x, overwrite):
        return treadle.torch.rnnt_loss(x.tanh(), *LISTS, overwrite_logits=overwrite)

    logits = leaf(LOGITS)
    found = checkpoint(loss, logits, True, use_reentrant=False)
    expected = torch.autograd.grad(loss(logits, False), logits)
    torch.testing.assert_close(torch.autograd.grad(found, logits), expected)


@pytest.mark.parametrize(
    ("reduction", "reduce"), [("mean", np.mean), ("sum", np.sum), ("none", np.array)]
)
def test_warprnnt_pytorch_keeps_its_shapes(reduction, reduce):
    losses, _ = Reference(4).of_batch(LOGITS, *_LISTS)
    found = warprnnt_pytorch.RNNTLoss(4, reduction)(leaf(LOGITS), *(each.int() for each in LISTS))
    np.testing.assert_allclose(found.detach().numpy(), np.atleast_1d(reduce(losses)), strict=True)


def test_install_answers_the_import_of_warprnnt_pytorch():
    script = """
        import treadle.compat
        treadle.compat.install()
        assert "torch" not in sys.modules
        from warprnnt_pytorch import RNNTLoss
        print(RNNTLoss.__module__)
    """
    assert run(*python(script)).lines == ["treadle.compat.warprnnt_pytorch"]
