"""Trains a small convolutional net on Fashion-MNIST, with the whole step compiled."""

import argparse
import time
from pathlib import Path

import treadle
import treadle.array as xp
from treadle import data, nn, optim
from treadle.nn import functional

# Where Debian's package dataset-fashion-mnist puts the files.
DEFAULT_FOLDER = Path("/usr/share/datasets/fashion-mnist")
BATCH_SIZE = 64


def read_split(folder: Path, split: str, device: str) -> tuple[xp.Array, xp.Array]:
    """Images [count, 1, 28, 28] of mean 0 and variance 1, and their labels."""
    pixels = data.read_idx(folder / f"{split}-images-idx3-ubyte.gz")
    labels = data.read_idx(folder / f"{split}-labels-idx1-ubyte.gz")
    images = (xp.astype(pixels.to_device(device), xp.float32) - 72.9) / 90.0
    return xp.expand_dims(images, axis=1), xp.astype(labels, xp.int64, device=device)


def make_model() -> nn.Module:
    return nn.Sequential(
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


def accuracy(model: nn.Module, images: xp.Array, labels: xp.Array) -> float:
    right = 0.0
    with treadle.no_grad():
        for x, y in data.Batches((images, labels), 250, shuffle=False):
            right += float(functional.accuracy(model(x), y)) * y.shape[0]
    return right / labels.shape[0]


def train(folder: Path, epochs: int, device: str) -> None:
    batches = data.Batches(read_split(folder, "train", device), BATCH_SIZE)
    held_out = read_split(folder, "t10k", device)
    model = make_model().to_device(device)
    steps = epochs * len(batches)
    schedule = optim.warmup_cosine(steps // 20, steps)
    optimizer = optim.Adam(model.parameters(), lr=3e-3, schedule=schedule)

    @treadle.compile
    def step(images: xp.Array, labels: xp.Array) -> xp.Array:
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return treadle.stop_gradient(loss)

    for epoch in range(1, epochs + 1):
        start = time.perf_counter()
        loss = sum(float(step(images, labels)) for images, labels in batches) / len(batches)
        seconds = time.perf_counter() - start
        score = 100 * accuracy(model, *held_out)
        print(f"epoch {epoch}: loss {loss:.4f}, test accuracy {score:.2f}%, {seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("epochs", nargs="?", type=int, default=3)
    parser.add_argument("--device", default="cpu", help="cpu, cuda[:N] or hip[:N]")
    arguments = parser.parse_args()
    try:
        train(arguments.folder, arguments.epochs, arguments.device)
    except treadle.Error as error:
        raise SystemExit(str(error)) from None
