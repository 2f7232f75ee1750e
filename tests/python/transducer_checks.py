"""What the tests of the transducer losses share."""

import numpy as np

import treadle
import treadle.array as xp
from treadle import transducer

SCALES = np.array([1, -2, 0.5, 3])


def host(array):
    return np.asarray(xp.astype(array, xp.float64).to_device("cpu"))


def run(function, device, *operands, dtype="float64", scales=None):
    """The losses, and the gradients of their weighted sum."""
    arrays = [xp.asarray(each, dtype=dtype, device=device, copy=True) for each in operands]
    for array in arrays:
        array.requires_grad = True
    losses = function(*arrays)
    seed = np.ones(losses.shape) if scales is None else scales
    found = treadle.gradients(losses, arrays, xp.asarray(seed, dtype=losses.dtype, device=device))
    return host(losses), *map(host, found)


def plain(lists, **options):
    return lambda logits: transducer.rnnt_loss(logits, *lists, reduction="none", **options)


def assert_all_close(actual, expected, tolerance=1e-11):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def joiner_operands(batch=4, frames=6, positions=5, hidden=19, columns=9):
    shapes = [(batch, frames, hidden), (batch, positions, hidden), (columns, hidden), (columns,)]
    generator = np.random.default_rng(1)
    return [generator.normal(0, 0.5, shape) for shape in shapes]


def fused(lists, **options):
    return lambda *operands: transducer.joiner_loss(*operands, *lists, reduction="none", **options)
