"""Inputs for the cases in op_cases, and comparisons of their results, on any device."""

import math
import zlib

import numpy as np
from op_cases import FLOATS

import treadle
import treadle.array as xp

TOLERANCES = {"float64": 1e-11, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


def generator_for(case):
    return np.random.default_rng(zlib.crc32(case.name.encode()))


def representable(values, dtype):
    """Floats that `dtype` holds exactly come back as float64."""
    if dtype == "bfloat16":
        bits = np.array(values, np.float32).view(np.uint32) & np.uint32(0xFFFF0000)
        return np.asarray(bits).view(np.float32).astype(np.float64)
    return np.array(values).astype(dtype).astype(np.float64 if dtype in FLOATS else dtype)


def draw_one(given, dtype, shape, generator):
    if given.make:
        values = given.make(generator, shape)
    elif dtype in FLOATS:
        values = generator.uniform(given.low, given.high, shape)
    elif dtype == "bool":
        values = generator.integers(0, 2, shape)
    else:
        low = max(math.ceil(given.low), np.iinfo(dtype).min)
        high = min(math.ceil(given.high), np.iinfo(dtype).max + 1)
        values = generator.integers(low, max(high, low + 1), shape, dtype)
    return representable(values, dtype)


def draw(case, dtype, shapes=None):
    generator = generator_for(case)
    shapes = shapes or [given.shape for given in case.inputs]
    return [
        draw_one(given, given.dtype or dtype, shape, generator)
        for given, shape in zip(case.inputs, shapes, strict=True)
    ]


def arrays_of(case, values, dtype, device="cpu"):
    return [
        xp.asarray(each, dtype=given.dtype or dtype, device=device, copy=True)
        for given, each in zip(case.inputs, values, strict=True)
    ]


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def is_floating(array):
    return array.dtype.name in FLOATS


def assert_close(case, actual, expected, context, dtype=None):
    assert len(actual) == len(expected), context
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape, context
        if not is_floating(ours):
            np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), err_msg=context)
            continue
        tolerance = case.tolerance * max(TOLERANCES[ours.dtype.name], TOLERANCES.get(dtype, 0))
        np.testing.assert_allclose(
            np.asarray(ours, np.float64),
            np.asarray(theirs, np.float64),
            rtol=tolerance,
            atol=tolerance,
            err_msg=context,
        )


def assert_same(case, actual, expected, context):
    assert [each.dtype for each in actual] == [each.dtype for each in expected], context
    assert_close(case, actual, expected, context)


def differentiable(case):
    """The positions of the inputs that have gradients."""
    return tuple(
        position
        for position, given in enumerate(case.inputs)
        if case.order and given.differentiable and (given.dtype or "float64") in FLOATS
    )


def has_gradient(case, dtype):
    return dtype in case.dtypes and bool(differentiable(case))


def gradient_function(case):
    """The gradients of the results' sum, under weights that differ from element to element."""

    def loss(*arrays):
        total = 0
        for result in filter(is_floating, listed(case(*arrays))):
            weights = np.cos(np.arange(result.size)).reshape(result.shape)
            total = total + xp.sum(
                result * xp.asarray(weights, dtype=result.dtype, device=result.device)
            )
        return total

    return treadle.grad(loss, argnums=differentiable(case))


def functions_of(case, dtype):
    """What is compared between two ways of running a case: its values, and its gradients."""
    yield "values", case
    if dtype in FLOATS and differentiable(case):
        yield "gradients", gradient_function(case)


def some_dtypes(case):
    """The widths take different kernels, but the others of a kind differ only in their loads."""
    chosen = [name for name in ("float32", "float64", "int32", "bool") if name in case.dtypes]
    return chosen or case.dtypes[:1]


def reversed_layout(array, given):
    return xp.flip(xp.copy(xp.flip(array)))


def permuted_layout(array, given):
    """Column-major, with a gap after each element."""
    order = tuple(reversed(range(array.ndim)))
    pairs = xp.stack([xp.zeros_like(array).transpose(order), array.transpose(order)], axis=-1)
    return xp.copy(pairs)[..., 1].transpose(order)


def broadcast_layout(array, given):
    """This changes the values, which those of `make` may not bear."""
    return array if given.make or not array.ndim else xp.broadcast_to(array[:1], array.shape)


def edge_shapes(case):
    shapes = [given.shape for given in case.inputs]
    for emptied in sorted({size for shape in shapes for size in shape}):
        yield [tuple(0 if size == emptied else size for size in shape) for shape in shapes]
    yield [() for _ in shapes]
