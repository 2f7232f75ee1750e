"""Element-wise functions and operators."""

import math
import operator

import numpy as np

import treadle.array as xp
from op_cases import ALL, FLOATS, INTEGERS, NUMBERS, SIGNED, Case, Input

BITS = (*INTEGERS, "bool")
X = Input((2, 3), -4, 4)
POSITIVE = Input((2, 3), 0.5, 6)
UNIT = Input((2, 3), -0.9, 0.9)
ROW = Input((3,), -4, 4)
POSITIVE_ROW = Input((3,), 1, 4)
MASK = Input((2, 3), dtype="bool")
SPECIAL = Input(
    (2, 4), make=lambda _, shape: np.resize([0.0, -0.0, np.inf, -np.inf, np.nan, 1, -2, 3], shape)
)
# In eighths, so that no dtype rounds a quotient across an integer.
DIVIDEND = Input((2, 3), make=lambda _, shape: np.resize([7.125, -5.375, 0.625, -9.875], shape))
DIVISOR = Input((3,), make=lambda _, shape: np.resize([2.0, -3.0, 4.0], shape))


def case(name, reference, *inputs, dtypes=NUMBERS, **more):
    return Case(f"array.{name}", reference, inputs, dtypes=dtypes, **more)


def both(name, function, *inputs, **more):
    """For an expression that NumPy's arrays and ours evaluate alike."""
    return case(name, function, *inputs, function=function, **more)


def in_place(operation):
    def function(x, y):
        target = x.copy()
        assert operation(target, y) is target
        return target

    return function


def same_dtype(function):
    return lambda x: function(x).astype(x.dtype)


def next_float32(x, toward):
    return np.nextafter(x.astype(np.float32), toward.astype(np.float32)).astype(np.float64)


UNARY = [
    *(case(name, getattr(np, name), X) for name in ["negative", "positive", "abs", "square"]),
    *(case(name, same_dtype(getattr(np, name)), X) for name in ["floor", "ceil", "trunc", "round"]),
    *(
        case(name, getattr(np, name), X)
        for name in [
            "sign",
            "exp",
            "exp2",
            "expm1",
            "sin",
            "cos",
            "atan",
            "sinh",
            "cosh",
            "tanh",
            "asinh",
            "real",
            "conj",
        ]
    ),
    *(
        case(name, getattr(np, name), POSITIVE)
        for name in ["sqrt", "log", "log2", "log10", "log1p"]
    ),
    *(case(name, getattr(np, name), UNIT) for name in ["tan", "asin", "acos", "atanh"]),
    *(
        case(name, getattr(np, name), SPECIAL, dtypes=FLOATS, order=0)
        for name in ["isnan", "isinf", "isfinite", "signbit"]
    ),
    *(
        case(f"{name} of special values", getattr(np, name), SPECIAL, dtypes=FLOATS, order=0)
        for name in [
            "exp",
            "expm1",
            "log",
            "log1p",
            "sqrt",
            "tanh",
            "sinh",
            "asinh",
            "atan",
            "sin",
            "sign",
            "round",
        ]
    ),
    case("acosh", np.acosh, Input((2, 3), 1.5, 6)),
    case("reciprocal", lambda x: 1 / x, POSITIVE),
    case("rsqrt", lambda x: 1 / np.sqrt(x), POSITIVE),
    case("erf", np.vectorize(math.erf, otypes=[float]), X),
    case("imag", np.imag, X, order=0),
    case("logical_not", np.logical_not, X, dtypes=ALL, order=0),
    case("bitwise_invert", np.bitwise_invert, X, dtypes=BITS),
    case("copy", np.copy, X, dtypes=ALL),
]

