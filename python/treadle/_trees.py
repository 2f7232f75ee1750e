"""Arrays nested in lists, tuples, dicts and dataclasses, as transforms take and return them."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from treadle._errors import ArgumentError
from treadle.array import Array, asarray

MAX_DEPTH = 64


class Branch(NamedTuple):
    kind: Any
    keys: tuple[Any, ...] | None
    children: tuple["Structure", ...]


class Constant:
    """Anything else in a tree. Unlike plain values, 1, 1.0 and True differ, as do 0.0 and -0.0."""

    __slots__ = ("identity", "value")

    def __init__(self, value: object) -> None:
        self.value = value
        is_real = isinstance(value, float | np.floating)
        self.identity = (type(value), repr(value) if is_real else value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)


# None stands for an array.
Structure = Branch | Constant | None


def parts_of(tree: Any) -> tuple[tuple[Any, ...] | None, Iterable[Any]] | None:
    """The keys and children of a container, or None for anything else."""
    if isinstance(tree, list | tuple):
        return None, tree
    if isinstance(tree, dict):
        return tuple(tree), tree.values()
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type) and not callable(tree):
        names = tuple(field.name for field in dataclasses.fields(tree))
        return names, [getattr(tree, name) for name in names]
    return None


def flatten(tree: Any, arrays: list[Array], depth: int = 0) -> Structure:
    """Appends the tree's arrays, NumPy's included, and returns the rest of it."""
    if type(tree) is Array or isinstance(tree, np.ndarray):
        arrays.append(tree if type(tree) is Array else asarray(tree))
        return None
    parts = parts_of(tree)
    if parts is None:
        return Constant(tree)
    if depth == MAX_DEPTH:
        raise ArgumentError(f"containers may be nested {MAX_DEPTH} deep, and can't hold themselves")
    keys, children = parts
    return Branch(type(tree), keys, tuple([flatten(item, arrays, depth + 1) for item in children]))


def rebuild(structure: Structure, arrays: Iterator[Any]) -> Any:
    if structure is None:
        return next(arrays)
    if isinstance(structure, Constant):
        return structure.value
    kind, keys, children = structure
    items = [rebuild(child, arrays) for child in children]
    if keys is None:
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    tree = kind.__new__(kind)
    for key, item in zip(keys, items, strict=True):
        if isinstance(tree, dict):
            tree[key] = item
        else:
            object.__setattr__(tree, key, item)
    return tree


def leaves_of(structure: Structure) -> Iterator[Constant | None]:
    if isinstance(structure, Branch):
        for child in structure.children:
            yield from leaves_of(child)
    else:
        yield structure
