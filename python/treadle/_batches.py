"""Runs a task over iterables of any length, a batch at a time."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from treadle import _checks
from treadle._errors import ArgumentError

T = TypeVar("T")

BATCH_SIZE = 256


def in_batches(
    run: Callable[..., list[T]], columns: Mapping[str, object], batch_size: int
) -> Iterator[T]:
    """Calls `run` with the count of the inputs so far, and a batch of each column by its name."""
    if (size := _checks.integer("batch_size", batch_size)) < 1:
        raise ArgumentError(f"batch_size must be 1 or more, not {size}")
    iterators = {}
    for name, column in columns.items():
        if isinstance(column, str | bytes) or not isinstance(column, Iterable):
            raise _checks.wrong_type(name, "an iterable of strings", column)
        iterators[name] = iter(column)

    def results() -> Iterator[T]:
        for first in itertools.count(0, size):
            batch = {name: list(itertools.islice(rest, size)) for name, rest in iterators.items()}
            counts = {len(values) for values in batch.values()}
            if len(counts) > 1:
                raise ArgumentError(f"{' and '.join(batch)} differ in length")
            if counts == {0}:
                return
            yield from run(first, **batch)

    return results()


def reusable(options: Mapping[str, object]) -> dict[str, object]:
    """The options, with lists in place of iterators, which the first batch would use up."""

    def listed(value: object) -> object:
        return [listed(item) for item in value] if isinstance(value, Iterator | list) else value

    return {name: listed(value) for name, value in options.items()}


def counting_from(first: int, options: dict[str, Any]) -> dict[str, object]:
    """The options for a batch whose inputs follow `first` others."""
    if (on_token := options.get("on_token")) is None:
        return options
    return options | {
        "on_token": lambda event: on_token(dataclasses.replace(event, input=first + event.input))
    }
