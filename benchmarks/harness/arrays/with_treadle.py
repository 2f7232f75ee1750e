"""Treadle's side of each row."""

import itertools
import runpy
import time
from collections.abc import Callable

import numpy as np

import treadle
import treadle.array as xp
from harness.arrays import work
from harness.job import THREADS
from support.resources import ROOT
from treadle import nn, optim
from treadle.nn import functional

RELEASE = f"treadle {treadle.__version__}"
treadle.set_threads(THREADS)

Step = Callable[[xp.Array, xp.Array], xp.Array]


def product(requires_grad: bool) -> work.Prepared:
    x, y = xp.asarray([1.5]), xp.asarray([2.5])
    x.requires_grad = y.requires_grad = requires_grad
    return work.products(x, y)


def _compiled_chain() -> Step:
    return treadle.compile(lambda x, y: work.chain(xp, x, y))


def chain() -> work.Prepared:
    x, y = (xp.asarray(values, copy=True) for values in work.chain_inputs())
    function = _compiled_chain()
    return work.calls(lambda: function(x, y), np.array(function(x, y)[::101]))


def first_call_seconds() -> float:
    """Recording, planning, making machine code, and one run on so few elements that it is free."""
    x, y = (xp.asarray(values) for values in work.chain_inputs(1024))
    start = time.perf_counter()
    _compiled_chain()(x, y)
    return time.perf_counter() - start


def _training_step(model: nn.Module, compiled: bool) -> Step:
    parameters = list(model.parameters())
    weights = work.initial_weights([parameter.shape for parameter in parameters])
    with treadle.no_grad():
        for parameter, values in zip(parameters, weights, strict=True):
            parameter[...] = xp.asarray(values)
    optimizer = optim.Adam(parameters, lr=work.LEARNING_RATE)

    def step(images: xp.Array, labels: xp.Array) -> xp.Array:
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return treadle.stop_gradient(loss)

    return treadle.compile(step) if compiled else step


def mlp(compiled: bool) -> work.Prepared:
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    batches = [(xp.asarray(x, copy=True), xp.asarray(y, copy=True)) for x, y in work.flat_batches()]
    return work.training(_training_step(model, compiled), itertools.cycle(batches))


def convolutional_net() -> work.Prepared:
    model = runpy.run_path(str(ROOT / "examples" / "fashion_mnist.py"))["make_model"]()
    images, labels = map(xp.asarray, work.fashion_mnist())
    batches = (
        (xp.take(images, rows, axis=0), xp.take(labels, rows, axis=0))
        for rows in map(xp.asarray, work.shuffled_batches())
    )
    return work.training(_training_step(model, compiled=True), batches)