BINARY = [
    *(
        case(name, getattr(np, name), X, ROW)
        for name in ["add", "subtract", "multiply", "minimum", "maximum", "logaddexp", "copysign"]
    ),
    *(case(name, getattr(np, name), X, POSITIVE_ROW) for name in ["divide", "atan2", "hypot"]),
    *(
        case(name, getattr(np, name), DIVIDEND, DIVISOR, dtypes=FLOATS + SIGNED)
        for name in ["floor_divide", "remainder", "fmod"]
    ),
    *(
        case(
            f"{name} of integers",
            getattr(np, name),
            Input((3, 4), 0, 99),
            Input((4,), 0, 5),
            dtypes=INTEGERS,
        )
        for name in ["floor_divide", "remainder", "fmod"]
    ),
    *(
        case(name, getattr(np, name), X, ROW, dtypes=ALL, order=0)
        for name in [
            "equal",
            "not_equal",
            "less",
            "less_equal",
            "greater",
            "greater_equal",
            "logical_and",
            "logical_or",
            "logical_xor",
        ]
    ),
    *(
        case(name, getattr(np, name), Input((2, 3), -99, 99), Input((3,), -99, 99), dtypes=BITS)
        for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]
    ),
    *(
        case(name, getattr(np, name), Input((3, 4), -99, 99), Input((4,), 0, 12), dtypes=INTEGERS)
        for name in ["bitwise_left_shift", "bitwise_right_shift"]
    ),
    *(
        case(
            f"{name} of special values",
            getattr(np, name),
            SPECIAL,
            Input((2, 1)),
            dtypes=FLOATS,
            order=0,
        )
        for name in ["minimum", "maximum", "hypot", "logaddexp", "atan2"]
    ),
    case("pow", np.pow, POSITIVE, Input((3,), 0, 3)),
    case("nextafter", next_float32, X, ROW, dtypes=["float32"], order=0, tolerance=0),
    case("add of a column and a row", np.add, Input((2, 1)), ROW),
    case("clip", np.clip, X, Input((3,), -2, 1), Input((2, 1), 1, 3)),
    case("clip from below", np.clip, X, options={"min": 1}),
    case("where", np.where, MASK, X, ROW, dtypes=ALL),
    case(
        "where with a number",
        lambda mask, x: np.where(mask, x, 1),
        MASK,
        X,
        function=lambda mask, x: xp.where(mask, x, 1),
    ),
]

OPERATORS = [
    both("add operators", lambda x, y: -(x + y) * (+x - y) + abs(x), X, ROW, tolerance=8),
    both("add reflected", lambda x: (2 + x, 3 - x, 2 * x, 2**x, x**2, x**3), POSITIVE),
    both("divide operators", lambda x, y: (x / y, 3 / y, x / 2, y**0.5), X, POSITIVE_ROW),
    both(
        "remainder operators",
        lambda x, y: (x // y, x % y, 13 // y, 13 % y),
        DIVIDEND,
        DIVISOR,
        dtypes=SIGNED,
    ),
    both("less operators", lambda x: (x < 1, x <= 1, x > 1, x >= 1, x == 1, x != 1), X, order=0),
    both(
        "bitwise_and operators",
        lambda x, y: (~x, x & y, x | y, x ^ y, x << y, x >> y, 5 & x, 1 << y),
        X,
        POSITIVE_ROW,
        dtypes=INTEGERS,
    ),
    *(
        both(
            f"add {name}", in_place(getattr(operator, name)), POSITIVE, POSITIVE_ROW, dtypes=dtypes
        )
        for names, dtypes in [
            ("iadd isub imul ipow", NUMBERS),
            ("itruediv", FLOATS),
            ("ifloordiv imod iand ior ixor ilshift irshift", INTEGERS),
        ]
        for name in names.split()
    ),
]

CONVERSIONS = [
    *(
        case(
            f"astype to {name}",
            lambda x, name=name: x.astype(np.float64 if name in FLOATS else name),
            POSITIVE,
            function=lambda x, name=name: xp.astype(x, name),
            dtypes=ALL,
            result_dtype=name,
            order=2 if name == "float64" else 0,
        )
        for name in ALL
    ),
    *(case(name, np.asarray, X, dtypes=ALL) for name in ["asarray", "array", "ascontiguousarray"]),
    case(
        "asarray of arrays",
        lambda x, y: np.asarray([x, y]),
        X,
        X,
        function=lambda x, y: xp.asarray([x, y]),
    ),
    case("zeros_like", np.zeros_like, X, dtypes=ALL, order=0),
    case("ones_like", np.ones_like, X, dtypes=ALL, order=0),
    case("zeros", np.zeros, options={"shape": (2, 3)}, dtypes=["float32"]),
    case("ones", np.ones, options={"shape": 3, "dtype": "uint16"}, dtypes=["uint16"]),
    case("full", np.full, options={"shape": (2, 1), "fill_value": -7}, dtypes=["int64"]),
]

CASES = UNARY + BINARY + OPERATORS + CONVERSIONS
