"""Named arrays and checkpoints."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.checkpoints import edit_checkpoint, read_header
from support.processes import python, run
from support.resources import ROOT
from support.training_run import Run

SAMPLES = ROOT / "tests/fixtures/training/version-1"
CODES = {"bool": "BOOL", "bfloat16": "BF16"} | {
    f"{kind}{bits}": f"{kind[0].upper()}{bits}"
    for kind in ("int", "uint", "float")
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("float", 8)
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def stored_bytes(values, dtype):
    if dtype == "bfloat16":
        return (values.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
    return values.astype(dtype).tobytes()


@pytest.mark.parametrize("dtype", CODES)
def test_any_dtype_and_strides_are_saved_in_row_major_order_and_come_back(path, dtype):
    views = {
        "whole": lambda x: x,
        "turned": lambda x: x.T[::-2],
        "one é\n": lambda x: x[1, 2, ...],
        "none": lambda x: x[:0],
    }
    values = np.arange(12).reshape(3, 4)
    array = xp.astype(xp.asarray(values), getattr(xp, dtype))
    treadle.save(path, {name: view(array) for name, view in views.items()}, {"ключ": '"\0'})

    header, start = read_header(path.parent)
    loaded = treadle.load(path)
    assert loaded.keys() == views.keys()
    for name, view in views.items():
        begin, end = header[name]["data_offsets"]
        assert (header[name]["dtype"], header[name]["shape"]) == (
            CODES[dtype],
            [*view(values).shape],
        )
        assert path.read_bytes()[start:][begin:end] == stored_bytes(view(values), dtype)
        assert loaded[name].dtype == array.dtype
        np.testing.assert_array_equal(np.asarray(loaded[name]), np.asarray(view(array)))
    assert header["__metadata__"]["treadle.version"] == "1"
    assert treadle.load_metadata(path) == {"ключ": '"\0'}


def test_another_writers_arrays_load_aligned_and_writable_with_clean_bools(path):
    header = {
        "flags": {"dtype": "BOOL", "shape": [3], "data_offsets": [0, 3]},
        "x": {"dtype": "F64", "shape": [2], "data_offsets": [3, 19]},
    }
    text = json.dumps(header).encode()
    content = len(text).to_bytes(8, "little") + text + b"\0\1\7" + np.array([1.5, 2]).tobytes()
    path.write_bytes(content)
    loaded = treadle.load(path)
    loaded["x"] += 1
    assert np.asarray(loaded["x"]).tolist() == [2.5, 3]
    assert np.asarray(loaded["x"]).ctypes.data % 64 == 0
    assert np.asarray(loaded["flags"]).tobytes() == b"\0\1\1"
    assert path.read_bytes() == content


def test_shards_load_by_their_index_or_their_folder(tmp_path):
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}))
    treadle.save(tmp_path / "1.safetensors", {"a": np.array([1])})
    treadle.save(tmp_path / "2.safetensors", {"b": np.array([2])})
    for place in (index, tmp_path):
        assert {name: int(x[0]) for name, x in treadle.load(place).items()} == {"a": 1, "b": 2}
    (tmp_path / "2.safetensors").unlink()
    with pytest.raises(treadle.NotFoundError, match=r'the shard "2\.safetensors" is missing'):
        treadle.load(index)


@pytest.mark.parametrize(
    ("arrays", "metadata", "message"),
    [
        ({"__metadata__": np.ones(1)}, None, "can't be named __metadata__"),
        ({"x": [1]}, None, r"arrays\['x'\] must be an array, not list"),
        ({1: np.ones(1)}, None, "a key of arrays must be a string"),
        ({}, {"epoch": 3}, r"metadata\['epoch'\] must be a string, not int"),
        ({}, {"treadle.version": "9"}, "reserved"),
        ({}, {"long": "x" * (8 << 20)}, "the limit is 8388608"),
    ],
)
def test_a_refused_save_leaves_the_old_file_and_no_other(path, arrays, metadata, message):
    path.write_bytes(b"old")
    with pytest.raises(treadle.ArgumentError, match=message):
        treadle.save(path, arrays, metadata)
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, b"old")]


def test_a_write_that_fails_midway_leaves_the_old_checkpoint(path):
    script = """
        import numpy, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))
        treadle.save_checkpoint(sys.argv[1], {"model": {"x": numpy.zeros(10000)}})
    """
    path.write_bytes(b"old")
    assert "cannot write: File too large" in run(*python(script, path)).errors
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, b"old")]


def test_an_array_that_changes_while_it_is_written_fails_the_checkpoint(path):
    os.mkfifo(path)  # the save can't end before all is read
    values = np.zeros(1 << 20, np.float32)
    with ThreadPoolExecutor() as pool:
        saving = pool.submit(treadle.save_checkpoint, path, {"model": {"x": values}})
        with path.open("rb") as pipe:
            values += 1
            pipe.read()
    with pytest.raises(treadle.ArgumentError, match='part "model" was written to meanwhile'):
        saving.result()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_new_process_resumes_bit_for_bit(path, compiled, dtype):
    first = Run(1, compiled, dtype)
    first.train(5)  # within an epoch, and within an accumulation
    treadle.save_checkpoint(path, first.parts, {"step": "5"})
    losses = first.train(14)

    script = f"""
        from support.training_run import Run
        resumed = Run(2, {compiled}, "{dtype}")
        print(treadle.load_checkpoint(sys.argv[1], resumed.parts))
        print(resumed.train(14))
        print(resumed.state())
    """
    search_path = os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    lines = run(*python(script, path), env=os.environ | {"PYTHONPATH": search_path}).lines
    assert lines == ["{'step': '5'}", str(losses), str(first.state())]


def test_a_step_that_was_compiled_before_goes_on_from_the_checkpoint(path):
    training = Run(1, compiled=True)
    training.train(3)
    treadle.save_checkpoint(path, training.parts)
    later = training.train(9), training.state()
    treadle.load_checkpoint(path, training.parts)
    assert (training.train(9), training.state()) == later


def test_one_part_can_be_loaded_alone(path):
    saved, other = Run(1), Run(2)
    saved.train(4)
    treadle.save_checkpoint(path, saved.parts)
    before = other.state()
    treadle.load_checkpoint(path, {"model": other.model})
    model = {name: value for name, value in saved.state().items() if name.startswith("model/")}
    assert other.state() == before | model != before


def flip_a_bit(header, data):
    data[header["zoo/x"]["data_offsets"][0]] ^= 1


def set_version(version):
    return lambda header, _: header["__metadata__"].update({"treadle.version": version})


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (flip_a_bit, treadle.FormatError, 'part "zoo" fails its checksum'),
        (lambda _, data: data.pop(), treadle.FormatError, "needs bytes up to"),
        (set_version("2"), treadle.UnsupportedError, "version is 2, and this .* up to 1; upgrade"),
        (set_version("0"), treadle.FormatError, "format version"),
        (set_version("one"), treadle.FormatError, "format version"),
        (lambda header, _: header.pop("__metadata__"), treadle.FormatError, "not a checkpoint"),
        ({"zoo": {"x": xp.ones(3)}}, treadle.ArgumentError, r"float32 \[2\], but is now .* \[3\]"),
        ({"zoo": {"x": np.ones(2)}}, treadle.ArgumentError, "but is now float64"),
        ({"zoo": {"x": xp.broadcast_to(xp.ones(1), (2,))}}, treadle.ArgumentError, "broadcast"),
        ({"zoo": {"x": np.ones(2, ">f4")}}, treadle.ArgumentError, "another byte order"),
        ({"zoo": {"x": np.ones(9, "u1")[1:].view("f4")}}, treadle.ArgumentError, "unaligned"),
        ({"zoo": {"y": xp.ones(2)}}, treadle.ArgumentError, '"zoo/y" was not saved'),
        ({"zoo": {}}, treadle.ArgumentError, '"zoo/x" has no place to go'),
        ({"zzz": {}}, treadle.ArgumentError, 'no part "zzz"'),
        ({"a/b": {}}, treadle.ArgumentError, "has a"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(path, edit, error, message):
    training = Run(1)
    parts = training.parts | {"zoo": {"x": xp.ones(2)}}
    treadle.save_checkpoint(path, parts)
    training.train(4)
    before = training.state(), np.asarray(treadle.random.get_state()).tolist()
    if callable(edit):
        edit_checkpoint(path.parent, edit)
    with pytest.raises(error, match=message):
        treadle.load_checkpoint(path, parts if callable(edit) else parts | edit)
    assert (training.state(), np.asarray(treadle.random.get_state()).tolist()) == before


@pytest.mark.parametrize("read", [treadle.load, treadle.load_metadata])
def test_arrays_of_a_newer_version_are_refused(path, read):
    treadle.save(path, {"x": xp.ones(1)})
    edit_checkpoint(path.parent, set_version("2"))
    with pytest.raises(treadle.UnsupportedError, match="the format version is 2"):
        read(path)


def test_the_samples_of_version_1_still_open():
    """A change that fails this needs a new version beside the old one, never new samples."""
    arrays = treadle.load(SAMPLES / "arrays.safetensors")
    values = {name: np.asarray(array).tolist() for name, array in arrays.items()}
    assert values == {"grid": [[0, 1, 2], [3, 4, 5]], "half": 0.5}
    assert treadle.load_metadata(SAMPLES / "arrays.safetensors") == {"note": "a sample"}

    resumed = Run(seed=2)
    metadata = treadle.load_checkpoint(SAMPLES / "checkpoint.safetensors", resumed.parts)
    assert metadata == {"step": "5"}
    losses = json.loads((SAMPLES / "next_losses.json").read_text())
    assert resumed.train(8) == pytest.approx(losses, rel=1e-3)
