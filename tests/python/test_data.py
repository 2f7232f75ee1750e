"""The files of data sets, and minibatches."""

import gzip
import io

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.fashion_mnist import IDX_CODES, idx_bytes
from treadle import data


@pytest.fixture
def file_of(tmp_path):
    def write(content):
        path = tmp_path / "file"
        path.write_bytes(content)
        return path

    return write


def values_of(shape, dtype):
    return np.asarray(np.random.default_rng(0).uniform(0, 120, shape)).astype(dtype)


def assert_same(array, expected):
    native = expected.astype(expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(np.asarray(array), native, strict=True)


def in_two_members(content):
    return gzip.compress(content[:7]) + gzip.compress(content[7:])


@pytest.mark.parametrize("pack", [bytes, gzip.compress, in_two_members])
@pytest.mark.parametrize("dtype", IDX_CODES)
def test_idx_files_of_every_type_are_read(file_of, dtype, pack):
    for shape in [(3, 300, 2), (5,), (), (0, 4)]:
        values = values_of(shape, dtype)
        assert_same(data.read_idx(file_of(pack(idx_bytes(values)))), values)


SMALL_IDX = idx_bytes(values_of((2, 3), "int16"))
HUGE_IDX = b"\0\0\x08\x02" + (40000).to_bytes(4, "big") * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>", "not an IDX file: it starts with the bytes 3c 68 74"),
        (b"\0\0\x0a\x01", "not an IDX file"),
        (b"\0\0\x08\x0b", "11 axes, and the limit is 10"),
        (b"\0\0\x0e\x03" + b"\xff" * 12, "impossible shape"),
        (HUGE_IDX, "declares 1600000000 bytes of elements but has 12 in all"),
        (gzip.compress(HUGE_IDX), "declares 1600000000 bytes of elements but has"),
        (gzip.compress(SMALL_IDX[:-1]), "ends within its elements; it is truncated"),
        (SMALL_IDX + b"\0", "more follows the elements"),
        (gzip.compress(SMALL_IDX + bytes(1 << 20)), "more follows the elements"),
        (gzip.compress(SMALL_IDX)[:-8] + bytes(8), "damaged: incorrect data check"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_idx_file_is_refused(file_of, content, message):
    with pytest.raises(treadle.FormatError, match=message):
        data.read_idx(file_of(content))


def test_a_gzipped_file_expands_only_up_to_the_limit(file_of):
    path = file_of(gzip.compress(idx_bytes(np.zeros(1 << 22, np.uint8))))
    assert data.read_idx(path, max_bytes=1 << 22).shape == (1 << 22,)
    with pytest.raises(treadle.FormatError, match="4194304 bytes of elements, and max_bytes is 99"):
        data.read_idx(path, max_bytes=99)


def npy_bytes(values, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, values, version)
    return buffer.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("byte_order", "<>")
def test_npy_files_of_every_type_and_order_are_read(file_of, version, byte_order):
    for code in ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]:
        for shape in [(2, 3, 4), (5,), (), (3, 0)]:
            for order in "CF":
                values = np.asarray(values_of(shape, byte_order + code), order=order)
                assert_same(data.read_npy(file_of(npy_bytes(values, version))), values)


def npy_with(header):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + bytes(8)


def npy_of_shape(shape):
    return npy_with(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


def test_an_npy_header_may_be_spelled_otherwise(file_of):
    path = file_of(npy_with('{"shape":(2L,1L),"fortran_order":True,"descr":"=i4"}'))
    assert_same(data.read_npy(path), np.zeros((2, 1), np.int32))


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (npy_bytes(np.array([print])), treadle.UnsupportedError, "pickled objects"),
        (npy_bytes(np.ones(1, complex)), treadle.UnsupportedError, 'dtype is "<c16"'),
        (npy_bytes(np.ones(1, "i4,f4")), treadle.UnsupportedError, "structured"),
        (b"\x93NUMPY\4\0", treadle.UnsupportedError, "npy version is 4"),
        (b"PK\3\4 and so on", treadle.FormatError, "unzip it first"),
        (npy_of_shape((10**12,)), treadle.FormatError, "takes 4000000000000 bytes but it has 8"),
        (npy_of_shape((2**40, 2**40)), treadle.FormatError, "impossible shape"),
        (npy_of_shape((-1,)), treadle.FormatError, "impossible shape"),
        (npy_of_shape((10**30,)), treadle.FormatError, "expected a size"),
        (npy_of_shape((1,) * 11), treadle.FormatError, "more than 10 axes"),
        (npy_with("{'descr': '<f4'}"), treadle.FormatError, "fortran_order and shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_npy_file_that_cannot_be_read_is_refused(file_of, content, error, message):
    with pytest.raises(error, match=message):
        data.read_npy(file_of(content))


@pytest.mark.parametrize(
    ("read", "content"),
    [
        (data.read_idx, SMALL_IDX),
        (data.read_idx, gzip.compress(SMALL_IDX)),
        (data.read_npy, npy_bytes(np.ones(3))),
    ],
    ids=["idx", "gzip", "npy"],
)
def test_a_file_cut_anywhere_is_called_truncated(file_of, read, content):
    for length in range(len(content)):
        path = file_of(content[:length])
        with pytest.raises(treadle.FormatError, match=f"^{path}: .*truncated$"):
            read(path)


def test_token_windows_pair_each_token_with_the_next_and_its_weight(file_of):
    tokens = data.read_tokens(file_of(np.arange(100, 110, dtype="<u4").tobytes()))
    inputs, targets = data.token_windows(tokens, 3)
    assert_same(inputs, np.arange(100, 109, dtype=np.uint32).reshape(3, 3))
    assert_same(targets, np.asarray(inputs) + 1)

    windows = data.token_windows(tokens, 6, stride=2, weights=np.arange(10.0))
    batch = data.Batches(windows, 8, shuffle=False).next()
    starts = np.array([[0], [2]]) + np.arange(6)
    for actual, expected in zip(batch, [starts + 100, starts + 101, starts + 1], strict=True):
        np.testing.assert_array_equal(np.asarray(actual), expected)
    with pytest.raises(treadle.ArgumentError, match="read-only"):
        tokens[0] = 1


def test_a_token_file_holds_whole_ids(file_of):
    assert data.read_tokens(file_of(b"")).shape == (0,)
    with pytest.raises(treadle.FormatError, match="7 bytes are no whole number"):
        data.read_tokens(file_of(bytes(7)))


def epoch_of(batches):
    return [np.asarray(batch[0]).tolist() for batch in batches]


def test_each_epoch_has_every_example_once_in_an_order_of_its_own():
    rows = np.arange(50)
    batches = data.Batches((rows, np.stack([rows, -rows], 1)), 8, seed=3)
    x, y = batches.next()
    assert_same(y[:, 1], -np.asarray(x))
    first = [np.asarray(x).tolist(), *epoch_of(batches)]
    second = epoch_of(batches)
    assert (len(batches), batches.epoch) == (7, 2)
    for epoch in (first, second):
        assert [len(batch) for batch in epoch] == [8] * 6 + [2]
        assert sorted(np.concatenate(epoch)) == rows.tolist()
    assert first != second
    treadle.random.seed(99)
    assert epoch_of(data.Batches([rows], 8, seed=3)) == first
    assert epoch_of(data.Batches([rows], 8, seed=4)) not in (first, second)


@pytest.mark.parametrize(("count", "tail"), [(4, []), (5, []), (6, [[4, 5]])])
def test_drop_last_leaves_out_only_a_short_batch(count, tail):
    batches = data.Batches([xp.arange(count)], 2, shuffle=False, drop_last=True)
    assert epoch_of(batches) == epoch_of(batches) == [[0, 1], [2, 3], *tail]
    assert len(batches) == 2 + len(tail)


def test_a_restored_position_outside_the_data_is_refused():
    batches = data.Batches([xp.arange(5)], 2)
    batches.state_dict()["offset"][...] = 5
    with pytest.raises(treadle.ArgumentError, match="offset 5 is not among these 5 examples"):
        batches.next()


def test_a_batch_cannot_be_baked_into_a_plan():
    with pytest.raises(treadle.RecordingError, match="draw it before"):
        treadle.compile(data.Batches([xp.arange(5)], 2).next)()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: data.Batches([], 1), "at least one array"),
        (lambda: data.Batches(xp.ones(3), 1), "a tuple or a list of arrays"),
        (lambda: data.Batches([xp.ones(())], 1), "has no axes"),
        (lambda: data.Batches([xp.ones(3), xp.ones(4)], 1), r"\[3\] and float32 \[4\] differ"),
        (lambda: data.Batches([xp.ones(3)], 1, seed=-1), "seed is out of range"),
        (lambda: data.Batches([xp.ones(3)], 0), "batch_size must be at least 1, not 0"),
        (lambda: data.Batches([xp.ones(3)], 4, drop_last=True), "3 examples fill no batch of 4"),
        (lambda: data.token_windows(xp.arange(4), 4), "more than 4 integers"),
        (lambda: data.token_windows(xp.arange(4), 2, stride=0), "stride must be at least 1"),
        (lambda: data.token_windows(xp.arange(4), 2, weights=xp.ones(3)), "each of 4 tokens"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        make()
