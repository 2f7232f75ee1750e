"""Making arrays on a GPU, and what they do between devices."""

import copy
import pickle

import numpy as np
import pytest

import treadle
import treadle.array as xp
from treadle import random
from treadle.nn import functional

pytestmark = pytest.mark.usefixtures("interpreted")

# The functions that take a device, with arguments for each.
CREATION = {
    "arange": (2, 20, 3),
    "eye": (3, 4),
    "full": ((2, 3), 7),
    "identity": (3,),
    "linspace": (0, 10, 7),
    "ones": ((2, 3),),
    "tri": (4, 3, -1),
    "zeros": ((2, 3),),
    "fromfunction": (lambda i, j: 10 * i + j, (2, 3)),
}


def assert_equal(ours, expected, device):
    assert (ours.device, ours.dtype, ours.shape) == (device, expected.dtype, expected.shape)
    assert ours.tolist() == expected.tolist()


READERS = {
    "array": ([[1, 2], [3, 4]],),
    "asarray": (np.arange(6).reshape(2, 3).T,),
    "ascontiguousarray": (np.arange(6).reshape(2, 3).T,),
    "frombuffer": (bytes(range(16)),),
    "fromiter": (range(5),),
    "loadtxt": (["1 2", "3 4"],),
}


@pytest.mark.parametrize("name", CREATION | READERS)
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_creation_takes_a_device(name, dtype, device):
    function, arguments = getattr(xp, name), (CREATION | READERS)[name]
    expected = function(*arguments, dtype=dtype)
    assert_equal(function(*arguments, dtype=dtype, device=device), expected, device)


def test_arrays_like_another_follow_its_device_unless_given_one(device):
    ours = xp.ones(3, device=device)
    for make in (xp.zeros_like, xp.ones_like, xp.empty_like):
        assert make(ours).device == device
        assert make(ours, device="cpu").device == "cpu"
    assert_equal(xp.full_like(xp.ones(2), 5, device=device), xp.full(2, 5.0), device)
    assert xp.empty(3, device=device).device == device


def test_searches_take_a_number_on_either_side(device):
    x = xp.asarray([1, 3, 5], device=device)
    assert_equal(xp.searchsorted(x, 4), xp.asarray(2), device)
    assert_equal(xp.isin(x, 3), xp.asarray([False, True, False]), device)
    assert_equal(xp.isin(3, x), xp.asarray(True), device)


def test_conversions_copy_only_between_devices(device):
    kind = device.partition(":")[0]
    assert {"cpu", device, f"{kind}:0"} <= set(xp.__array_namespace_info__().devices())
    assert xp.zeros(1, device=kind).device == f"{kind}:0"
    host = xp.asarray([1.5, -2.0])
    ours = host.to_device(device)
    assert ours.to_device(device) is ours
    assert xp.asarray(ours) is xp.asarray(ours, device=device, copy=False) is ours
    assert xp.astype(ours, xp.float32, copy=False, device=device) is ours
    assert_equal(xp.astype(host, xp.int8, device=device), xp.astype(host, xp.int8), device)
    assert_equal(xp.asarray([host, ours, [0, 1]], device=device)[1], host, device)
    assert_equal(xp.asarray(ours, device="cpu"), host, "cpu")
    with pytest.raises(treadle.ArgumentError, match=f"copy is False, but cpu is not {device}"):
        xp.asarray(host, device=device, copy=False)


def test_values_come_back_to_python(device):
    ours = xp.asarray([[1, 2], [3, 4]], dtype=xp.bfloat16, device=device).T
    assert ours.tolist() == [[1, 3], [2, 4]]
    assert (ours[1, 0].item(), int(ours[0, 1]), bool(ours[0, 0])) == (2, 3, True)
    assert repr(ours[0]) == f"Array([1, 3], dtype=bfloat16, device='{device}')"
    assert "..., 4997, 4998, 4999]" in repr(xp.arange(5000, device=device))


def test_numpy_gets_a_copy_and_never_the_memory(device):
    ours = xp.arange(4, device=device)
    assert np.asarray(ours).tolist() == [0, 1, 2, 3]
    assert not np.asarray(ours).flags.writeable
    np.array(ours)[0] = 9
    assert ours[0].item() == 0
    with pytest.raises(ValueError, match=device):
        np.asarray(ours, copy=False)
    with pytest.raises(treadle.ExchangeError, match=f"on {device}"):
        memoryview(ours)


def test_pickles_and_copies_keep_the_device_and_the_gradient(device):
    leaf = xp.asarray([1.0, 2.0], device=device)
    leaf.requires_grad = True
    xp.sum(leaf * leaf).backward()
    for twin in (pickle.loads(pickle.dumps(leaf)), copy.deepcopy(leaf)):
        assert twin.is_leaf
        assert_equal(twin, xp.asarray([1.0, 2.0]), device)
        assert_equal(twin.grad, xp.asarray([2.0, 4.0]), device)


@pytest.mark.parametrize("kind", [list, np.asarray, xp.asarray])
@pytest.mark.parametrize("entries", [[2, -3, 2], [True, False, True]])
def test_indices_and_masks_may_come_from_the_host(kind, entries, device):
    expected = np.arange(6, dtype=np.float32).reshape(3, 2)
    ours = xp.asarray(expected, device=device)
    assert_equal(ours[kind(entries)], xp.asarray(expected[entries]), device)
    for value in (7, [8, 9], np.float32([4, 5])):
        ours[kind(entries)] = expected[entries] = value
        assert_equal(ours, xp.asarray(expected), device)


