"""The optimizers' settings that are tested, and a small problem to try them on."""

from typing import Any

import numpy as np
import numpy.typing as npt

import treadle.array as xp
from treadle import optim

Floats = npt.NDArray[np.float64]

STEPS = 20
SHAPES = [(5, 7), (33,), (), (2, 0)]
SETTINGS: list[tuple[str, dict[str, Any]]] = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.05}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "dampening": 0.3}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.05, "betas": (0.7, 0.9), "eps": 1e-2, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.05, "betas": (0.9, 0.5), "amsgrad": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.05, "weight_decay": 0.3}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "eps": 1e-2, "weight_decay": 0.1, "momentum": 0.7}),
    ("RMSprop", {"alpha": 0.9, "centered": True, "momentum": 0.5}),
]


def problem() -> tuple[list[Floats], list[list[Floats | None]]]:
    """Weights, and their gradients at each step. The second has none at first, and at times."""
    generator = np.random.default_rng(0)

    def draw() -> list[Floats]:
        return [np.asarray(generator.normal(size=shape)) for shape in SHAPES]

    weights = draw()
    steps: list[list[Floats | None]] = [list(draw()) for _ in range(STEPS)]
    for step in (0, 1, 2, 8, 14):
        steps[step][1] = None
    return weights, steps


def leaves_of(weights: list[Floats], dtype: str = "float64") -> list[xp.Array]:
    leaves = [xp.astype(xp.asarray(weight), getattr(xp, dtype), copy=True) for weight in weights]
    for leaf in leaves:
        leaf.requires_grad = True
    return leaves


def set_gradients(leaves: list[xp.Array], gradients: list[Floats | None]) -> None:
    for leaf, gradient in zip(leaves, gradients, strict=True):
        leaf.grad = None if gradient is None else xp.astype(xp.asarray(gradient), leaf.dtype)


def trained(name: str, dtype: str = "float64", **options: Any) -> list[Floats]:
    """The weights after Treadle's optimizer has taken the problem's steps."""
    weights, steps = problem()
    leaves = leaves_of(weights, dtype)
    optimizer = getattr(optim, name)(leaves, **options)
    for gradients in steps:
        set_gradients(leaves, gradients)
        optimizer.step()
    return [np.array(leaf) for leaf in leaves]


def assert_all_close(actual: list[Any], expected: list[Any], tolerance: float = 1e-12) -> None:
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol=tolerance, atol=tolerance)
