"""Seeded random numbers, the same whatever the number of threads, and whether compiled or not.

    treadle.random.seed(1)
    noise = treadle.random.normal((64, 10), std=0.1)

Each function takes `state=`, and otherwise draws from the default state. Those that take a shape or
a count take `device=` too. One state serves all devices.
"""

from treadle._native.arrays import Array
from treadle._native.random import (
    State,
    bernoulli,
    categorical,
    default_state,
    kaiming_normal,
    kaiming_uniform,
    normal,
    permutation,
    randint,
    uniform,
    xavier_normal,
    xavier_uniform,
)
from treadle._public import publish

__all__ = [
    "State",
    "bernoulli",
    "categorical",
    "default_state",
    "get_state",
    "kaiming_normal",
    "kaiming_uniform",
    "normal",
    "permutation",
    "randint",
    "seed",
    "set_state",
    "uniform",
    "xavier_normal",
    "xavier_uniform",
]


def seed(seed: int) -> None:
    """Starts the default state again from a seed. It is 0 until this is called."""
    default_state().seed(seed)


def get_state() -> Array:
    """A copy of the default state's seed and the number of draws since, as uint64."""
    return default_state().get_state()


def set_state(saved: Array) -> None:
    """Makes the default state go on from what `get_state` returned."""
    default_state().set_state(saved)


__dir__ = publish(__name__)
