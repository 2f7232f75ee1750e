"""Products and linear algebra."""

import functools

import numpy as np

import treadle.array as xp
from op_cases import FLOATS, NUMBERS, WIDE_FLOATS, Case, Input


def inputs(*shapes):
    return [Input(shape) for shape in shapes]


def product(name, reference, *shapes, **settings):
    return Case(f"array.{name}", reference, inputs(*shapes), **{"dtypes": NUMBERS, **settings})


def einsum(subscripts, *shapes):
    return product(
        f"einsum {subscripts}",
        functools.partial(np.einsum, subscripts),
        *shapes,
        function=functools.partial(xp.einsum, subscripts),
        dtypes=(*FLOATS, "int8", "uint64"),
    )


def linalg(name, given, reference=None, **settings):
    reference = reference or getattr(np.linalg, name.split()[0])
    settings = {"dtypes": (*WIDE_FLOATS, "float16"), "tolerance": 4, **settings}
    return Case(f"array.linalg.{name}", reference, given, **settings)


def conditioned(shape):
    """Singular values about 1, 1.5, 2 and so on, so that nothing is near a tie or zero."""

    def make(generator, shape):
        u, s, vh = np.linalg.svd(generator.normal(size=shape), full_matrices=False)
        return (u * np.arange(2, s.shape[-1] + 2) / 2) @ vh

    return Input(shape, make=make)


def positive(shape):
    def make(generator, shape):
        root = conditioned(shape).make(generator, shape)
        return root @ root.mT

    return Input(shape, make=make)


def of_rank(rank, shape):
    """Small integers, so that the rank is exact in every dtype."""

    def make(generator, shape):
        *batch, rows, columns = shape
        left = np.eye(rows, rank) + np.tril(generator.integers(-1, 2, (*batch, rows, rank)), -1)
        return left @ (np.eye(rank, columns) + np.triu(np.ones((rank, columns)), 1))

    return Input(shape, make=make)


def dominant(shape):
    def make(generator, shape):
        *_, size = shape
        return generator.uniform(-1, 1, shape) + 3 * np.eye(size)

    return Input(shape, make=make)


def triangular_solution(a, b, upper=False, unit_diagonal=False):
    a = np.triu(a) if upper else np.tril(a)
    return np.linalg.solve(np.where(np.eye(a.shape[-1]) * unit_diagonal, 1, a), b)


# A factor's columns have arbitrary signs, which these two take out.
def unsigned_eigh(space, x):
    values, vectors = space.linalg.eigh(x)
    return values, vectors[..., :, None, :] * vectors[..., None, :, :]


def unsigned_svd(space, x, full_matrices):
    u, s, vh = space.linalg.svd(x, full_matrices=full_matrices)
    count = s.shape[-1]
    return s, u[..., :, None, :count] * vh.mT[..., None, :, :count]


def leading_qr(space, x):
    q, r = space.linalg.qr(x, mode="complete")
    return q[..., : x.shape[-1]], r


def in_both(name, given, function, **settings):
    ours = functools.partial(function, xp)
    return linalg(name, given, functools.partial(function, np), function=ours, **settings)


def min_plus(left, right):
    return xp.contract("ik,kj->ij", left, right, combine=xp.add, reduce=xp.min)


SQUARES = (2, 3, 3)
SHAPES = {"square": SQUARES, "tall": (2, 4, 3), "wide": (2, 4)}

