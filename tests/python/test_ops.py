"""Runs every check on every case in op_cases."""

import importlib
import inspect
import warnings

import numpy as np
import pytest
from op_cases import FLOATS, all_cases
from op_checks import (
    arrays_of,
    assert_close,
    assert_same,
    broadcast_layout,
    differentiable,
    draw,
    edge_shapes,
    functions_of,
    gradient_function,
    has_gradient,
    is_floating,
    listed,
    permuted_layout,
    reversed_layout,
    some_dtypes,
)

import treadle
import treadle.array as xp

CASES = all_cases()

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


def assert_matches_reference(case, results, expected, dtype, context):
    floating = dtype if dtype in FLOATS else "float32"
    dtypes = [
        case.result_dtype or (floating if each.dtype.kind == "f" else each.dtype.name)
        for each in expected
    ]
    assert [each.dtype.name for each in results] == dtypes, context
    assert_close(case, results, expected, context, dtype)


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
