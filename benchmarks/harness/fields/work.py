"""What every side does: tiny-cuda-nn's sample, on a picture that is computed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

ADAM = {"learning_rate": 1e-2, "beta1": 0.9, "beta2": 0.99, "epsilon": 1e-15, "l2_reg": 1e-6}
CONFIG: dict[str, Any] = {
    "loss": {"otype": "RelativeL2"},
    "optimizer": {"otype": "Adam", **ADAM},
    "encoding": {
        "otype": "HashGrid",
        "n_levels": 16,
        "n_features_per_level": 2,
        "log2_hashmap_size": 15,
        "base_resolution": 16,
        "per_level_scale": 1.5,
    },
    "network": {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 2},
}
# Of the three matrices, without the rows that only pad the outputs. Training has three times these.
OPERATIONS_PER_SAMPLE = 2 * (32 * 64 + 64 * 64 + 64 * 3)


@dataclass(frozen=True)
class Side:
    train: Callable[[Floats, Floats], object]
    infer: Callable[[Floats], Any]


def batch(number: int, size: int) -> tuple[Floats, Floats]:
    """Random points, and their colours in rings that get ever finer."""
    points = np.random.default_rng(number).random((size, 2), dtype=np.float32)
    centres = np.array([[0.2, 0.3], [0.7, 0.4], [0.5, 0.9]], np.float32)
    return points, 0.5 + 0.4 * np.sin(400 * np.square(points[:, None] - centres).sum(-1))


def psnr_after(side: Side, steps: int, size: int) -> float:
    for step in range(steps):
        side.train(*batch(step, size))
    points, colours = batch(steps, size)
    return float(-10 * np.log10(np.mean(np.square(np.asarray(side.infer(points)) - colours))))
