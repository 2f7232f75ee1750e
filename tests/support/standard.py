"""Compares treadle.array with array-api-strict on calls that Hypothesis draws.

A call holds NumPy's arrays and dtypes, and each namespace gets its own copies of them.
"""

import contextlib
import enum
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import array_api_strict as strict
import numpy as np
from hypothesis import HealthCheck, configuration, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import treadle
import treadle.array as xp
from support.resources import ROOT

configuration.set_hypothesis_home_dir(ROOT / "build/hypothesis")

FLOATS = ("float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
NUMBERS = FLOATS + INTEGERS
ALL = (*NUMBERS, "bool")

Draw = Callable[[st.SearchStrategy[Any]], Any]
Call = tuple[tuple[Any, ...], dict[str, Any]]


def call(*arguments: Any, **options: Any) -> Call:
    return arguments, options


def shapes(least_rank: int = 0, most_rank: int = 3, least_size: int = 0) -> Any:
    sizes = st.sampled_from([size for size in (3, 2, 1, 4, 5, 0) if size >= least_size])
    return st.lists(sizes, min_size=least_rank, max_size=most_rank).map(tuple)


def dtypes(names: Sequence[str] = ALL) -> Any:
    return st.sampled_from(names).map(np.dtype)


def values(draw: Draw, dtype: np.dtype[Any], shape: tuple[int, ...], small: bool = False) -> Any:
    """Any values of the dtype, or small ones that add up and multiply without rounding."""
    if not small or dtype.kind == "b":
        return draw(hnp.arrays(dtype, shape, fill=st.nothing() if np.prod(shape) < 9 else None))
    generator = np.random.default_rng(draw(st.integers(0, 999)))
    numbers = generator.integers(0 if dtype.kind == "u" else -4, 5, shape)
    return np.asarray(numbers / 2 if dtype.kind == "f" else numbers).astype(dtype)


def array(draw: Draw, names: Sequence[str] = ALL, shape: Any = None, small: bool = False) -> Any:
    """`shape` is a tuple, or a strategy for one."""
    shape = shape if isinstance(shape, tuple) else draw(shapes() if shape is None else shape)
    return values(draw, draw(dtypes(names)), shape, small)


def _in_namespace(namespace: Any, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return namespace.asarray(value.copy())
    if isinstance(value, np.dtype):
        return getattr(namespace, value.name)
    if isinstance(value, tuple | list):
        return type(value)(_in_namespace(namespace, each) for each in value)
    return value


def _assert_equal(ours: Any, theirs: Any, tolerance: float, signed_zeros: bool) -> None:
    if isinstance(theirs, tuple | list):
        assert isinstance(ours, tuple) == isinstance(theirs, tuple)
        assert getattr(ours, "_fields", None) == getattr(theirs, "_fields", None)
        for own, other in zip(ours, theirs, strict=True):
            _assert_equal(own, other, tolerance, signed_zeros)
    elif isinstance(ours, xp.DType):
        assert getattr(strict, ours.name) == theirs
    elif isinstance(ours, xp.Array):
        actual, expected = np.asarray(ours), np.from_dlpack(theirs)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if actual.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected)
            return
        limits = np.finfo(actual.dtype)
        error = tolerance * float(limits.eps)
        scale = float(limits.tiny) if signed_zeros else 1
        np.testing.assert_allclose(actual, expected, rtol=error, atol=error * scale)
        zeros = (expected == 0) & signed_zeros
        np.testing.assert_array_equal(np.signbit(actual)[zeros], np.signbit(expected)[zeros])
    else:
        assert type(ours) is type(theirs)
        assert ours == theirs or (ours != ours and theirs != theirs)


def assert_agrees(
    function: Callable[..., Any],
    draw_call: Callable[[Draw], Call],
    *,
    tolerance: float = 0,
    signed_zeros: bool = False,
    examples: int = 25,
) -> None:
    """`function(namespace, *arguments, **options)` gives the same in both namespaces.

    `tolerance` counts the dtype's epsilons. It is relative, and absolute too unless `signed_zeros`
    asks for small results to be right. A call that array-api-strict refuses must give a result or
    a treadle.Error.
    """
    compared = []

    def run(namespace: Any, drawn: Call) -> Any:
        options = {name: _in_namespace(namespace, value) for name, value in drawn[1].items()}
        return function(namespace, *_in_namespace(namespace, drawn[0]), **options)

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.composite(lambda draw: draw_call(draw))())
    def check(drawn: Call) -> None:
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                expected = run(strict, drawn)
        except (AttributeError, IndexError, OverflowError, TypeError, ValueError):
            with contextlib.suppress(treadle.Error):
                run(xp, drawn)
            return
        _assert_equal(run(xp, drawn), expected, tolerance, signed_zeros)
        compared.append(drawn)

    check()
    assert compared, "array-api-strict refused every call"


def assert_same_signature(ours: Any, theirs: Any) -> None:
    """Ours may have more parameters, and defaults where the standard has none."""
    own = inspect.signature(ours).parameters
    for position, (name, expected) in enumerate(inspect.signature(theirs).parameters.items()):
        assert own[name].kind == expected.kind, name
        if expected.kind != expected.KEYWORD_ONLY:
            assert list(own)[position] == name
        if expected.default is not expected.empty:
            # array-api-strict marks some of the standard's defaults of None with a sentinel.
            default = None if isinstance(expected.default, enum.Enum) else expected.default
            assert own[name].default == default, name
