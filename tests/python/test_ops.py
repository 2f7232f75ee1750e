"""Runs every check on every case in op_cases."""

import importlib
import inspect
import math
import warnings
import zlib

import numpy as np
import pytest
from op_cases import FLOATS, all_cases

import treadle
import treadle.array as xp

CASES = all_cases()
TOLERANCES = {"float64": 1e-11, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}

# Public functions that need no case.
EXEMPT = {
    "they deal in dtypes and shapes, and test_array_standard.py compares them": """
        array.__array_namespace_info__ array.broadcast_shapes array.can_cast array.finfo
        array.iinfo array.isdtype array.result_type""",
    "their values are unspecified": "array.empty array.empty_like",
    "they read outside data, and test_array_exchange.py checks them": """
        array.from_dlpack array.frombuffer array.fromfile array.fromiter array.fromstring
        array.loadtxt""",
}


def for_cases(condition=lambda case: True):
    chosen = [case for case in CASES if condition(case)]
    return pytest.mark.parametrize("case", chosen, ids=[case.name for case in chosen])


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


def arrays_of(case, values, dtype):
    return [
        xp.asarray(each, dtype=given.dtype or dtype, copy=True)
        for given, each in zip(case.inputs, values, strict=True)
    ]


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def is_floating(array):
    return array.dtype.name in FLOATS


def reference_of(case, values):
    """Integers are given as float64 too where they make floats, which NumPy would keep narrow."""

    def run(inputs):
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return [np.asarray(each) for each in listed(case.reference(*inputs, **case.options))]

    results = run(values)
    if any(each.dtype in (np.float16, np.float32) for each in results):
        pairs = zip(case.inputs, values, strict=True)
        return run([each if given.dtype else each.astype(np.float64) for given, each in pairs])
    return results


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


def assert_matches_reference(case, results, expected, dtype, context):
    floating = dtype if dtype in FLOATS else "float32"
    dtypes = [
        case.result_dtype or (floating if each.dtype.kind == "f" else each.dtype.name)
        for each in expected
    ]
    assert [each.dtype.name for each in results] == dtypes, context
    assert_close(case, results, expected, context, dtype)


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
            total = total + xp.sum(result * xp.asarray(weights, dtype=result.dtype))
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


@for_cases()
def test_values_and_dtypes_match_numpy(case):
    for dtype in case.dtypes:
        values = draw(case, dtype)
        arrays = arrays_of(case, values, dtype)
        results = listed(case(*arrays))
        assert_matches_reference(case, results, reference_of(case, values), dtype, dtype)
        for array, before in zip(arrays, values, strict=True):
            np.testing.assert_array_equal(np.asarray(array), before, "an input was written to")


@for_cases(lambda case: has_gradient(case, "float64"))
def test_gradients_match_finite_differences(case):
    arrays = arrays_of(case, draw(case, "float64"), "float64")
    positions = differentiable(case)

    def function(*chosen):
        replaced = dict(zip(positions, chosen, strict=True))
        results = case(*(replaced.get(position, each) for position, each in enumerate(arrays)))
        return list(filter(is_floating, listed(results)))

    treadle.check_gradients(function, *(arrays[each] for each in positions), order=case.order)


@for_cases(lambda case: has_gradient(case, "float64") and has_gradient(case, "float32"))
def test_float32_gradients_match_float64(case):
    values = draw(case, "float32")
    narrow, wide = (arrays_of(case, values, dtype) for dtype in ("float32", "float64"))
    gradients = gradient_function(case)(*narrow)
    assert [each.dtype for each in gradients] == [narrow[at].dtype for at in differentiable(case)]
    assert_close(case, gradients, gradient_function(case)(*wide), "gradients")


@for_cases(lambda case: case.compiles)
def test_compiled_matches_eager(case):
    for dtype in some_dtypes(case):
        first = draw(case, dtype)
        # A replay on other values shows any that the plan took for constants.
        second = [
            each if given.make else np.flip(each)
            for given, each in zip(case.inputs, first, strict=True)
        ]
        for what, function in functions_of(case, dtype):
            compiled = treadle.compile(lambda *arrays, run=function: listed(run(*arrays)))
            for values in (first, second):
                arrays = arrays_of(case, values, dtype)
                assert_same(case, compiled(*arrays), listed(function(*arrays)), f"{dtype} {what}")


@for_cases(lambda case: not case.compiles)
def test_compiling_what_reads_values_is_refused(case):
    dtype = some_dtypes(case)[0]
    with pytest.raises(treadle.RecordingError):
        treadle.compile(lambda *arrays: case(*arrays))(*arrays_of(case, draw(case, dtype), dtype))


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


@for_cases(lambda case: case.inputs)
def test_strided_matches_contiguous(case):
    for dtype in some_dtypes(case):
        arrays = arrays_of(case, draw(case, dtype), dtype)
        for layout in (reversed_layout, permuted_layout, broadcast_layout):
            strided = list(map(layout, arrays, case.inputs))
            for what, function in functions_of(case, dtype):
                expected = listed(function(*map(xp.copy, strided)))
                context = f"{dtype} {what}, {layout.__name__}"
                assert_same(case, listed(function(*strided)), expected, context)


def edge_shapes(case):
    shapes = [given.shape for given in case.inputs]
    for emptied in sorted({size for shape in shapes for size in shape}):
        yield [tuple(0 if size == emptied else size for size in shape) for shape in shapes]
    yield [() for _ in shapes]


@for_cases(lambda case: case.inputs)
def test_empty_and_zero_dimensional_inputs_match_numpy(case):
    dtype = some_dtypes(case)[0]
    for shapes in edge_shapes(case):
        try:
            values = draw(case, dtype, shapes)
        except (ValueError, IndexError, np.linalg.LinAlgError):
            continue  # `make` has no values of that shape
        try:
            expected = reference_of(case, values)
        except Exception:
            expected = None
        arrays = arrays_of(case, values, dtype)
        try:
            results = listed(case(*arrays))
        except Exception as error:
            # A case's own function may trip over a shape that its reference can't take either.
            own_fault = expected is None and case.function is not None
            # NumPy lets an array with no axes have an axis 0 or -1, and the standard doesn't.
            no_axis = not any(shapes) and isinstance(error, treadle.IndexError)
            allowed = expected is None or no_axis or case.may_refuse_edges
            if own_fault or (allowed and isinstance(error, treadle.Error)):
                continue
            raise
        if expected is None:
            continue
        assert_matches_reference(case, results, expected, dtype, f"shapes {shapes}")
        if results and has_gradient(case, dtype) and dtype in FLOATS:
            gradients = gradient_function(case)(*arrays)
            assert [each.shape for each in gradients] == [
                arrays[at].shape for at in differentiable(case)
            ]


def public_functions():
    for path in ("array", "array.linalg", "nn.functional"):
        module = importlib.import_module(f"treadle.{path}")
        for name in module.__all__:
            if inspect.isroutine(getattr(module, name)):
                yield f"{path}.{name}"


def test_every_public_function_has_a_case():
    exempt = {path for paths in EXEMPT.values() for path in paths.split()}
    covered = {path for case in CASES for path in (case.path, *case.covers)}
    functions = set(public_functions())
    assert exempt <= functions
    assert sorted(functions - covered - exempt) == []


def test_each_case_has_its_own_name():
    names = [case.name for case in CASES]
    assert sorted({name for name in names if names.count(name) > 1}) == []
