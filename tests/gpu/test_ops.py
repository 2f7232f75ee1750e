"""The table of op cases on the GPU against the CPU."""

import os
import zlib

import numpy as np
import pytest
from op_cases import FLOATS, all_cases
from op_checks import (
    arrays_of,
    assert_close,
    broadcast_layout,
    differentiable,
    draw,
    edge_shapes,
    functions_of,
    gradient_function,
    has_gradient,
    listed,
    permuted_layout,
    reversed_layout,
    some_dtypes,
)
from test_arrays_on_gpu import CREATION

import treadle
import treadle.array as xp

pytestmark = pytest.mark.usefixtures("interpreted")

# Compiling a plan's kernels takes about a second, so only one case in so many has them compiled.
GENERATED_ONE_IN = 64 if os.environ.get("TREADLE_TEST_SIZE") == "small" else 16

# The cases of the creation functions make their arrays on the CPU.
CASES = [case for case in all_cases() if case.path.removeprefix("array.") not in CREATION]


def for_cases(condition=lambda case: True):
    chosen = [case for case in CASES if condition(case)]
    return pytest.mark.parametrize("case", chosen, ids=[case.name for case in chosen])


def outcome(function, arrays):
    try:
        return listed(function(*arrays))
    except treadle.UnsupportedError as error:
        if "LAPACK" in str(error) and os.environ.get("CI") != "true":
            pytest.skip(str(error))
        raise


def assert_agree(case, ours, expected, device, context, dtype=None):
    assert [each.device for each in ours] == [device] * len(expected), context
    assert [each.dtype for each in ours] == [each.dtype for each in expected], context
    assert_close(case, ours, expected, context, dtype)


def compare(case, function, values, dtype, device, context):
    expected = outcome(function, arrays_of(case, values, dtype))
    arrays = arrays_of(case, values, dtype, device)
    assert_agree(case, outcome(function, arrays), expected, device, context, dtype)
    return arrays


@for_cases()
def test_values_match_the_cpu(case, device):
    for dtype in case.dtypes:
        values = draw(case, dtype)
        arrays = compare(case, case, values, dtype, device, dtype)
        for array, before in zip(arrays, values, strict=True):
            np.testing.assert_array_equal(np.asarray(array), before, "an input was written to")


def gradient_dtypes(case):
    return [dtype for dtype in ("float32", "float64") if has_gradient(case, dtype)]


@for_cases(gradient_dtypes)
def test_gradients_match_the_cpu(case, device):
    for dtype in gradient_dtypes(case):
        compare(case, gradient_function(case), draw(case, dtype), dtype, device, dtype)


@for_cases(lambda case: case.order > 1 and gradient_dtypes(case))
def test_second_order_gradients_match_the_cpu(case, device):
    def bent(*arrays):
        return sum(xp.sum(xp.sin(each)) for each in gradient_function(case)(*arrays))

    function = treadle.grad(bent, argnums=differentiable(case))
    dtype = gradient_dtypes(case)[-1]
    compare(case, function, draw(case, dtype), dtype, device, dtype)


@for_cases()
def test_strided_inputs_match_the_cpu(case, device):
    dtype = some_dtypes(case)[0]
    values = draw(case, dtype)
    for layout in (reversed_layout, permuted_layout, broadcast_layout):
        ours, theirs = (
            list(map(layout, arrays_of(case, values, dtype, where), case.inputs))
            for where in (device, "cpu")
        )
        for what, function in functions_of(case, dtype):
            expected = outcome(function, theirs)
            context = f"{what}, {layout.__name__}"
            assert_agree(case, outcome(function, ours), expected, device, context)


@for_cases()
def test_empty_and_zero_dimensional_inputs_match_the_cpu_even_in_errors(case, device):
    dtype = some_dtypes(case)[0]
    for shapes in edge_shapes(case):
        try:
            values = draw(case, dtype, shapes)
        except (ValueError, IndexError, np.linalg.LinAlgError):
            continue  # `make` has no values of that shape
        for what, function in functions_of(case, dtype):
            arrays = arrays_of(case, values, dtype, device)
            try:
                expected = outcome(function, arrays_of(case, values, dtype))
            except Exception as error:
                with pytest.raises(type(error)) as caught:
                    function(*arrays)
                assert str(caught.value) == str(error)
                break
            assert_agree(case, outcome(function, arrays), expected, device, f"{what} of {shapes}")


def check_compiled(case, device):
    dtype = some_dtypes(case)[0]
    first = draw(case, dtype)
    second = [
        each if given.make else np.flip(each)
        for given, each in zip(case.inputs, first, strict=True)
    ]

    def everything(*arrays):
        return [each for _, run in functions_of(case, dtype) for each in outcome(run, arrays)]

    compiled = treadle.compile(everything)
    calls = [(values, everything(*arrays_of(case, values, dtype))) for values in (first, second)]
    # Where addresses repeat, the last of these replay graphs.
    for call, (values, expected) in enumerate(calls * 2):
        ours = compiled(*arrays_of(case, values, dtype, device))
        assert_agree(case, ours, expected, device, f"call {call}", dtype)
    assert compiled.recordings == 1


@for_cases(lambda case: case.compiles)
def test_plans_match_the_cpus_eager_ops(case, device):
    check_compiled(case, device)


@for_cases(lambda case: case.compiles and zlib.crc32(case.name.encode()) % GENERATED_ONE_IN == 0)
def test_plans_of_generated_kernels_match_the_cpus_eager_ops(case, device, monkeypatch):
    monkeypatch.setenv("TREADLE_GPU_JIT", "always")
    check_compiled(case, device)


@for_cases(lambda case: case.function is None and len(case.inputs) in (2, 3))
def test_a_number_may_stand_for_an_operand_wherever_it_may_on_the_cpu(case, device):
    dtype = some_dtypes(case)[0]
    for position in range(len(case.inputs)):
        ours, theirs = (arrays_of(case, draw(case, dtype), dtype, at) for at in (device, "cpu"))
        ours[position] = theirs[position] = 1
        try:
            expected = outcome(case, theirs)
        except (treadle.Error, AttributeError):
            continue
        assert_agree(case, outcome(case, ours), expected, device, f"operand {position}")


def floating_positions(case):
    return [at for at, given in enumerate(case.inputs) if (given.dtype or "float32") in FLOATS]


# These never bring their operands together.
APART = ("array.broadcast_arrays", "array.meshgrid")


@for_cases(lambda case: len(floating_positions(case)) > 1 and case.path not in APART)
def test_an_operand_on_another_device_is_an_error_that_names_both(case, device):
    dtype = some_dtypes(case)[0]
    for position in floating_positions(case):
        arrays = arrays_of(case, draw(case, dtype), dtype, device)
        arrays[position] = arrays[position].to_device("cpu")
        with pytest.raises(treadle.ArgumentError, match=f"cpu.*{device}|{device}.*cpu"):
            outcome(case, arrays)
