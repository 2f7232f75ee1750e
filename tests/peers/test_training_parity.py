"""Optimizers, recurrent layers and saved files beside PyTorch's, and the examples at full size."""

import pytest
import safetensors.torch
import torch
import transformers
from torch.optim import lr_scheduler

import treadle
import treadle.array as xp
from support import digits
from support.fashion_mnist import LANGUAGES, run_example, whole_folder
from support.optimizers import SETTINGS, assert_all_close, problem, trained
from support.resources import data_path
from treadle import nn, optim


def trained_by_pytorch(name, dtype="float64", scheduler=None, clip=None, **options):
    weights, steps = problem()
    dtype = getattr(torch, dtype)
    leaves = [torch.tensor(weight, dtype=dtype, requires_grad=True) for weight in weights]
    optimizer = getattr(torch.optim, name.replace("Prop", "prop"))(leaves, **options)
    schedule = scheduler and scheduler(optimizer)
    for gradients in steps:
        for leaf, gradient in zip(leaves, gradients, strict=True):
            leaf.grad = None if gradient is None else torch.tensor(gradient, dtype=dtype)
        if clip:
            clip(leaves, 1.5)
        optimizer.step()
        if schedule:
            schedule.step()
    return [leaf.detach().numpy() for leaf in leaves]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 5e-6)])
@pytest.mark.parametrize(("name", "options"), SETTINGS)
def test_each_optimizer_takes_pytorchs_steps(name, options, dtype, tolerance):
    theirs = trained_by_pytorch(name, dtype, **options)
    assert_all_close(trained(name, dtype, **options), theirs, tolerance)


@pytest.mark.parametrize(
    ("schedule", "scheduler", "arguments"),
    [
        (optim.step_decay, lr_scheduler.StepLR, [6]),
        (optim.exponential_decay, lr_scheduler.ExponentialLR, [0.9]),
        (optim.cosine_decay, lr_scheduler.CosineAnnealingLR, [20]),
        (optim.warmup, transformers.get_constant_schedule_with_warmup, [5]),
        (optim.warmup_cosine, transformers.get_cosine_schedule_with_warmup, [5, 20]),
        (optim.warmup_linear, transformers.get_linear_schedule_with_warmup, [5, 17]),
    ],
)
def test_each_schedule_is_its_peers(schedule, scheduler, arguments):
    theirs = trained_by_pytorch("SGD", lr=0.1, scheduler=lambda given: scheduler(given, *arguments))
    assert_all_close(trained("SGD", lr=0.1, schedule=schedule(*arguments)), theirs)


@pytest.mark.parametrize("kind", ["norm", "value"])
def test_clipping_is_pytorchs(kind):
    theirs = trained_by_pytorch("SGD", lr=0.1, clip=getattr(torch.nn.utils, f"clip_grad_{kind}_"))
    assert_all_close(trained("SGD", lr=0.1, **{f"clip_{kind}": 1.5}), theirs)


def run_packed(layers, x, state, lengths):
    if lengths is None:
        return layers(x, state)
    packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, layers.batch_first, False)
    output, state = layers(packed, state)
    return torch.nn.utils.rnn.pad_packed_sequence(output, layers.batch_first)[0], state


@pytest.mark.parametrize("lengths", [None, [2, 5, 1]])
@pytest.mark.parametrize(
    "options", [{}, {"num_layers": 3, "bidirectional": True}, {"bias": False, "batch_first": True}]
)
@pytest.mark.parametrize(
    ("name", "own"), [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("GRU", {}), ("LSTM", {})]
)
def test_recurrent_layers_give_pytorchs_values_and_gradients(name, own, options, lengths):
    torch.manual_seed(0)
    theirs = getattr(torch.nn, name)(4, 6, **own, **options).double()
    ours = getattr(nn, name)(4, 6, **own, **options)
    ours.to(xp.float64)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({key: xp.asarray(x.numpy()) for key, x in theirs.state_dict().items()})

    state_shape = (theirs.num_layers * (1 + theirs.bidirectional), 3, 6)
    shapes = [(3, 5, 4) if theirs.batch_first else (5, 3, 4), state_shape]
    shapes += [state_shape] * (name == "LSTM")
    their_inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    our_inputs = [nn.Parameter(xp.asarray(x.detach().numpy())) for x in their_inputs]

    def results(library, layers, call, x, *state):
        output, last = call(x, state if name == "LSTM" else state[0], lengths)
        values = [output, *(last if name == "LSTM" else [last])]
        sum(library.sum(library.sin(value)) for value in values).backward()
        return values + [leaf.grad for leaf in [x, *state, *layers.parameters()]]

    expected = results(torch, theirs, lambda *given: run_packed(theirs, *given), *their_inputs)
    actual = results(xp, ours, ours, *our_inputs)
    assert_all_close(actual, [value.detach().numpy() for value in expected], 1e-11)


def test_files_pass_to_and_from_the_safetensors_library(tmp_path):
    names = ["bool", "bfloat16", "float16", "float32", "float64"]
    names += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    tensors = {name: torch.arange(6).reshape(2, 3).to(getattr(torch, name)) for name in names}
    safetensors.torch.save_file(tensors, tmp_path / "theirs", {"format": "pt"})
    metadata = treadle.load_metadata(tmp_path / "theirs")
    treadle.save(tmp_path / "ours", treadle.load(tmp_path / "theirs"), metadata)
    with safetensors.safe_open(tmp_path / "ours", "pt") as file:
        assert file.metadata() == {"format": "pt", "treadle.version": "1"}
        for name, tensor in tensors.items():
            back = file.get_tensor(name)
            assert (back.dtype, back.tolist()) == (tensor.dtype, tensor.tolist())


@pytest.mark.parametrize("language", LANGUAGES)
def test_fashion_mnist_reaches_89_percent(language, program, full_size):
    if not full_size:
        pytest.skip("tests/python/test_training_examples.py runs the examples on a subset")
    assert run_example(language, program, whole_folder())[-1][1] >= 89


def test_the_transducer_gets_under_5_percent_of_spoken_digits_wrong(full_size):
    if not full_size:
        pytest.skip("tests/python/test_training_examples.py runs the example on tones")
    assert max(digits.run_example(data_path("speech/spoken-digits.tar.gz"))) < 5
