"""Checks that turn an argument into the plain value that the native module takes.

Each has the argument's name, for its error, and the value. Whether a value makes sense for a model
is the library's to say.
"""

import numbers
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from treadle._errors import ArgumentError, ArgumentTypeError

T = TypeVar("T")
Key = TypeVar("Key")
Check = Callable[[str, Any], T]
Location = str | os.PathLike[str]

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def wrong_type(name: str, expected: str, value: object) -> ArgumentTypeError:
    return ArgumentTypeError(f"{name} must be {expected}, not {type(value).__name__}")


def _integer_within(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool | np.bool_):
        raise wrong_type(name, "an integer", value)
    try:
        whole = operator.index(value)
    except TypeError:
        raise wrong_type(name, "an integer", value) from None
    if not least <= whole <= most:
        shown = whole if whole.bit_length() <= 128 else f"a number of {whole.bit_length()} bits"
        raise ArgumentError(f"{name} is out of range: {shown} is not from {least} to {most}")
    return whole


def integer(name: str, value: object) -> int:
    return _integer_within(name, value, -(2**31), 2**31 - 1)


def byte_count(name: str, value: object) -> int:
    return _integer_within(name, value, 0, 2**63 - 1)


def unsigned_64(name: str, value: object) -> int:
    return _integer_within(name, value, 0, 2**64 - 1)


def number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(name, "a number", value)
    try:
        real = float(value)
    except OverflowError:
        raise ArgumentError(f"{name} is out of range for float32") from None
    if np.isfinite(real) and abs(real) > _LARGEST_FLOAT32:
        raise ArgumentError(f"{name} is out of range for float32: {real}")
    return real


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, "a string", value)
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise ArgumentError(
            f"{name} is not valid Unicode: it has the lone surrogate "
            f"U+{ord(value[error.start]):04X} at index {error.start}"
        ) from None
    return value


def one_of(*choices: str | bool) -> Check[object]:
    def check(name: str, value: object) -> object:
        if not isinstance(value, str | bool) or value not in choices:
            listed = ", ".join(map(repr, choices))
            shown = repr(value) if isinstance(value, str | bool) else type(value).__name__
            raise ArgumentError(f"{name} must be one of {listed}, not {shown}")
        return value

    return check


def _each(name: str, values: object, check: Check[T], expected: str) -> list[T]:
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise ArgumentError(f"{name} must have one dimension, not the shape {values.shape}")
        values = values.tolist()
    if isinstance(values, str | bytes | bytearray | Mapping) or not isinstance(values, Iterable):
        raise wrong_type(name, expected, values)
    return [check(f"{name}[{index}]", value) for index, value in enumerate(values)]


def token_ids(name: str, values: object) -> list[int]:
    return _each(name, values, integer, "a list of integers")


def token_sequences(name: str, values: object) -> list[list[int]]:
    return _each(name, values, token_ids, "a list of lists of integers")


def number_list(name: str, values: object) -> list[float]:
    return _each(name, values, number, "a list of numbers")


def texts(name: str, values: object) -> list[str]:
    """One string counts as a list of one."""
    if isinstance(values, str):
        return [text(name, values)]
    return _each(name, values, text, "a string or a list of strings")


def mapping(check_key: Check[Key], check_value: Check[T], expected: str) -> Check[dict[Key, T]]:
    def check(name: str, value: object) -> dict[Key, T]:
        if not isinstance(value, Mapping):
            raise wrong_type(name, expected, value)
        return {
            check_key(f"a key of {name}", key): check_value(f"{name}[{key!r}]", item)
            for key, item in value.items()
        }

    return check


def file_contents(name: str, value: object) -> dict[str, bytes]:
    if not isinstance(value, Mapping):
        raise wrong_type(name, "a dict from names to bytes", value)
    if not value:
        raise ArgumentError(f"{name} is empty; give the model's files, or None")
    for key, contents in value.items():
        if not isinstance(contents, bytes | bytearray | memoryview):
            raise wrong_type(f"{name}[{key!r}]", "bytes", contents)
    return {text(f"a key of {name}", key): bytes(contents) for key, contents in value.items()}


def path(name: str, value: object) -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(name, "a string or a path", value)
    try:
        encoded = os.fsencode(value)
    except UnicodeEncodeError:
        raise ArgumentError(f"{name} is not a valid path: {value!r}") from None
    if b"\0" in encoded:
        raise ArgumentError(f"{name} has a NUL character: {value!r}")
    return encoded


def name_or_path(name: str, value: object) -> bytes:
    """For an option, where the library would take an empty one for none."""
    if not (encoded := path(name, value)):
        raise ArgumentError(f"{name} is empty; give a folder, a name, or None")
    return encoded
