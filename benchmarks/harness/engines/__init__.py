"""A module for each engine, named for its package, with the members of `Engine`; and helpers."""

from importlib import import_module
from typing import cast

from harness.job import Engine


def engine_named(name: str) -> Engine:
    return cast(Engine, import_module(f"{__name__}.{name}"))