CASES = [
    product("matmul", np.matmul, (2, 3), (3, 4), covers=["array.linalg.matmul"]),
    product("matmul broadcast", np.matmul, (2, 1, 3, 2), (3, 2, 4)),
    product("matmul by one matrix", np.matmul, (2, 3, 4), (4, 2)),
    product("matmul of lone rows", np.matmul, (2, 1, 4), (4, 3)),
    product("matmul of one matrix", np.matmul, (3, 4), (2, 4, 2)),
    product("matmul of a vector", np.matmul, (3,), (2, 3, 4)),
    product("matmul by a vector", np.matmul, (2, 4, 3), (3,)),
    product("matmul of two vectors", np.matmul, (5,), (5,)),
    product(
        "matmul transposed", lambda a, b: a.T @ b.T, (3, 2), (4, 3), function=lambda a, b: a.T @ b.T
    ),
    product("dot", np.dot, (2, 3), (2, 3, 4)),
    product("dot by a vector", np.dot, (2, 3), (3,)),
    product("dot by a number", np.dot, (2, 3), ()),
    product("outer", np.linalg.outer, (3,), (4,), covers=["array.linalg.outer"]),
    product("vecdot", np.vecdot, (2, 1, 3), (4, 3), covers=["array.linalg.vecdot"]),
    product("vecdot down", np.vecdot, (2, 3, 4), (3, 1), options={"axis": -2}),
    product("tensordot", np.tensordot, (2, 3, 4), (3, 4, 2), covers=["array.linalg.tensordot"]),
    product("tensordot of none", np.tensordot, (2, 3), (4,), options={"axes": 0}),
    product(
        "tensordot of pairs",
        np.tensordot,
        (3, 2, 4),
        (4, 2, 3),
        options={"axes": ((0, -1), (2, 0))},
    ),
    einsum("bij,bkj->kbi", (2, 3, 4), (2, 2, 4)),
    einsum("ij,jk,kl,l", (2, 3), (3, 4), (4, 2), (2,)),
    einsum("...ij,j...->i...", (2, 1, 3, 2), (2, 4)),
    einsum("iji->j", (3, 2, 3)),
    einsum("iij,jkk->ik", (2, 2, 3), (3, 2, 2)),
    einsum("ij,ij->i", (2, 3), (1, 3)),
    einsum("bA,c,", (2, 3), (4,), ()),
    product(
        "contract",
        lambda left, right: np.min(left[:, :, None] + right, axis=1),
        (2, 3),
        (3, 4),
        function=min_plus,
        dtypes=(*WIDE_FLOATS, "int32"),
    ),
    product("linalg.cross", np.linalg.cross, (2, 1, 3), (4, 3)),
    product("linalg.cross down", np.linalg.cross, (3, 2), (2, 3, 1), options={"axis": -2}),
    product("linalg.diagonal", np.linalg.diagonal, (2, 3, 4), options={"offset": 1}),
    product("linalg.trace", np.linalg.trace, (2, 3, 4), options={"offset": -1}),
    product("linalg.matrix_transpose", np.matrix_transpose, (2, 3, 4)),
    linalg("cholesky", [positive(SQUARES)]),
    linalg("cholesky upper", [positive((3, 3))], options={"upper": True}),
    linalg("det", [conditioned(SQUARES)]),
    linalg("det third order", [conditioned((3, 3))], order=3),
    linalg("det of rank 2", [of_rank(2, SQUARES)]),
    linalg("det of rank 1", [of_rank(1, (3, 3))], order=3),
    linalg("det of integers", [of_rank(3, SQUARES)], dtypes=["int32"]),
    linalg("slogdet", [conditioned(SQUARES)]),
    linalg("inv", [conditioned(SQUARES)]),
    linalg("solve", [conditioned((2, 1, 3, 3)), Input((2, 3, 4))]),
    linalg("solve with one matrix", [conditioned((3, 3)), Input((2, 3, 4))]),
    linalg("solve for a vector", [conditioned(SQUARES), Input((3,))]),
    *(
        linalg(
            f"solve_triangular {upper=} {unit=}",
            [dominant(SQUARES), Input((3, 4))],
            triangular_solution,
            options={"upper": upper, "unit_diagonal": unit},
        )
        for upper in (False, True)
        for unit in (False, True)
    ),
    in_both("eigh", [positive(SQUARES)], unsigned_eigh),
    linalg("eigvalsh", [positive(SQUARES)]),
    *(linalg(f"qr {name}", [conditioned(shape)]) for name, shape in SHAPES.items()),
    in_both("qr complete", [conditioned((4, 2))], leading_qr),
    *(
        in_both(
            f"svd {name} {full=}",
            [conditioned(shape)],
            unsigned_svd,
            options={"full_matrices": full},
        )
        for name, shape in SHAPES.items()
        for full in (False, True)
    ),
    linalg("svdvals", [conditioned((2, 4, 3))]),
    *(linalg(f"pinv {name}", [conditioned(shape)]) for name, shape in SHAPES.items()),
    linalg(
        "pinv of tied values", [Input((4, 3), make=lambda _, shape: np.eye(shape[0], shape[1]))]
    ),
    linalg("pinv of rank 2", [of_rank(2, (4, 3))], order=0, options={"rtol": 1e-4}),
    linalg("matrix_rank", [of_rank(2, (4, 3, 5))], order=0, may_refuse_edges=True),
    *(
        linalg(
            f"lstsq {name}",
            [conditioned(shape), Input((shape[0], 5))],
            lambda a, b: np.linalg.lstsq(a, b)[0],
        )
        for name, shape in {"tall": (4, 2), "wide": (2, 3)}.items()
    ),
    *(
        in_both(
            f"matrix_power {n}",
            [conditioned(SQUARES)],
            lambda space, x, n=n: space.linalg.matrix_power(x, n),
            order=2 if n else 0,
        )
        for n in (-3, 0, 1, 5)
    ),
    in_both(
        "matrix_power of integers",
        inputs(SQUARES),
        lambda space, x: space.linalg.matrix_power(x, 6),
        dtypes=["int8", "int64"],
    ),
    *(
        linalg(
            f"matrix_norm {ord}",
            [conditioned((2, 4, 3))],
            options={"ord": ord, "keepdims": ord == 1},
        )
        for ord in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
    ),
    *(
        linalg(
            f"vector_norm {ord}",
            inputs((2, 3, 4)),
            options={"ord": ord, "axis": (0, 2)},
            order=2 if ord else 0,
        )
        for ord in (0, 1, 2, 3, 0.5, -1, np.inf, -np.inf)
    ),
]
