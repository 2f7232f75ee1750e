"""CTranslate2's types of exception."""

from collections.abc import Iterator
from contextlib import contextmanager

from treadle._errors import ArgumentError, Error


class RunError(Error, RuntimeError):
    """Any failure but a wrong argument or a lack of memory. Its cause has Treadle's own type."""


@contextmanager
def as_its_errors() -> Iterator[None]:
    try:
        yield
    except (ArgumentError, RuntimeError, MemoryError):
        raise
    except Error as error:
        raise RunError(str(error)) from error


def require_pairs(sources: list[list[str]], name: str, others: list[list[str]]) -> None:
    if len(sources) != len(others):
        raise RunError(f"source has {len(sources)} examples, but {name} has {len(others)}")
