"""The Array object: making one, its methods, its gradients and its errors."""

import copy
import inspect
import pickle
import re
import threading
import weakref

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.resources import ROOT


def leaf(values):
    array = xp.asarray(values)
    array.requires_grad = True
    return array


@pytest.mark.parametrize(
    ("given", "dtype", "shape"),
    [
        (True, xp.bool, ()),
        ([True, 2], xp.int64, (2,)),
        (((1, 2.5), [True, 0]), xp.float32, (2, 2)),
        ([], xp.float32, (0,)),
        ([[], []], xp.float32, (2, 0)),
        ([-(2**63), 2**63 - 1], xp.int64, (2,)),
        (range(3), xp.int64, (3,)),
        (np.float64(0.1), xp.float64, ()),
        ([np.int8(1), np.int8(2)], xp.int8, (2,)),
        ([np.ones(2), [3, 4]], xp.float64, (2, 2)),
    ],
)
def test_python_data_gets_its_dtype_and_shape(given, dtype, shape):
    array = xp.asarray(given)
    assert (array.dtype, array.shape) == (dtype, shape)
    assert array.tolist() == np.asarray(given).tolist()


def test_a_dtype_may_be_named_as_in_numpy():
    for dtype in ("int16", np.int16, np.dtype("int16"), xp.int16):
        assert xp.zeros(1, dtype=dtype).dtype is xp.asarray([1.9], dtype=dtype).dtype is xp.int16
    assert xp.asarray([2**64 - 1], dtype=xp.uint64).tolist() == [2**64 - 1]
    assert xp.asarray(10**30, dtype=xp.float64).item() == 1e30


def test_limits_of_the_16_bit_floats():
    half = np.finfo(np.float16)
    assert xp.finfo(xp.float16).max == half.max
    assert xp.finfo(xp.float16).smallest_normal == half.smallest_normal
    limits = xp.finfo(xp.bfloat16)
    bits = xp.asarray([limits.max, 1 + limits.eps, limits.smallest_normal], dtype=xp.bfloat16)
    assert bits.view(xp.uint16).tolist() == [0x7F7F, 0x3F81, 0x0080]


def self_containing():
    nested = []
    nested += [nested, nested]
    return nested


X = xp.zeros((2, 3))
FAULTS = [
    (lambda: X + xp.zeros(4), ValueError, r"add.*\[2, 3\].*\[4\]"),
    (lambda: xp.sum(X, axis=2), IndexError, "sum.* 2"),
    (lambda: xp.sum(X, axis="a"), TypeError, "sum: axis must be int.*not 'a'"),
    (lambda: xp.exp(None), TypeError, "exp: x must be Array, not None"),
    (lambda: xp.stack([X, 1]), TypeError, r"stack: arrays must be Sequence\[Array\]"),
    (lambda: xp.swapaxes(X, 0, 2**40), ValueError, "swapaxes: axis2 is out of range"),
    (lambda: X & X, TypeError, "bitwise_and.*float32"),
    (lambda: X == [0, 0, 0], TypeError, "list.*asarray"),
    (lambda: X + np.ones(3, complex), TypeError, "ndarray.*asarray"),
    (lambda: X[2], IndexError, " 2"),
    (lambda: X[0.5], IndexError, "float"),
    (lambda: X[::0], ValueError, "step"),
    (lambda: X[0, 0, 0], IndexError, r"\[2, 3\]"),
    (lambda: xp.zeros((2, -3)), ValueError, r"\[2, -3\]"),
    (lambda: xp.zeros((1,) * 11), ValueError, "zeros: shape.*at most 10"),
    (lambda: xp.zeros(2**55), MemoryError, "memory|bytes"),
    (lambda: xp.zeros(1, device="cuda:99"), NotImplementedError, "cuda"),
    (lambda: xp.zeros(1, device="gpu"), TypeError, "zeros: device must be 'cpu' .* not 'gpu'"),
    (lambda: xp.asarray([[1], [2, 3]]), ValueError, "asarray.*ragged"),
    (lambda: xp.asarray([1, [2]]), ValueError, "asarray.*ragged"),
    (lambda: xp.asarray(self_containing()), ValueError, "asarray.*10 deep"),
    (lambda: xp.asarray([300], dtype=xp.uint8), ValueError, "300.*uint8"),
    (lambda: xp.asarray([-1], dtype=xp.uint64), ValueError, "-1.*uint64"),
    (lambda: xp.asarray(2**63), ValueError, "9223372036854775808.*int64"),
    (lambda: xp.asarray([xp.nan], dtype=xp.int32), ValueError, "nan.*int32"),
    (lambda: xp.asarray(["a"]), TypeError, r"asarray: \['a'\]"),
    (lambda: xp.asarray([1j]), TypeError, "complex128"),
    (lambda: xp.asarray([1], copy=False), ValueError, "copy is False"),
    (lambda: xp.reshape(X.T, 6, copy=False), ValueError, r"reshape.*\[3, 2\]"),
    (lambda: bool(X), ValueError, r"\[2, 3\]"),
    (lambda: len(X[0, 0]), TypeError, "no axes"),
    (lambda: range(X[0, 0]), TypeError, "float32"),
    (lambda: X[0].T, ValueError, r"T: shape \[3\]"),
    (lambda: xp.arange(3).__itruediv__(2), TypeError, "int64"),
    (lambda: xp.arange(3).__ipow__(0.5), TypeError, "int64"),
    (lambda: xp.ones(3).__imod__(X), ValueError, r"\[2, 3\].*\[3\]"),
    (lambda: xp.broadcast_to(X[0], (2, 3)).fill(1), ValueError, r"\[2, 3\]"),
    (lambda: leaf([1]), TypeError, "int64"),
    (lambda: X.backward(), RuntimeError, "backward"),
    (lambda: treadle.set_threads(0), ValueError, "set_threads: 0"),
]


