"""pytorch_model.bin, in both layouts, whole and damaged."""

import collections
import contextlib
import json
import os
import pickle
import random
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import treadle
from support.pytorch_files import Call, archive, members_of, named, saved, tensor

NUMBERS = np.arange(24, dtype=np.float32)
both_layouts = pytest.mark.parametrize("layout", ["zip", "legacy"])


@pytest.fixture
def load(tmp_path):
    def read(content):
        (tmp_path / "pytorch_model.bin").write_bytes(content)
        return {name: np.asarray(array).tolist() for name, array in treadle.load(tmp_path).items()}

    return read


@both_layouts
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_views_of_a_shared_storage_have_their_offsets_and_strides(load, layout, protocol):
    halves = NUMBERS.astype(np.float16)
    state = collections.OrderedDict(
        whole=tensor(NUMBERS, (2, 3, 4)),
        part=tensor(NUMBERS, (2, 2), offset=20),
        transposed=tensor(NUMBERS, (6, 4), (1, 6)),
        columns=tensor(halves, (4, 2), (6, 1), 3),
        repeated=tensor(np.array([7, 2**40]), (3, 2), (0, 1)),
        scalar=tensor(NUMBERS, (), (), 5),
        empty=tensor(NUMBERS, (0, 3), (3, 1), 24),
        parameter=Call(named("torch._utils", "_rebuild_parameter"), (tensor(halves), True, {})),
        others=[1.5, None, -(2**70), "text", {"a": (1, 2, 3, 4)}],
    )
    vars(state)["_metadata"] = {"": {"version": 1}}
    assert load(saved(state, layout, protocol)) == {
        "whole": NUMBERS.reshape(2, 3, 4).tolist(),
        "part": [[20, 21], [22, 23]],
        "transposed": NUMBERS.reshape(4, 6).T.tolist(),
        "columns": NUMBERS.reshape(4, 6)[:, 3:5].tolist(),
        "repeated": [[7, 2**40]] * 3,
        "scalar": 5,
        "empty": [],
        "parameter": NUMBERS.tolist(),
    }


def test_zip64_big_endian_and_python_2_files_are_read(load):
    state, expected = {"a": tensor(NUMBERS), "b": tensor(NUMBERS + 1)}, NUMBERS.tolist()
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 0):
        wide = saved(state)
    assert b"PK\x06\x06" in wide
    assert load(wide) == load(saved(state))
    swapped = members_of({"a": tensor(NUMBERS.astype(">f4"))}) | {"byteorder": "big"}
    assert load(archive(swapped)) == {"a": expected}
    from_pairs = Call(collections.OrderedDict, ([["a", tensor(NUMBERS)]],))
    old = saved(from_pairs, "legacy").replace(b"X\x01\x00\x00\x00a", b"U\x01a")
    assert load(old) == {"a": expected}


def as_pickles(folder, layout, shards):
    state = [(name, tensor(np.array(array))) for name, array in treadle.load(folder).items()]
    for path in folder.glob("model*.safetensors*"):
        path.unlink()
    files = ["pytorch_model.bin"] if shards == 1 else [f"{index}.bin" for index in range(shards)]
    for index, file in enumerate(files):
        (folder / file).write_bytes(saved(dict(state[index::shards]), layout))
    if shards > 1:
        names = {name: files[index % shards] for index, (name, _) in enumerate(state)}
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": names}))


@both_layouts
@pytest.mark.parametrize("shards", [1, 3])
def test_a_model_and_its_modules_give_the_same_results(tiny_model, tmp_path, layout, shards):
    folder, texts = Path(tiny_model("sentence-dense")), ["a small test", "another"]
    expected = treadle.Encoder(folder).embed(texts)
    as_pickles(folder, layout, shards)
    as_pickles(folder / "2_Dense", layout, 1)
    assert np.array_equal(treadle.Encoder(folder).embed(texts), expected)
    treadle.convert(folder, tmp_path / "converted")
    assert np.array_equal(treadle.Encoder(tmp_path / "converted").embed(texts), expected)


@both_layouts
@pytest.mark.parametrize("protocol", [2, 4])
def test_code_is_named_and_never_run(load, tmp_path, layout, protocol):
    state = {"a": tensor(NUMBERS), "b": Call(os.mkdir, (str(tmp_path / "made"),))}
    with pytest.raises(treadle.FormatError, match=r'Python object "posix\.mkdir"'):
        load(saved(state, layout, protocol))
    assert not (tmp_path / "made").exists()


