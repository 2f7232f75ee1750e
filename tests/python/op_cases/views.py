"""Views, and the short routines made of them."""

import numpy as np

import treadle.array as xp
from op_cases import ALL, Case, Input

X = Input((2, 3, 4), -9, 9)


def case(name, *inputs, reference=None, **options):
    reference = reference or getattr(np, name.split()[0])
    return Case(f"array.{name}", reference, inputs or [X], options=options, dtypes=ALL)


def copied_into(namespace):
    def function(x, y, mask):
        target = x.copy()
        namespace.copyto(target, y, where=mask)
        return target

    return function


def methods(x):
    return x.reshape(4, -1).T, x.mT, x.transpose(), x.transpose(1, 0, 2), x.ravel(), x.view()


CASES = [
    case("reshape", reference=lambda x, shape: x.reshape(shape), shape=(4, -1, 2)),
    case(
        "reshape to no axes", Input((1, 1)), reference=lambda x, shape: x.reshape(shape), shape=()
    ),
    case("permute_dims", axes=(2, 0, -2)),
    case("swapaxes", axis1=0, axis2=-1),
    case("matrix_transpose"),
    case("expand_dims", axis=-1),
    case("expand_dims twice", axis=(0, 3)),
    case("squeeze", Input((1, 3, 1))),
    case("squeeze one", Input((1, 3, 1)), axis=-1),
    case("flip"),
    case("flip two", axis=(0, -1)),
    case("broadcast_to", Input((3, 1)), shape=(2, 3, 4)),
    case("ravel"),
    case("transpose"),
    case("transpose in order", axes=(1, 0, 2)),
    case("rollaxis", axis=2),
    case("rollaxis forward", axis=0, start=-1),
    case("fliplr"),
    case("flipud"),
    case("atleast_1d"),
    case("atleast_2d", Input((3,))),
    case("hsplit", Input((3, 4)), indices_or_sections=2),
    case("vsplit", Input((4, 3)), indices_or_sections=[1, 3]),
    case("dsplit", indices_or_sections=[3]),
    case("cumsum"),
    Case("array.reshape methods", methods, [X], function=methods, may_refuse_edges=True),
    Case(
        "array.copyto",
        copied_into(np),
        [X, Input((4,)), Input((3, 4), dtype="bool")],
        function=copied_into(xp),
    ),
    Case(
        "array.identity",
        lambda: np.identity(3),
        [],
        function=lambda: xp.identity(3),
        dtypes=["float32"],
    ),
    Case(
        "array.fromfunction",
        lambda: np.fromfunction(lambda i, j: 10 * i + j, (2, 3)),
        [],
        function=lambda: xp.fromfunction(lambda i, j: 10 * i + j, (2, 3)),
        dtypes=["float32"],
    ),
]