def test_labels_ids_and_lengths_may_come_from_the_host(device):
    x, labels = random.normal((3, 4), state=random.State(1)), xp.asarray([3, -100, 0])
    weights = [(xp.ones((2, 4)) / 4, xp.eye(2))]
    calls = [
        lambda x: functional.cross_entropy(x, labels),
        lambda x: functional.accuracy(x, labels),
        lambda x: functional.embedding(labels[2:], x, padding_idx=0),
        lambda x: functional.rnn(
            x[:, None], [[w.to_device(x.device) for w in weights[0]]], lengths=[2]
        )[0],
    ]
    for call in calls:
        ours = call(x.to_device(device))
        assert ours.device == device
        np.testing.assert_allclose(np.asarray(ours), np.asarray(call(x)), atol=1e-5)


def written_beyond(x, bad):
    x[bad] = 0


def tied_eigenvectors(x, bad):
    return treadle.grad(lambda y: xp.sum(xp.linalg.eigh(y * 0).eigenvectors))(x)


BAD_VALUES = {
    "take": lambda x, bad: xp.take(x, bad, axis=0),
    "assignment": written_beyond,
    "one_hot": lambda x, bad: xp.one_hot(bad, 2),
    "embedding": lambda x, bad: functional.embedding(bad, x),
    "cross_entropy": functional.cross_entropy,
    "nanargmax": lambda x, bad: xp.nanargmax(x * xp.nan, axis=0),
    "inv": lambda x, bad: xp.linalg.inv(x),
    "eigh": tied_eigenvectors,
}


@pytest.mark.parametrize("name", BAD_VALUES)
@pytest.mark.parametrize("prepare", [lambda function: function, treadle.compile])
def test_bad_values_give_the_cpus_error_and_write_nothing(name, prepare, device):
    errors = []
    for where in ("cpu", device):
        x, bad = xp.ones((2, 2), device=where), xp.asarray([1, 5], device=where)
        with pytest.raises(treadle.Error) as caught:
            prepare(BAD_VALUES[name])(x, bad)
        errors.append((caught.type, str(caught.value)))
        assert x.tolist() == [[1, 1], [1, 1]]
    assert errors[0] == errors[1]


def test_writes_and_gradients_from_another_device_are_refused(device):
    both = f"cpu.*{device}|{device}.*cpu"
    leaf = xp.ones(2, device=device)
    leaf.requires_grad = True
    for target in (xp.ones(2, device=device), leaf * 2):
        with pytest.raises(treadle.ArgumentError, match=both):
            target.fill(xp.ones(2))
    with pytest.raises(treadle.ArgumentError, match=both):
        leaf.grad = xp.ones(2)
    with pytest.raises(treadle.ArgumentError, match=both):
        (leaf * 2).backward(xp.ones(2))
    with pytest.raises(treadle.ArgumentError, match=both):
        xp.ones(2)[xp.asarray([0], device=device)]
    with pytest.raises(treadle.GradientError, match=both):
        treadle.custom_gradient(xp.sum, lambda *_: (xp.ones(2),))(leaf).backward()


DRAWS = {
    "uniform": lambda **options: random.uniform((3, 67), -2, 5, **options),
    "uniform float64": lambda **options: random.uniform(33, dtype="float64", **options),
    "randint": lambda **options: random.randint(99, -5, 1000, dtype="int16", **options),
    "bernoulli": lambda **options: random.bernoulli(99, 0.3, **options),
    "bernoulli of each": lambda **options: random.bernoulli(9, xp.linspace(0, 1, 9), **options),
    "permutation": lambda **options: random.permutation(50, **options),
    "shuffled": lambda **options: random.permutation(xp.eye(5), axis=1, **options),
    "kaiming_uniform": lambda **options: random.kaiming_uniform((4, 5), **options),
    "xavier_uniform": lambda **options: random.xavier_uniform((4, 5), **options),
    "normal": lambda **options: random.normal(101, 1, 2, **options),
    "kaiming_normal": lambda **options: random.kaiming_normal((4, 5), **options),
    "xavier_normal": lambda **options: random.xavier_normal((4, 5), **options),
    "categorical": lambda state, device: random.categorical(xp.eye(9, device=device), state=state),
}


@pytest.mark.parametrize("name", DRAWS)
def test_random_numbers_are_the_cpus(name, device):
    ours, theirs = random.State(7), random.State(7)
    tolerance = 1e-5 if "normal" in name else 0
    for _ in range(2):
        drawn = DRAWS[name](state=ours, device=device)
        expected = DRAWS[name](state=theirs, device="cpu")
        assert (drawn.device, drawn.dtype) == (device, expected.dtype)
        np.testing.assert_allclose(np.asarray(drawn), np.asarray(expected), 0, tolerance)
    assert_equal(ours.get_state(), theirs.get_state(), "cpu")


def test_gradient_checks_run_on_the_device(device):
    x = xp.asarray([[[0.5, -1.0, 2.0]]], device=device)
    treadle.check_gradients(lambda y: functional.avg_pool1d(y * y, 2, stride=1), x, order=2)
    wrong = treadle.custom_gradient(xp.sin, lambda arguments, _, gradient: (gradient,))
    with pytest.raises(treadle.GradientError, match="differences give"):
        treadle.check_gradients(wrong, x)


def test_long_windows_have_the_cpus_gradient(device):
    function = treadle.grad(lambda x: xp.sum(xp.sliding_windows(x, 40, step=3) ** 2))
    x = xp.arange(50, dtype=xp.float32)
    assert_equal(function(x.to_device(device)), function(x), device)