@both_layouts
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (tensor(NUMBERS, (5, 5)), "leaves its 96 bytes"),
        (tensor(NUMBERS, offset=1), "leaves its 96 bytes"),
        (tensor(NUMBERS, (3,), (2**62,), 2**62), "leaves its 96 bytes"),
        (tensor(NUMBERS, (3,), (-1,), 5), "no valid strides"),
        (tensor(NUMBERS, (3,), (1, 1)), "no valid strides"),
        (tensor(NUMBERS, offset=-1), "no valid offset"),
        (tensor(NUMBERS, (2**64,), (0,)), "no valid shape"),
        (tensor(NUMBERS, (2**40, 2**40), (0, 0)), "impossible shape"),
        (tensor(NUMBERS, (2**40,), (0,)), "over 16 times the file's size"),
        (tensor(NUMBERS, (1,) * 11), "at most 10 axes"),
        (tensor("storage", (1,)), "no valid storage"),
        (tensor(NUMBERS, None, None, 0, {"neg": True}), "negated"),
        (tensor(NUMBERS.astype(np.complex64)), "ComplexFloatStorage"),
        (Call(named("torch", "FloatStorage"), (2**40,)), "no valid tensor"),
        ({"nested": tensor(NUMBERS)}, "isn't a dict of tensors"),
    ],
)
def test_a_tensor_that_cannot_be_is_refused(load, layout, value, message):
    with pytest.raises((treadle.FormatError, treadle.UnsupportedError), match=message):
        load(saved({"a": value}, layout))


HOSTILE_PICKLES = {
    "64 levels of nesting": b"(" * 65,
    "1048576 values": b"N" + b"\x85" * 2**20 + b".",
    "entries in its memo": b"Nr\xff\xff\xff\xff.",
    "8388608 bytes": b"B" + (2**23).to_bytes(4, "little") + bytes(2**23) + b".",
    "needs 4294967295 more bytes": b"X\xff\xff\xff\xff.",
    "a value that it hasn't made": b"h\x07.",
    "a container that isn't open": b"]e.",
    "isn't such a container": b"NNa.",
    "a key with no value": b"}(Nu.",
    "a broken call": b"NNR.",
    "a name with no end": b"ctorch",
    "the instruction 0x81": b"NN\x81.",
    "isn't a dict of tensors": b"]q\x00h\x00a.",  # a list that holds itself
}


@pytest.mark.parametrize("message", HOSTILE_PICKLES)
def test_a_hostile_pickle_meets_a_limit(load, message):
    with pytest.raises(treadle.FormatError, match=message):
        load(archive({"data.pkl": b"\x80\x02" + HOSTILE_PICKLES[message]}))


def test_a_damaged_archive_is_explained(load):
    members = members_of({"weight": tensor(NUMBERS)})
    for content, message in [
        (archive(members).replace(b"weight", b"height"), "fails its checksum"),
        (archive(members | {"data/0": bytes(95)}), "96 bytes, but the file's has 95"),
        (archive({"data.pkl": members["data.pkl"]}), 'has no "data/0"'),
        (archive({"other": ""}), "not from torch.save"),
        (archive(members, zipfile.ZIP_DEFLATED), "compressed"),
        (saved({"x" * 513: tensor(NUMBERS)}), "at most 512 bytes"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (pickle.dumps({"a" * 30: 1}), "not a PyTorch checkpoint"),
    ]:
        with pytest.raises((treadle.FormatError, treadle.UnsupportedError), match=message):
            load(content)


@both_layouts
def test_a_file_cut_anywhere_is_refused_and_no_changed_byte_crashes(load, layout):
    content = saved({"a": tensor(NUMBERS, (2, 3), (1, 2), 4), "b": tensor(NUMBERS + 1)}, layout)
    for length in range(len(content)):
        with pytest.raises(treadle.FormatError, match=r"pytorch_model\.bin: "):
            load(content[:length])
    generator = random.Random(0)
    for place in range(len(content)):
        with contextlib.suppress(treadle.FormatError, treadle.UnsupportedError):
            load(content[:place] + generator.randbytes(1) + content[place + 1 :])
    assert load(content)["a"] == [[4, 6, 8], [5, 7, 9]]