@pytest.mark.parametrize(("fault", "built_in", "message"), FAULTS)
def test_an_error_is_ours_and_a_built_in_one_and_names_the_values(fault, built_in, message):
    with pytest.raises(built_in, match=message) as raised:
        fault()
    assert isinstance(raised.value, treadle.Error)


def test_no_array_exists_without_its_memory():
    for make in (xp.Array, lambda: object.__new__(xp.Array), lambda: type("Sub", (xp.Array,), {})):
        with pytest.raises(TypeError):
            make()


def test_indices_may_be_lists_bools_and_numpys():
    values = np.arange(24).reshape(2, 3, 4)
    array = xp.asarray(values)
    for key in [
        [1, 0],
        [],
        True,
        [True, False],
        np.int32(1),
        (np.array([0, 1]), slice(None), [3, -1]),
        (..., range(2)),
        slice(-(10**30), 10**30, 10**30),
        slice(None, None, -(10**30)),
    ]:
        np.testing.assert_array_equal(array[key], values[key], strict=True)


def test_writes_reach_every_view():
    array = xp.zeros((2, 3))
    row = array[1]
    row += 2
    array[0] = [1, 2, 3]
    array[:, 0] *= 5
    array.T[2].fill(7)
    assert array.tolist() == [[5, 2, 7], [10, 2, 7]]


def test_numpys_scalars_are_numbers_and_its_arrays_are_arrays():
    array = xp.ones(2, dtype=xp.float16)
    assert (np.float64(2) * array + np.int64(1)).dtype is xp.float16
    assert (np.ones(2, np.float32) + array).dtype is xp.float32
    assert xp.exp(np.zeros(1)).tolist() == [1]


def test_an_ndarray_on_the_left_keeps_the_gradient():
    x = leaf([1.0, 2.0])
    total = np.array([3, 4], np.float32) * x + np.eye(2, dtype=np.float32) @ x
    accumulated = np.zeros(2, np.float32)
    accumulated += total
    accumulated.sum().backward()
    assert x.grad.tolist() == [4, 5]


