"""What the table of op cases doesn't show of products and linear algebra."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.processes import python, run
from treadle.array import linalg


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def gradient_of(function, x):
    return np.asarray(treadle.grad(lambda x: xp.sum(function(x)))(xp.asarray(x)))


@pytest.mark.parametrize(
    ("left", "right"),
    [((70, 800), (800, 150)), ((5, 33, 40), (40, 37)), ((3, 1, 50, 64), (4, 64, 90))],
)
def test_products_of_many_tiles_match_numpy_in_every_layout(left, right):
    a, b = normal(*left).astype(np.float32), normal(*right, seed=1).astype(np.float32)
    product = np.asarray(xp.matmul(a, b))
    np.testing.assert_allclose(product, a.astype(np.float64) @ b, atol=2e-4)
    np.testing.assert_array_equal(xp.matmul(a.mT.copy().mT, b.mT.copy().mT), product)
    np.testing.assert_array_equal(xp.matmul(a[..., 7:8, :], b), product[..., 7:8, :])


def test_products_promote_and_wrap_around():
    small = np.full((2, 3), 100, np.int8)
    np.testing.assert_array_equal(xp.matmul(small, small.T), small @ small.T)
    assert xp.matmul(small, np.ones(3, np.uint8)).dtype == xp.int16
    assert xp.einsum("ij,j", small, np.ones(3, np.float16)).dtype == xp.float16
    # float16 alone would stop counting at 2,048.
    ones = xp.ones((2, 5000), dtype=xp.float16)
    np.testing.assert_array_equal(ones @ ones.T, np.full((2, 2), 5000))


def test_a_transposed_operand_gets_a_gradient_laid_out_like_itself():
    weight = xp.asarray(normal(5, 4))
    gradient = treadle.grad(lambda weight: xp.sum(xp.asarray(normal(2, 3, 4)) @ weight.T))(weight)
    assert gradient.element_strides == weight.element_strides


def test_random_einsums_match_numpy():
    generator = np.random.default_rng(0)
    for _ in range(400):
        sizes = dict(zip("abcDE", generator.choice([0, 1, 2, 2, 3, 3, 4], 5), strict=True))
        terms, operands = [], []
        for _ in range(generator.integers(1, 5)):
            letters = generator.choice(list(sizes), generator.integers(4))
            own = {name: size if generator.random() < 0.8 else 1 for name, size in sizes.items()}
            shape, term = [own[letter] for letter in letters], list(letters)
            if (dotted := generator.integers(-2, 3)) >= 0:
                place = generator.integers(len(term) + 1)
                term.insert(place, "...")
                shape[place:place] = [3, 2][2 - dotted :]
            terms.append("".join(term))
            operands.append(generator.integers(-3, 4, shape))
        subscripts = ", ".join(terms)
        if generator.random() < 0.7:
            used = generator.permutation([name for name in sizes if name in subscripts])
            subscripts += "->" + "".join(used[: generator.integers(4)]) + "..."
        expected = np.einsum(subscripts, *operands)
        actual = np.asarray(xp.einsum(subscripts, *operands))
        np.testing.assert_array_equal(actual, expected, subscripts, strict=True)


def test_einsum_orders_a_chain_so_that_nothing_large_is_made():
    """From left to right, the first product would take 4 TB."""
    long = xp.ones((2**20, 2))
    result = xp.einsum("ij,kj,k->i", long, long, xp.ones(2**20))
    np.testing.assert_array_equal(result, np.full(2**20, 2**21))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(150, 150), (300, 70), (70, 300)])
def test_large_factors_are_orthogonal_and_rebuild_the_matrix(shape, dtype):
    close = partial(np.testing.assert_allclose, rtol=0, atol=2000 * np.finfo(dtype).eps)
    x = normal(*shape).astype(dtype)
    for mode in ("reduced", "complete"):
        q, r = map(np.asarray, linalg.qr(x, mode=mode))
        close(q @ r, x)
        close(q.T @ q, np.eye(q.shape[1]))
    for full in (False, True):
        u, s, vh = map(np.asarray, linalg.svd(x, full_matrices=full))
        close(u[:, : len(s)] * s @ vh[: len(s)], x)
        close(u.T @ u, np.eye(u.shape[1]))
        close(vh @ vh.T, np.eye(len(vh)))
    gram = x @ x.T / shape[1] + np.eye(len(x), dtype=dtype)
    values, vectors = map(np.asarray, linalg.eigh(gram))
    close(vectors * values @ vectors.T, gram)
    lower = np.asarray(linalg.cholesky(gram))
    close(lower @ lower.T, gram)
    close(gram @ np.asarray(linalg.solve(gram, x)), x)


def test_only_the_named_triangle_is_read():
    lower = np.array([[4, np.nan], [2, 5]])
    np.testing.assert_allclose(linalg.cholesky(lower), [[2, 0], [1, 2]])
    np.testing.assert_allclose(linalg.cholesky(lower.T, upper=True), [[2, 1], [0, 2]])
    np.testing.assert_allclose(linalg.eigvalsh(lower), np.linalg.eigvalsh(np.tril(lower)))
    np.testing.assert_allclose(linalg.solve_triangular(lower, np.array([4, 7])), [1, 1])


def test_determinants_survive_extreme_and_zero_pivots():
    extreme = np.diag([1e200, 1e200, -1e-200, 1e-200])
    assert float(linalg.det(extreme)) == pytest.approx(-1)
    assert tuple(map(float, linalg.slogdet(np.ones((2, 2))))) == (0, -np.inf)
    # The determinant underflows, but its gradient doesn't.
    tiny = np.diag([1e-200, 2e-200])
    np.testing.assert_allclose(gradient_of(linalg.det, tiny), np.diag([2e-200, 1e-200]))


def test_each_matrix_may_have_its_own_tolerance():
    x = np.stack([np.diag([1, 0.1, 0.01])] * 2)
    rtol = np.array([0.5, 0.05])
    np.testing.assert_array_equal(linalg.matrix_rank(x, rtol=rtol), [1, 2])
    np.testing.assert_allclose(linalg.pinv(x, rtol=rtol), np.linalg.pinv(x, rtol=rtol))


def test_the_pseudoinverse_has_gradients_along_matrices_of_one_rank():
    factors = xp.asarray(normal(4, 2)), xp.asarray(normal(2, 3, seed=1))
    treadle.check_gradients(lambda a, b: linalg.pinv(a @ b, rtol=1e-9), *factors, order=2)


def test_ties_and_zeros_leave_these_gradients_defined():
    np.testing.assert_allclose(gradient_of(linalg.eigvalsh, np.eye(3)), np.eye(3))
    np.testing.assert_allclose(gradient_of(linalg.svdvals, np.eye(4, 3)), np.eye(4, 3))
    for norm in (linalg.matrix_norm, partial(linalg.vector_norm, ord=3)):
        np.testing.assert_array_equal(gradient_of(norm, np.zeros((2, 2))), np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("function", "x", "message"),
    [
        (lambda x: linalg.eigh(x)[1], np.eye(3), "eigh: .* repeated eigenvalue"),
        (lambda x: linalg.svd(x).U, np.eye(3), "svd: .* repeated or zero"),
        (lambda x: linalg.svd(x).U[:, :2], np.eye(3, 2) * [1, 0], "svd: .* repeated or zero"),
        (lambda x: linalg.svd(x).Vh, normal(2, 3), "svd: the extra vectors"),
        (lambda x: linalg.qr(x, mode="complete").Q, normal(3, 2), "qr: the extra vectors"),
        (lambda x: linalg.qr(x).Q, np.zeros((3, 2)), "qr: there is no gradient, .* singular"),
        (lambda x: linalg.slogdet(x)[1], np.ones((2, 2)), "slogdet: there is no gradient"),
    ],
)
def test_a_gradient_that_does_not_exist_is_an_error(function, x, message):
    gradient = treadle.grad(lambda x: xp.sum(function(x)))
    for runner in (gradient, treadle.compile(gradient)):
        with pytest.raises(treadle.GradientError, match=message):
            runner(xp.asarray(x))


@pytest.mark.parametrize(
    ("name", "arguments", "fault"),
    [
        ("inv", [], "is singular"),
        ("matrix_power", [-2], "is singular"),
        ("solve", [np.ones(2)], "is singular"),
        ("solve_triangular", [np.ones(2)], "is singular"),
        ("cholesky", [], "is not positive definite"),
    ],
)
def test_the_first_bad_matrix_of_a_batch_is_named(name, arguments, fault):
    batch = np.tile(np.eye(2), (30, 40, 1, 1))
    batch[7, 5] = batch[15, 0] = 0
    with pytest.raises(
        treadle.NumericError, match=rf"{name}: matrix \[7, 5\] of the batch {fault}"
    ):
        getattr(linalg, name)(batch, *arguments)


FACTORIZATIONS = [
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "matrix_rank",
    "pinv",
    "qr",
    "slogdet",
    "svd",
    "svdvals",
]


@pytest.mark.parametrize("name", FACTORIZATIONS)
def test_odd_matrices_never_make_lapack_print(name, capfd):
    function = getattr(linalg, name)
    for value in (np.nan, np.inf):
        with pytest.raises(treadle.NumericError, match=f"{name}: the matrix holds NaN or infinity"):
            function(np.array([[1, 0], [value, 1]]))
    function(np.zeros((0, 0)))
    for scale in (3e38, 1e-44):
        function((np.eye(40) + 0.01).astype(np.float32) / 1.01 * scale)
    assert capfd.readouterr() == ("", "")


M = xp.ones((2, 3))
V = xp.ones(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: M @ M, "matmul: cannot multiply [2, 3] by [2, 3]"),
        (lambda: 2 @ M, "matmul: each operand needs an axis, but one is a number"),
        (lambda: M @ V[0], "matmul: each operand needs an axis"),
        (lambda: xp.ones((2, 3, 3)) @ xp.ones((4, 3, 3)), "matmul: shapes [2] and [4]"),
        (lambda: (V > 0) @ (V > 0), "matmul: takes numbers, not bool"),
        (lambda: xp.dot(M, M), "dot: axis 1 of [2, 3] and axis 0 of [2, 3]"),
        (lambda: xp.outer(M, V), "outer: takes two vectors, not [2, 3] and [3]"),
        (lambda: xp.vecdot(M, M[:, :1]), "vecdot: [2, 3] and [2, 1] differ"),
        (lambda: xp.vecdot(M, V, axis=-2), "vecdot: axis -2 is out of range"),
        (lambda: xp.tensordot(M, V, axes=2), "tensordot: cannot sum over 2 axes"),
        (lambda: xp.tensordot(M, M, axes=([0, 0], [0, 1])), "tensordot: the axes [0, 0]"),
        (lambda: xp.tensordot(M, M, axes=([0], [0, 1])), "tensordot: cannot pair the axes"),
        (lambda: xp.tensordot(M, M, axes=[[0]]), "tensordot: axes must be a number or two lists"),
        (lambda: xp.tensordot(*[xp.ones((1,) * 6)] * 2, axes=0), "more than 10 axes"),
        (lambda: xp.einsum("ij"), 'einsum: in "ij", it names 1 operands, not 0'),
        (lambda: xp.einsum("i", M), '"i" doesn\'t fit the shape [2, 3]'),
        (lambda: xp.einsum("i..j", M), "may have only letters"),
        (lambda: xp.einsum("ij,i", M, V), '"i" has both the sizes 2 and 3'),
        (lambda: xp.einsum("ii", M[:1]), '"i" has both the sizes 1 and 3'),
        (lambda: xp.einsum("ij->k", M), 'no operand has "k"'),
        (lambda: xp.einsum("ij->ii", M), 'the result repeats "i"'),
        (lambda: xp.einsum("i," * 64 + "i", *[V] * 65), "the limit is 64"),
        (lambda: xp.contract("i,i", V, V, combine=xp.add, reduce=lambda x, axis: 1), "not int"),
        (lambda: linalg.svd(V), "svd: takes matrices, not the shape [3]"),
        (lambda: linalg.det(M), "det: takes square matrices, not the shape [2, 3]"),
        (lambda: linalg.solve(xp.eye(2), V), "solve: matrices of the shape [2, 2] need 2 rows"),
        (lambda: linalg.cross(M, M, axis=0), "cross: axis 0 of [2, 3] must have the size 3"),
        (lambda: linalg.pinv(xp.ones((2, 1, 1)), rtol=V), "pinv: shapes [2] and [3]"),
        (lambda: linalg.qr(M, mode="raw"), "qr: mode must be one of 'reduced', 'complete'"),
        (lambda: linalg.matrix_norm(M, ord=3), "matrix_norm: ord must be one of"),
        (lambda: linalg.vector_norm(M, axis=2), "vector_norm: axis 2 is out of range"),
    ],
)
def test_wrong_arguments_name_the_op_and_the_values(call, message):
    with pytest.raises(treadle.ArgumentError, match=re.escape(message)):
        call()


def test_a_factor_too_large_for_lapack_is_refused():
    with pytest.raises(treadle.UnsupportedError, match="svd: a matrix of 100000 by 100000"):
        linalg.svd(xp.ones((100_000, 1)))


def test_concurrent_factorizations_give_the_bits_of_lone_ones():
    batches = [normal(8, 96, 96, seed=seed) for seed in range(8)]
    alone = [np.stack([linalg.inv(x) for x in batch]) for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(np.stack(list(pool.map(linalg.inv, batches))), alone)


def test_lapack_is_loaded_by_the_first_factorization_and_not_before():
    script = """
        import numpy, treadle.array as xp

        def libraries():
            with open("/proc/self/maps") as maps:
                return {line.split()[-1] for line in maps if "blas" in line or "lapack" in line}

        of_numpy = libraries()
        xp.linalg.vector_norm(xp.eye(300) @ xp.eye(300))
        print(len(libraries() - of_numpy))
        xp.linalg.det(xp.eye(2))
        print(len(libraries() - of_numpy) > 0)
    """
    assert run(*python(script)).lines == ["0", "True"]


@pytest.mark.parametrize("library", ["libabsent.so", "libm.so.6"])
def test_without_lapack_only_factorizations_fail(library):
    script = """
        import treadle.array as xp
        print(float(xp.linalg.trace(xp.eye(2) @ xp.eye(2))))
        try:
            xp.linalg.det(xp.eye(2))
        except treadle.UnsupportedError as error:
            print(error)
    """
    trace, error = run(*python(script), env=os.environ | {"TREADLE_LAPACK": library}).lines
    assert trace == "2.0"
    assert "install OpenBLAS" in error
