"""PyTorch's side of each row."""

import ctypes
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from harness.arrays import work
from harness.job import THREADS
from harness.processes import keep_freed_memory

RELEASE = f"torch {torch.__version__}"
torch.set_num_threads(THREADS)
keep_freed_memory()


def _compile(function: Callable[..., Any], fullgraph: bool = True) -> Any:
    """With vector instructions, which `torch.compile` may silently do without.

    Where SLEEF is a library of its own, as on conda-forge, generated code isn't linked to it, so
    the compiler's trial of vector code fails to load. This exposes SLEEF, and skips the trial.
    """
    from torch._inductor import config, cpu_vec_isa

    ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"), ctypes.RTLD_GLOBAL)
    config.cpp.vec_isa_ok = True
    if not cpu_vec_isa.pick_vec_isa():
        raise RuntimeError("torch.compile finds no vector instructions on this processor")
    return torch.compile(function, fullgraph=fullgraph, dynamic=False)


def product(requires_grad: bool) -> work.Prepared:
    return work.products(*(torch.tensor([x], requires_grad=requires_grad) for x in (1.5, 2.5)))


def chain(compiled: bool) -> work.Prepared:
    def function(x: Any, y: Any) -> Any:
        return work.chain(torch, x, y)

    x, y = (torch.tensor(values) for values in work.chain_inputs())
    run = _compile(function) if compiled else function
    return work.calls(lambda: run(x, y), run(x, y)[::101].numpy().copy())


def _training_step(model: Any, optimizer: str, compiled: bool) -> Callable[[Any, Any], Any]:
    """`optimizer` is Adam's implementation: fused, foreach or compiled."""
    parameters = list(model.parameters())
    weights = work.initial_weights([tuple(parameter.shape) for parameter in parameters])
    with torch.no_grad():
        for parameter, values in zip(parameters, weights, strict=True):
            parameter.copy_(torch.from_numpy(values))
    options = {} if optimizer == "compiled" else {optimizer: True}
    adam = torch.optim.Adam(parameters, lr=work.LEARNING_RATE, **options)
    update = _compile(adam.step, fullgraph=False) if optimizer == "compiled" else adam.step

    def eager_loss(images: Any, labels: Any) -> Any:
        return nn.functional.cross_entropy(model(images), labels)

    loss_of = _compile(eager_loss) if compiled else eager_loss

    def step(images: Any, labels: Any) -> Any:
        adam.zero_grad()
        loss = loss_of(images, labels)
        loss.backward()
        update()
        return loss

    return step


def mlp(optimizer: str, compiled: bool) -> work.Prepared:
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    batches = [(torch.tensor(x), torch.tensor(y)) for x, y in work.flat_batches()]
    return work.training(_training_step(model, optimizer, compiled), itertools.cycle(batches))


def convolutional_net(layout: str, compiled: bool) -> work.Prepared:
    """The net of examples/fashion_mnist.py."""
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )
    memory_format = getattr(torch, layout)
    model = model.to(memory_format=memory_format)
    images, labels = map(torch.from_numpy, work.fashion_mnist())
    batches = (
        (images.index_select(0, rows).to(memory_format=memory_format), labels.index_select(0, rows))
        for rows in map(torch.from_numpy, work.shuffled_batches())
    )
    return work.training(_training_step(model, "fused", compiled), batches)