def test_backward_accumulates_until_the_gradient_is_cleared():
    x = leaf([1.0, 2.0])
    y = x * x
    assert (x.is_leaf, y.is_leaf, y.requires_grad, x.grad) == (True, False, True, None)
    y.backward(xp.asarray([1.0, 10.0]), retain_graph=True)
    y.sum().backward(loss_scale=1024)
    assert x.grad.tolist() == [4, 44]
    x.grad = None
    (x**3).sum().backward(create_graph=True)
    slope, x.grad = x.grad, xp.ones(2)
    slope.sum().backward()
    assert x.grad.tolist() == [7, 13]
    y.requires_grad = False
    assert not (y * x.detach()).requires_grad


def test_writes_in_place_have_gradients():
    x = leaf([1.0, 2.0, 3.0])
    y = x * 2
    y += y
    y *= x
    y **= 2
    y[0] = x[2]
    sum(y).backward()
    assert x.grad.tolist() == [0, 64 * 8, 64 * 27 + 1]


def test_a_write_that_would_spoil_a_gradient_is_refused():
    x = leaf([1.0, 2.0])
    with pytest.raises(treadle.GradientError, match="leaf"):
        x += 1
    factor = xp.ones(2)
    product = x * factor
    factor += 1
    with pytest.raises(treadle.GradientError):
        product.sum().backward()


def test_an_array_acts_as_a_sequence_and_a_number():
    array = xp.arange(6).reshape(3, 2)
    assert [row.tolist() for row in array] == [[0, 1], [2, 3], [4, 5]]
    assert (len(array), 5 in array, 6 in array, array.nbytes) == (3, True, False, 48)
    assert f"{array.mean():.2f}" == "2.50"
    assert "abc"[array[0, 1]] == "b"
    assert array.sum(0).tolist() == [6, 9]
    assert {array: 1}[weakref.ref(array)()] == 1


def test_repr():
    assert repr(leaf([[1.5, 2], [3, 4]])) == (
        "Array([[1.5, 2],\n       [3, 4]], dtype=float32, requires_grad=True)"
    )
    assert repr(xp.zeros((0, 3), dtype=xp.int8)) == "Array([], shape=(0, 3), dtype=int8)"
    assert len(repr(xp.broadcast_to(xp.zeros(1), (10**6, 10**6)))) < 1000
    shown = []
    treadle.compile(lambda x: shown.append(repr(x + 1)) or x)(xp.ones(2))
    assert shown == ["Array(<not computed>, shape=(2,), dtype=float32)"]


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_duplicate_has_its_own_memory_and_is_its_own_leaf(duplicate):
    for dtype in xp.DType:
        original = xp.arange(6).astype(dtype).reshape(2, 3).T[::-1]
        before = original.tolist()
        second = duplicate(original)
        original.fill(False)
        assert (second.dtype, second.tolist()) == (dtype, before)
    x = leaf([1.0, 2.0])
    x.sum().backward()
    second = duplicate(x)
    second.sum().backward()
    assert (x.grad.tolist(), second.grad.tolist()) == ([1, 1], [2, 2])


def test_functions_and_dtypes_pickle_by_name():
    assert pickle.loads(pickle.dumps((xp.exp, xp.float32))) == (xp.exp, xp.float32)


def test_memory_usage_follows_the_arrays():
    before = treadle.memory_usage().in_use
    array = xp.empty(2**20)
    usage = treadle.memory_usage()
    assert usage.reserved >= usage.in_use >= before + array.nbytes
    del array
    assert treadle.memory_usage().in_use <= before


def test_each_thread_sets_its_own_threads():
    usual = treadle.get_threads()
    seen = []

    def work():
        for count in (usual + 1, None, usual + 2):
            treadle.set_threads(count)
            seen.append(treadle.get_threads())

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert [*seen, treadle.get_threads()] == [usual + 1, usual, usual + 2, usual]


def test_the_stub_has_the_signatures_of_the_extension():
    stub = {}
    source = (ROOT / "python/treadle/_native/arrays.pyi").read_text()
    exec(f"from __future__ import annotations\n{re.sub(r'.*TypeAlias = .*', '', source)}", stub)

    def plain(function):
        parameters = inspect.signature(function).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    native = dict(inspect.getmembers(treadle._native.arrays, inspect.isbuiltin))
    assert len(native) > 100
    assert {name: plain(stub[name]) for name in native} == {
        name: plain(function) for name, function in native.items()
    }
