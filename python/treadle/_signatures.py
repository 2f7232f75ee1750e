"""Keywords and defaults for the functions that `define` in native/arrays.h adds."""

import inspect
import reprlib
from collections.abc import Callable
from typing import Any


def _parameters(signature: str) -> tuple[str, list[str]]:
    source = signature[signature.index("(") + 1 : -1]
    return source, list(inspect.signature(eval(f"lambda {source}: None")).parameters)


def binder(signature: str) -> Callable[..., tuple[Any, ...]]:
    """A function with that signature, which returns a value for each of its parameters."""
    source, names = _parameters(signature)
    function: Callable[..., tuple[Any, ...]] = eval(
        f"lambda {source}: ({''.join(name + ',' for name in names)})"
    )
    function.__qualname__ = signature.partition("(")[0]
    return function


def shown(value: object) -> str:
    """A short repr that never fails."""
    try:
        return reprlib.repr(value)
    except ValueError:  # an integer with more digits than Python prints
        return f"a huge {type(value).__name__}"


def refusal(signature: str, position: int, expected: str, given: object) -> str:
    """`expected` is nanobind's: "@a@b@" is a for an argument, and "%" is a bound class."""
    parts = expected.replace("%", "an instance of its class").split("@")
    expected = "".join(part for index, part in enumerate(parts) if index % 3 != 2)
    start = f"{signature.partition('(')[0]}: {_parameters(signature)[1][position]}"
    if type(given) is int and abs(given) >= 2**31 and "int" in expected:
        return f"{start} is out of range: {shown(given)}"
    return f"{start} must be {expected.replace('collections.abc.', '')}, not {shown(given)}"
