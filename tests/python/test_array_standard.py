"""Every function and operator of the array API standard, beside array-api-strict.

docs/arrays.md lists where Treadle differs.
"""

import inspect
import math
import operator

import array_api_strict as strict
import numpy as np
import pytest
from standard_calls import CALLS, KINDS, index_call

import treadle.array as xp
from support.standard import array, assert_agrees, assert_same_signature, call, shapes

STANDARD = [
    name
    for name in strict.__all__
    if inspect.isfunction(getattr(strict, name)) and "array_api_strict" not in name
]


def comparable(name, namespace, result):
    """What the standard specifies of a result."""
    if name.startswith("empty"):
        return result.shape, namespace.zeros((), dtype=result.dtype)
    if name.endswith("info"):
        fields = ["bits", "eps", "max", "min", "smallest_normal", "dtype"]
        return tuple(getattr(result, field, None) for field in fields)
    if name == "unique_values" and namespace is strict:  # in any order
        return strict.asarray(np.sort(np.from_dlpack(result)))
    return result


@pytest.mark.parametrize("name", CALLS)
def test_a_function_agrees(name):
    def function(namespace, *arguments, **options):
        return comparable(name, namespace, getattr(namespace, name)(*arguments, **options))

    draw_call, comparison = CALLS[name]
    assert_agrees(function, draw_call, **comparison)


OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide",
    "floordiv": "floor_divide", "mod": "remainder", "pow": "pow", "matmul": "matmul",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift",
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
    "eq": "equal", "ne": "not_equal",
    "neg": "negative", "pos": "positive", "abs": "abs", "invert": "bitwise_invert",
}  # fmt: skip


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_agrees_in_each_form(name):
    def function(namespace, *arguments):
        results = [getattr(operator, f"__{name}__")(*arguments)]
        update = getattr(operator, f"__i{name}__", None)
        target = arguments[0]
        if update and all(
            getattr(target, each, None) == getattr(results[0], each) for each in ("shape", "dtype")
        ):
            assert update(*arguments) is target
            results.append(target)
        return results

    draw_call, comparison = CALLS[OPERATORS[name]]
    assert_agrees(function, draw_call, **comparison)


def test_indexing_agrees():
    assert_agrees(lambda _, x, key: x[key], index_call, examples=150)


def test_assignment_agrees():
    def function(namespace, x, key):
        x[key] = namespace.ones((), dtype=x.dtype)
        return x

    assert_agrees(function, index_call, examples=150)


@pytest.mark.parametrize("convert", [bool, int, float, complex, operator.index])
def test_conversion_to_a_number_agrees(convert):
    assert_agrees(lambda _, x: convert(x), lambda draw: call(array(draw, shape=(), small=True)))


def test_attributes_agree():
    def function(_, x):
        return x.shape, x.ndim, x.size, x.dtype, x.T, x.mT, x.to_device(x.device)

    assert_agrees(function, lambda draw: call(array(draw, shape=shapes(2, 2))))


def test_inspection_agrees():
    ours, theirs = xp.__array_namespace_info__(), strict.__array_namespace_info__()
    assert ours.capabilities() == theirs.capabilities() | {"max dimensions": 10}
    assert ours.devices()[:1] == (ours.default_device(),) == (xp.zeros(1).device,)
    assert ours.default_dtypes() == {
        "real floating": xp.asarray(1.0).dtype,
        "integral": xp.asarray(1).dtype,
        "indexing": xp.argmax(xp.ones(1)).dtype,
    }
    for kind in [None, *KINDS, ("bool", "integral")]:
        real = {name for name in theirs.dtypes(kind=kind) if "complex" not in name}
        assert ours.dtypes(kind=kind) == {name: getattr(xp, name) for name in real}
    assert xp.zeros(1).__array_namespace__() is xp
    assert xp.__array_api_version__ == strict.__array_api_version__
    assert (xp.e, xp.inf, xp.pi, xp.newaxis) == (strict.e, strict.inf, strict.pi, None)
    assert math.isnan(xp.nan)


def test_every_function_is_compared():
    # The standard defines `imag` for complex dtypes alone.
    assert set(STANDARD) - set(CALLS) == {"imag", "__array_namespace_info__"}


def test_the_array_has_every_member():
    members = vars(type(strict.asarray(1)))
    standard = {name for name in members if name[0] != "_" or name.endswith("__")}
    # Python gives a type in C `__buffer__` from 3.12 on; the rest belong to a class in Python.
    others = {
        "__annotations__",
        "__buffer__",
        "__slots__",
        "__weakref__",
        "__dict__",
        "__firstlineno__",
        "__static_attributes__",
        "__annotate_func__",
    }
    assert sorted(standard - others - set(dir(xp.Array))) == []


@pytest.mark.parametrize("name", STANDARD)
def test_a_signature_is_the_standards(name):
    assert_same_signature(getattr(xp, name), getattr(strict, name))
