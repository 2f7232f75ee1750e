"""Memory shared with NumPy, through buffers and DLPack, and arrays read from outside data."""

import array as python_array
import gc
import hashlib
import io
import weakref

import numpy as np
import pytest

import treadle
import treadle.array as xp

DTYPES = [dtype.name for dtype in xp.DType if dtype is not xp.bfloat16]
LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-2],
    "no axes": lambda x: x[1, 2, ...],
}


class Legacy:
    """A producer from before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


IMPORTS = [xp.asarray, xp.from_dlpack, lambda x: xp.from_dlpack(Legacy(x))]
EXPORTS = [np.asarray, lambda x: x.__array__(), lambda x: np.from_dlpack(x, copy=False)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("bring", IMPORTS)
def test_an_imported_array_shares_its_memory(bring, layout):
    for dtype in DTYPES:
        values = LAYOUTS[layout](np.arange(12).reshape(3, 4).astype(dtype))
        array = bring(values)
        assert (array.dtype.name, array.tolist()) == (dtype, values.tolist())
        array.fill(False)
        assert not values.any()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("send", EXPORTS)
def test_an_exported_array_shares_its_memory(send, layout):
    for dtype in DTYPES:
        array = LAYOUTS[layout](xp.arange(12).reshape(3, 4).astype(dtype))
        if layout == "reversed" and send is EXPORTS[-1]:
            with pytest.raises(BufferError, match="negative stride"):
                send(array)
            continue
        values = send(array)
        assert (values.dtype.type, values.tolist()) == (np.dtype(dtype).type, array.tolist())
        values[...] = 0
        assert not array.any()


def test_empty_arrays_cross_both_ways():
    for shape in [(0,), (2, 0, 3)]:
        assert {bring(np.zeros(shape)).shape for bring in IMPORTS} == {shape}
        assert {send(xp.zeros(shape)).shape for send in EXPORTS} == {shape}


@pytest.mark.parametrize("bring", [xp.asarray, xp.from_dlpack])
def test_read_only_memory_stays_read_only(bring):
    values = np.ones(3)
    values.flags.writeable = False
    array = bring(values)
    with pytest.raises(treadle.ArgumentError, match="read-only"):
        array[0] = 2
    assert not any(send(array).flags.writeable for send in EXPORTS)
    bring(values, copy=True).fill(2)
    assert values.tolist() == [1, 1, 1]


def test_what_a_write_would_spoil_is_lent_read_only():
    leaf = xp.ones(3)
    leaf.requires_grad = True
    for array in (leaf, xp.broadcast_to(xp.ones(1), (3,))):
        assert not any(send(array).flags.writeable for send in EXPORTS)
        # An old capsule can't say so, and gets a copy.
        xp.from_dlpack(Legacy(array)).fill(5)
        assert array.tolist() == [1, 1, 1]
        with pytest.raises(BufferError, match="max_version"):
            array.__dlpack__(copy=False)
        with pytest.raises(TypeError):
            io.BytesIO(bytes(12)).readinto(array)


def unaligned():
    values = np.zeros(13, np.uint8)[1:].view(np.float32)
    values[:] = [1, 2, 3]
    return values[::-1]


@pytest.mark.parametrize(
    ("values", "bring"),
    [
        (unaligned(), xp.asarray),
        (unaligned(), xp.from_dlpack),
        (np.array([(0, 1), (0, 2)], "u1, i4")["f1"], xp.asarray),
        (np.arange(6, dtype=">f8").reshape(2, 3).T, xp.asarray),
        (np.array(258, ">i2"), xp.asarray),
    ],
)
def test_memory_that_kernels_cannot_read_is_copied(values, bring):
    assert (bring(values) + 0).tolist() == values.tolist()
    with pytest.raises(treadle.Error, match="copy is False"):
        bring(values, copy=False)


def test_copy_is_obeyed():
    values = np.ones(2, np.float32)
    array = xp.asarray(values)
    assert xp.asarray(array) is array is xp.astype(array, xp.float32, copy=False)
    for duplicate in (xp.array(values), xp.array(array), xp.from_dlpack(array, copy=True)):
        duplicate.fill(2)
    for duplicate in (np.array(array), np.from_dlpack(array, copy=True), array.astype(xp.float32)):
        duplicate[...] = 3
    assert values.tolist() == [1, 1]
    with pytest.raises(treadle.ArgumentError, match="copy is False"):
        xp.asarray(values, dtype=xp.float64, copy=False)


def test_bfloat16_is_shared_through_dlpack_and_widened_for_numpy():
    array = xp.asarray([1.5, -2], dtype=xp.bfloat16)
    np.testing.assert_array_equal(np.asarray(array), np.float32([1.5, -2]), strict=True)
    xp.from_dlpack(array.__dlpack__(max_version=(1, 0))).fill(3)
    assert array.tolist() == [3, 3]
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(array)


def test_other_buffers_cross_both_ways():
    numbers = python_array.array("h", [1, 2])
    xp.asarray(numbers)[0] = 5
    assert numbers.tolist() == [5, 2]
    array = xp.arange(6).reshape(2, 3)
    assert hashlib.sha1(array).digest() == hashlib.sha1(array.tobytes()).digest()
    with pytest.raises(BufferError, match="contiguous"):
        hashlib.sha1(array.T)


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_is_used_once_and_freed_if_never(version):
    values = np.ones(3)
    alive = weakref.ref(values)
    capsule, unused = (xp.asarray(values).__dlpack__(max_version=version) for _ in range(2))
    del values
    assert xp.from_dlpack(capsule).tolist() == [1, 1, 1]
    with pytest.raises(treadle.ExchangeError, match="used"):
        xp.from_dlpack(capsule)
    assert alive() is not None
    del unused
    assert alive() is None


def test_dlpack_refuses_other_devices_and_dtypes():
    array = xp.ones(1)
    assert np.from_dlpack(array, device="cpu").tolist() == [1]
    assert xp.from_dlpack(np.ones(1), device="cpu").tolist() == [1]
    with pytest.raises(BufferError, match=r"\(2, 0\)"):
        array.__dlpack__(dl_device=(2, 0))
    with pytest.raises(treadle.DTypeError, match="code 5"):
        xp.from_dlpack(np.ones(1, complex))
    for bring in IMPORTS:
        with pytest.raises(treadle.ArgumentError, match="not 11"):
            bring(np.ones((1,) * 11))


@pytest.mark.parametrize("bring", IMPORTS)
def test_an_owner_lives_as_long_as_any_view(bring):
    values = np.arange(4.0)
    alive = weakref.ref(values)
    view = bring(values)[2:]
    del values
    gc.collect()
    assert (alive() is not None, view.tolist()) == (True, [2, 3])
    del view
    assert alive() is None


def test_an_owner_that_the_tape_drops_without_the_gil_is_released():
    values = np.full(2, 3, np.float32)
    alive = weakref.ref(values)
    x = xp.ones(2)
    x.requires_grad = True
    loss = xp.sum(x * values)
    del values
    assert alive() is not None
    loss.backward()
    assert (alive(), x.grad.tolist()) == (None, [3, 3])


def test_a_compiled_function_starts_from_its_numpy_data_at_each_call():
    @treadle.compile
    def add_to_ones(x):
        totals = [xp.asarray(np.ones(2, np.float32)), xp.asarray([1.0, 1.0])]
        for total in totals:
            total += x
        return totals

    for _ in range(3):
        assert [each.tolist() for each in add_to_ones(xp.ones(2))] == [[2, 2], [2, 2]]
    with pytest.raises(treadle.RecordingError):
        treadle.compile(np.asarray)(xp.ones(2))


def test_bytes_iterables_and_texts_are_read():
    data = bytearray(np.float32([1, 2, 3]).tobytes())
    xp.frombuffer(data, count=1, offset=4).fill(7)
    assert xp.frombuffer(bytes(data)).tolist() == [1, 7, 3]
    assert xp.frombuffer(b"\xc0\x3f", xp.bfloat16).tolist() == [1.5]
    assert xp.fromiter((n * n for n in range(3)), xp.int8).tolist() == [0, 1, 4]
    assert xp.fromstring("1.5, 2", xp.bfloat16, sep=",").tolist() == [1.5, 2]
    with pytest.raises(treadle.ArgumentError, match="frombuffer"):
        xp.frombuffer(b"abc")


def test_files_are_read(tmp_path):
    binary, text = tmp_path / "numbers.bin", tmp_path / "table.csv"
    np.int16([1, 2, 3]).tofile(binary)
    text.write_text("a,b\n1,2\n3,4.5\n")
    assert xp.fromfile(binary, xp.int16, offset=2).tolist() == [2, 3]
    assert xp.loadtxt(text, delimiter=",", skiprows=1).tolist() == [[1, 2], [3, 4.5]]
    with pytest.raises(treadle.FormatError, match="loadtxt"):
        xp.loadtxt(text, delimiter=",")
    for read in (xp.fromfile, xp.loadtxt):
        with pytest.raises(treadle.NotFoundError, match="missing"):
            read(tmp_path / "missing")
