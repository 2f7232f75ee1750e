"""The table of op cases that test_ops.py drives. Each module here has a list `CASES`.

    Case("array.sum", np.sum, [Input((2, 3))], options={"axis": 0}, dtypes=ALL)
    Case("array.take wrapped", take_reference, [Input((5,)), Input((3,), -9, 9, dtype="int64")],
         function=lambda x, indices: xp.take(x, indices, mode="wrap"))

Keep inputs to a few dozen elements: a gradient check calls the function twice for each.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

FLOATS = ("float64", "float32", "float16", "bfloat16")
WIDE_FLOATS = FLOATS[:2]
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
NUMBERS = FLOATS + INTEGERS
ALL = (*NUMBERS, "bool")


@dataclass(frozen=True)
class Input:
    """An array argument, uniform from `low` up to but not including `high`."""

    shape: tuple[int, ...]
    low: float = -2
    high: float = 2
    # Without one, it takes each of the case's dtypes in turn.
    dtype: str | None = None
    # Makes the values instead, from a np.random.Generator and a shape that may be an edge's.
    make: Callable[[np.random.Generator, tuple[int, ...]], Any] | None = None
    # False for a floating-point input that has no gradient.
    differentiable: bool = True


@dataclass(frozen=True)
class Case:
    # The function's path below `treadle`, then any words that tell its cases apart.
    name: str
    # Takes NumPy arrays, floating-point ones as float64. Returns an array, or a sequence of them.
    reference: Callable[..., Any]
    inputs: Sequence[Input]
    # Takes Arrays, and must not write to them. By default it is the function that `name` names.
    function: Callable[..., Any] | None = None
    # Keyword arguments for both.
    options: Mapping[str, Any] = field(default_factory=dict)
    dtypes: Sequence[str] = FLOATS
    # By default, a result has the reference's dtype; but a floating-point one has the inputs', or
    # float32 if they are integers.
    result_dtype: str | None = None
    # Multiplies each dtype's tolerance.
    tolerance: float = 1
    # The highest order of gradient to check; 0 for none.
    order: int = 2
    # False if the result's shape depends on values, so that compiling must raise a RecordingError.
    compiles: bool = True
    # The edges are the inputs with each of their sizes in turn replaced by 0 wherever it occurs,
    # and the inputs with no axes. Where the reference raises, the function may too; this lets it
    # raise a treadle.Error for any edge.
    may_refuse_edges: bool = False
    # The paths of other public functions that `function` shows.
    covers: Sequence[str] = ()

    @property
    def path(self) -> str:
        return self.name.split()[0]

    def __call__(self, *arrays: Any) -> Any:
        return (self.function or public(self.path))(*arrays, **self.options)


@functools.cache
def public(path: str) -> Any:
    """`public("array.linalg.qr")` is treadle.array.linalg.qr."""
    return pkgutil.resolve_name(f"treadle.{path}")


def all_cases() -> list[Case]:
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return [case for name in names for case in importlib.import_module(f"{__name__}.{name}").CASES]
