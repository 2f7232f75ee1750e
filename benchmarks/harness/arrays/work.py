"""What both libraries are given and do. Every side's process imports this, so it stays light."""

import gzip
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BATCH_SIZE = 64
LEARNING_RATE = 1e-3
CHAIN_ELEMENTS = 1 << 24
# Where Debian's package dataset-fashion-mnist puts the files.
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
TRAINING_IMAGES = 60_000
_CHECKED_STEPS = 10

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Prepared:
    """Work that is ready to be timed."""

    # Does it this many times, and returns the seconds.
    repeat: Callable[[int], float]
    # From its first runs. Both sides must give the same.
    values: NDArray[Any]


def chain(library: Any, x: Any, y: Any) -> Any:
    """Ten operations, two of them transcendental."""
    gate = library.tanh(x * y + 0.5)
    decay = library.exp(-library.abs(x))
    return library.maximum((gate * decay - y) * 1.5, x)


def chain_inputs(count: int = CHAIN_ELEMENTS) -> list[Floats]:
    random = np.random.default_rng(0)
    return [random.standard_normal(count, np.float32) for _ in range(2)]


def initial_weights(shapes: list[tuple[int, ...]]) -> list[Floats]:
    random = np.random.default_rng(0)
    bounds = [math.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.05 for shape in shapes]
    return [
        random.uniform(-bound, bound, shape).astype(np.float32)
        for shape, bound in zip(shapes, bounds, strict=True)
    ]


def fashion_mnist() -> tuple[Floats, NDArray[np.int64]]:
    """The training images [count, 1, 28, 28], of mean 0 and variance 1, and their labels."""

    def read(name: str, header_bytes: int) -> NDArray[np.uint8]:
        data = gzip.decompress((FASHION_MNIST / f"train-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header_bytes)

    images = read("images-idx3", 16).reshape(-1, 1, 28, 28).astype(np.float32)
    images -= 72.9
    images /= 90.0
    return images, read("labels-idx1", 8).astype(np.int64)


def shuffled_batches() -> Iterator[NDArray[np.int64]]:
    """The indices of whole batches, epoch after epoch."""
    random = np.random.default_rng(0)
    while True:
        order = random.permutation(TRAINING_IMAGES)
        yield from order[: TRAINING_IMAGES - TRAINING_IMAGES % BATCH_SIZE].reshape(-1, BATCH_SIZE)


def flat_batches() -> list[tuple[Floats, NDArray[np.int64]]]:
    """One epoch's batches, with each image as a row."""
    images, labels = fashion_mnist()
    batches = itertools.islice(shuffled_batches(), TRAINING_IMAGES // BATCH_SIZE)
    return [(images[rows].reshape(BATCH_SIZE, -1), labels[rows]) for rows in batches]


def products(x: Any, y: Any) -> Prepared:
    def repeat(count: int) -> float:
        start = time.perf_counter()
        for _ in itertools.repeat(None, count):
            x * y
        return time.perf_counter() - start

    return Prepared(repeat, np.array([(x * y).item()]))


def calls(call: Callable[[], Any], values: NDArray[Any]) -> Prepared:
    def repeat(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        return time.perf_counter() - start

    return Prepared(repeat, values)


def training(step: Callable[[Any, Any], Any], batches: Iterator[tuple[Any, Any]]) -> Prepared:
    """`step` returns the loss, which is read every time."""

    def train() -> float:
        return float(step(*next(batches)).item())

    return calls(train, np.array([train() for _ in range(_CHECKED_STEPS)]))
