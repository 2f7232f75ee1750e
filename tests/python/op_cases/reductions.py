"""Reductions, each over all axes, one, several and none."""

import numpy as np

from op_cases import ALL, FLOATS, NUMBERS, Case, Input

X = Input((2, 3, 4))
AXES = {
    "all": {},
    "first": {"axis": 0},
    "last": {"axis": -1, "keepdims": True},
    "outer": {"axis": (0, 2)},
    "none": {"axis": ()},
}
WITH_NAN = Input((2, 3), make=lambda _, shape: np.resize([1, np.nan, -2, 0.5, 3, 4], shape))
WITH_ZEROS = Input((3, 3), make=lambda _, shape: np.resize([2, 0, 3, 0, 5, 0, 1, 2, 4], shape))


def logsumexp(x, **options):
    return np.log(np.sum(np.exp(x.astype(np.float64)), **options))


def cases(name, reference, dtypes, axes=AXES, **more):
    return [
        Case(f"array.{name} {label}", reference, [X], options=AXES[label], dtypes=dtypes, **more)
        for label in axes
    ]


CASES = [
    *cases("sum", np.sum, ALL),
    *cases("prod", np.prod, ALL),
    *cases("nansum", np.nansum, NUMBERS),
    *cases("min", np.min, ALL),
    *cases("max", np.max, ALL),
    *cases("all", np.all, ALL, order=0),
    *cases("any", np.any, ALL, order=0),
    *cases("count_nonzero", np.count_nonzero, ALL, order=0),
    *cases("mean", np.mean, NUMBERS),
    *cases("var", np.var, NUMBERS),
    # Over no axes it is zero, where a square root has no gradient.
    *cases("std", np.std, NUMBERS, ["all", "first", "last", "outer"]),
    *cases("logsumexp", logsumexp, NUMBERS),
    Case("array.var corrected", np.var, [X], options={"axis": 1, "correction": 1}),
    Case("array.std corrected", np.std, [X], options={"axis": 2, "correction": 1.5}),
    Case(
        "array.sum in a dtype",
        np.sum,
        [Input((9,), 50, 99)],
        options={"dtype": "int8"},
        dtypes=["int32"],
    ),
    Case(
        "array.sum of many",
        np.sum,
        [Input((3, 70001), 0, 1)],
        options={"axis": 1},
        dtypes=FLOATS[:2],
        order=0,
    ),
    Case("array.prod with zeros", np.prod, [WITH_ZEROS], options={"axis": 1}),
    Case("array.nansum with NaN", np.nansum, [WITH_NAN], options={"axis": 1}),
    Case("array.max with NaN", np.max, [WITH_NAN], options={"axis": 1}, order=0),
    Case("array.min with NaN", np.min, [WITH_NAN], options={"axis": 0}, order=0),
    Case(
        "array.logsumexp of large numbers",
        lambda x: logsumexp(x - 1000) + 1000,
        [Input((5,), 1000, 1003)],
        dtypes=FLOATS[:2],
    ),
]
