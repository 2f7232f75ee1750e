"""Calls every public function of arrays with junk. Run as a module, it prints a line for each
function as it starts, and one for each exception that isn't Treadle's.
"""

import contextlib
import inspect
import operator
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import treadle
import treadle.array as xp

SHAPES = [(), (0,), (1,), (3,), (3, 3), (2, 3), (2, 0, 3), (2, 3, 3), (1,) * 10]


def arrays() -> list[Any]:
    made = [
        xp.arange(int(np.prod(shape))).reshape(shape).astype(dtype)
        for shape in SHAPES
        for dtype in (xp.float32, xp.int64, xp.bool)
    ]
    leaf = xp.ones((3, 3))
    leaf.requires_grad = True
    return [
        *made,
        leaf,
        leaf * 2,
        xp.flip(xp.eye(3, dtype=xp.bfloat16)),
        xp.broadcast_to(xp.ones(1, dtype=xp.float64), (3, 3)),
        xp.zeros((2**50, 0)),
        xp.asarray([xp.nan, xp.inf, -xp.inf]),
        xp.asarray([2**63 - 1, -(2**63), -1]),
        xp.asarray([2**64 - 1, 0, 1], dtype=xp.uint64),
        xp.frombuffer(b"\0\2\377", xp.bool),
    ]


def others() -> list[Any]:
    endless: list[Any] = []
    endless += [endless, endless]
    deep: list[Any] = []
    for _ in range(2000):
        deep = [deep]
    # Sizes are either tiny or beyond any machine's memory.
    return [
        *(
            None,
            True,
            False,
            ...,
            0,
            1,
            2,
            3,
            -1,
            -2,
            11,
            2**55,
            2**63 - 1,
            -(2**63),
            2**64,
            10**5000,
        ),
        *(
            0.5,
            xp.nan,
            xp.inf,
            -1e300,
            1j,
            "",
            "no such thing",
            "\ud800",
            b"abc",
            object(),
            int,
            len,
        ),
        *(
            (),
            (0,),
            (1, 1),
            (1, 0),
            (-1, -1),
            (3, -1),
            (2**55, 2**55),
            (1,) * 11,
            (None,),
            [[1], [1, 2]],
        ),
        *([], [0.5], {}, endless, deep, slice(None, None, 0), slice(-(2**63), None, -(2**63))),
        *(xp.float16, xp.uint8, xp.bool, np.float32, np.int8(1), np.ones(3), np.ones(2, complex)),
        *(np.ones((1,) * 11), np.array(["a"]), np.array([None]), np.ones(3, ">f4")),
    ]


def setter(name: str) -> Callable[[Any, Any], None]:
    return lambda self, value: setattr(self, name, value)


def functions() -> Iterator[tuple[str, Callable[..., Any]]]:
    for module in (xp, xp.linalg):
        for name in module.__all__:
            if inspect.isroutine(getattr(module, name)):
                yield f"{module.__name__}.{name}", getattr(module, name)
    for name, member in vars(xp.Array).items():
        if inspect.isdatadescriptor(member):
            yield f"Array.{name}", operator.attrgetter(name)
            yield f"Array.{name}=", setter(name)
        elif callable(member):
            yield f"Array.{name}", getattr(xp.Array, name)


def calls(name: str, function: Callable[..., Any], count: int) -> Iterator[tuple[Any, Any]]:
    """Most arguments are plausible, so that a call gets past the first check."""
    chooser = random.Random(name)
    own, junk = arrays(), others()

    def choose(parameter: inspect.Parameter) -> Any:
        wants_array = parameter.name in ("self", "x", "x1", "x2", "indices", "condition", "other")
        if parameter.name == "self" or chooser.random() < (0.85 if wants_array else 0.15):
            return chooser.choice(own)
        return chooser.choice([*junk, *[chooser.sample(own, 2)] * 9, *range(-2, 4), *range(4)])

    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        parameters = inspect.signature(lambda self: None).parameters.values()
    for _ in range(count):
        positional, named = [], {}
        for each in parameters:
            given = each.default is each.empty or chooser.random() < 0.4
            if each.kind == each.VAR_POSITIONAL:
                positional += [choose(each) for _ in range(chooser.randrange(3))]
            elif each.kind == each.KEYWORD_ONLY and given:
                named[each.name] = choose(each)
            elif each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD):
                positional.append(choose(each) if given else each.default)
        yield positional, named


def main(count: int) -> None:
    warnings.simplefilter("ignore")
    for name, function in functions():
        print("calling", name, flush=True)
        for positional, named in calls(name, function, count):
            try:
                with contextlib.suppress(treadle.Error):
                    function(*positional, **named)
            except Exception as error:
                print("foreign", name, type(error).__name__, ascii(str(error))[:100], flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
