"""Converted folders: their results, how they are written, and what is refused."""

import json
import os
import resource
import shutil
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import treadle
from support.checkpoints import edit_checkpoint, read_header, rename
from support.processes import TIMEOUT, run, started
from support.recordings import siren
from support.subject import load
from support.tiny import RECIPES

COMPUTE_TYPES = treadle.info().compute_types
MATRIX = "h.0.mlp.c_fc.weight"
TEXT = "The cat sat on the mat"


def answers(task, model):
    """Numbers that depend on every weight, and results that depend on the other files."""
    if task == "Encoder":
        return model.embed([TEXT, "Rain"]).tobytes()
    if task == "Generator":
        return model.logits([5, 6, 7]).tobytes(), model.generate(TEXT, stop="e")
    if task == "Translator":
        return model.logits([5, 6, 7], [8, 9]).tobytes(), model.translate(TEXT, prompt="")
    transcript = model.transcribe(siren(1), skip_silence=False, temperature=0, max_new_tokens=6)
    return model.logits(siren(1), [5, 6]).tobytes(), transcript


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def original(tiny_model):
    return tiny_model("gpt2")


@pytest.fixture
def converted(original, tmp_path):
    treadle.convert(original, tmp_path / "converted")
    return tmp_path / "converted"


@pytest.mark.filterwarnings("ignore::treadle.Warning")
@pytest.mark.parametrize("compute_type", COMPUTE_TYPES)
@pytest.mark.parametrize("name", RECIPES)
def test_results_are_the_originals_to_the_bit(tiny_model, tmp_path, name, compute_type):
    task, source = RECIPES[name].task, tiny_model(name)
    expected = answers(task, load(task, source, compute_type))
    treadle.convert(source, tmp_path, compute_type=compute_type)
    shutil.rmtree(source)
    assert answers(task, load(task, tmp_path, "auto")) == expected


def test_a_head_that_differs_stays_apart_though_the_config_ties_it(tiny_model, tmp_path):
    path = Path(tiny_model("llama-untied")) / "config.json"
    expected = treadle.Generator(path.parent).logits([5, 6])
    path.write_text(json.dumps(json.loads(path.read_text()) | {"tie_word_embeddings": True}))
    treadle.convert(path.parent, tmp_path)
    assert np.array_equal(treadle.Generator(tmp_path).logits([5, 6]), expected)


def test_a_tied_table_may_be_stored_under_the_heads_name(original, tiny_model, tmp_path):
    treadle.convert(rename(tiny_model("gpt2"), "wte.weight", "lm_head.weight"), tmp_path)
    expected = treadle.Generator(original).logits([5, 6])
    assert np.array_equal(treadle.Generator(tmp_path).logits([5, 6]), expected)


def test_the_program_converts_a_real_model_from_the_hubs_cache(program, real_model, tmp_path):
    real_model("t5-small")
    name, folder = "google-t5/t5-small", tmp_path / "new" / "t5"
    outcome = run(program, "convert", name, "--output", f"{folder}/")
    assert (outcome.status, outcome.output) == (0, "")
    assert not any(path.is_symlink() for path in folder.iterdir())
    assert treadle.inspect(folder).weight_bytes < 0.27 * treadle.inspect(name).weight_bytes
    outcome = run(program, "translate", "-m", folder, "--to", "de", stdin="The house is wonderful.")
    assert outcome.lines == ["Das Haus ist wunderbar."]


def test_only_the_models_own_files_are_copied(tiny_model, tmp_path):
    source = Path(tiny_model("sentence-dense"))
    expected = files_in(source)
    (source / "notes.txt").write_text("private")
    treadle.convert(source, tmp_path)
    copied = files_in(tmp_path)
    assert copied.pop("model.safetensors") != expected.pop("model.safetensors")
    assert copied == expected


@pytest.mark.parametrize("compute_type", COMPUTE_TYPES)
def test_the_bytes_do_not_depend_on_threads_or_old_memory(
    program, original, tmp_path, compute_type
):
    treadle.Generator(original).logits(range(100))  # leaves numbers in memory that will be reused
    treadle.convert(original, tmp_path / "a", compute_type=compute_type, threads=3)
    options = ["--compute-type", compute_type, "--threads", 1]
    assert run(program, "convert", original, "-o", tmp_path / "b", *options).status == 0
    assert files_in(tmp_path / "a") == files_in(tmp_path / "b")


def test_inspect_tells_what_a_folder_was_converted_to(program, original, converted):
    before, after = treadle.inspect(original), treadle.inspect(converted)
    assert (before.converted_to, after.converted_to) == (None, "int8")
    assert (after.parameters, sorted(after.stored_dtypes)) == (
        before.parameters,
        ["float32", "int8"],
    )
    assert (
        treadle.ModelInfo(**json.loads(run(program, "inspect", converted, "--json").output))
        == after
    )
    assert "converted to     int8" in run(program, "inspect", converted).lines
    assert "converted to" not in run(program, "inspect", original).output


def test_only_the_stored_type_may_be_asked_for(program, converted):
    treadle.Generator(converted, compute_type="int8")
    outcome = run(program, "generate", "a", "-m", converted, "--compute-type", "float32")
    assert outcome.status == 2
    assert "converted to int8, and can't run in float32" in outcome.errors


def test_a_converted_folder_is_not_converted_again(converted, tmp_path):
    with pytest.raises(treadle.ArgumentError, match="already converted, to int8"):
        treadle.convert(converted, tmp_path / "again")
    assert list(tmp_path.iterdir()) == [converted]


class TestDamage:
    @pytest.mark.parametrize(
        ("changes", "error", "message"),
        [
            ({"format_version": "2"}, treadle.UnsupportedError, "version is 2.*upgrade"),
            ({"format_version": "0"}, treadle.FormatError, "format version"),
            ({"format_version": "one"}, treadle.FormatError, "format version"),
            ({"compute_type": "int3"}, treadle.UnsupportedError, "int3"),
            ({"format": "pt"}, treadle.FormatError, "has shape"),
            ({MATRIX: "{"}, treadle.FormatError, MATRIX),
            ({MATRIX: 3}, treadle.FormatError, MATRIX),
        ],
    )
    def test_metadata_that_is_newer_or_wrong_is_named(self, converted, changes, error, message):
        edit_checkpoint(converted, lambda header, _: header["__metadata__"].update(changes))
        with pytest.raises(error, match=message):
            treadle.Generator(converted)

    @pytest.mark.parametrize(
        "changes",
        [
            {"type": "float32"},
            {"outputs": 157},  # as many panels, but not the config's shape
            {"outputs": 1000},
            {"outputs": 2**62, "inputs": 2**62},
            {"inputs": 0},
            {"inputs": -39},
            {"gated": True},
        ],
    )
    def test_a_matrix_that_is_described_wrongly_is_named(self, converted, changes):
        def edit(header, _):
            metadata = header["__metadata__"]
            metadata[MATRIX] = json.dumps(json.loads(metadata[MATRIX]) | changes)

        with pytest.raises(treadle.FormatError, match=MATRIX):
            treadle.Generator(edit_checkpoint(converted, edit))

    def test_a_matrix_that_lacks_a_byte_is_named(self, converted):
        def edit(header, _):
            header[MATRIX]["shape"][0] -= 1
            header[MATRIX]["data_offsets"][1] -= 1

        with pytest.raises(treadle.FormatError, match=f"{MATRIX}.*wrong size"):
            treadle.Generator(edit_checkpoint(converted, edit))

    def test_a_truncated_file_is_named(self, converted):
        path = converted / "model.safetensors"
        for size in np.linspace(path.stat().st_size - 1, 0, 30, dtype=int):
            os.truncate(path, size)
            with pytest.raises(treadle.FormatError, match=r"model\.safetensors.*incomplete"):
                treadle.Generator(converted)

    def test_another_models_config_is_named(self, converted):
        path = converted / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"vocab_size": 300}))
        with pytest.raises(treadle.FormatError, match=r"\[295, 39\].* calls for \[300, 39\]"):
            treadle.Generator(converted)

    def test_a_file_that_another_program_rewrote_unaligned_still_opens(self, original, converted):
        def edit(header, _):
            header["__metadata__"]["note"] = "x"
            header["__metadata__"]["note"] += "x" * (1 - len(json.dumps(header)) % 2)

        expected = treadle.Generator(original).logits([5, 6])
        logits = treadle.Generator(edit_checkpoint(converted, edit)).logits([5, 6])
        assert np.array_equal(logits, expected)


class TestOutput:
    def test_tensors_follow_each_other_aligned(self, converted):
        header, start = read_header(converted)
        del header["__metadata__"]
        end = 0
        for first, last in sorted(entry["data_offsets"] for entry in header.values()):
            assert first == end
            assert (start + first) % np.gcd(last - first, 64) == 0
            end = last
        assert start + end == (converted / "model.safetensors").stat().st_size

    def test_the_working_directory_is_filled_and_not_replaced(self, program, original, tmp_path):
        before = tmp_path.stat().st_ino
        assert run(program, "convert", original, "-o", ".", cwd=tmp_path).status == 0
        assert tmp_path.stat().st_ino == before
        assert names_in(tmp_path) == names_in(original)

    @pytest.mark.parametrize("name", [".", "file", "link"])
    def test_what_exists_is_refused_before_the_model_is_looked_for(self, tmp_path, name):
        (tmp_path / "file").write_text("kept")
        (tmp_path / "link").symlink_to("nowhere")
        with pytest.raises(treadle.FileError, match="not an empty folder"):
            treadle.convert("/no/such/model", tmp_path / name)
        assert files_in(tmp_path) == {"file": b"kept"}

    @pytest.mark.parametrize("name", [".", "new"])
    def test_a_file_that_appears_meanwhile_is_kept(self, original, tmp_path, name):
        def intrude(*_):
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "config.json").write_text("kept")

        with pytest.raises(treadle.FileError, match="empty"):
            treadle.convert(original, tmp_path / name, progress=intrude)
        assert list(files_in(tmp_path).values()) == [b"kept"]

    @pytest.mark.parametrize("name", [".", "new/model"])
    def test_a_failed_write_leaves_nothing(self, program, original, tmp_path, name):
        def limit_file_sizes():
            resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000))

        command = [program, "convert", original, "-o", tmp_path / name]
        outcome = run(*command, preexec_fn=limit_file_sizes)
        assert outcome.status == 1
        assert f"{tmp_path / name}/model.safetensors: cannot write" in outcome.errors
        assert names_in(tmp_path) == []

    def test_a_model_that_could_not_be_loaded_leaves_nothing(self, tiny_model, tmp_path):
        with pytest.raises(treadle.FormatError, match="no tensor"):
            treadle.convert(rename(tiny_model("gpt2"), "ln_f.bias", "other"), tmp_path / "new")
        source = Path(tiny_model("gpt2"))
        (source / "tokenizer.json").unlink()
        with pytest.raises(treadle.NotFoundError, match="no tokenizer"):
            treadle.convert(source, tmp_path / "new")
        assert names_in(tmp_path) == []

    def test_progress_counts_parameters(self, original, tmp_path):
        calls = []
        treadle.convert(original, tmp_path, progress=lambda *counts: calls.append(counts))
        assert len(calls) > 10
        assert calls == sorted(calls)
        assert calls[-1] == (treadle.inspect(original).parameters,) * 2

    def test_cancelling_leaves_nothing(self, original, tmp_path):
        cancel = threading.Event()
        with pytest.raises(treadle.CancelledError):
            treadle.convert(original, tmp_path, cancel=cancel, progress=lambda *_: cancel.set())
        assert names_in(tmp_path) == []

    @pytest.mark.parametrize(
        ("sent", "status"), [([signal.SIGINT], 130), ([signal.SIGTERM] * 2, -signal.SIGTERM)]
    )
    def test_an_interruption_leaves_nothing(self, program, real_model, tmp_path, sent, status):
        command = [program, "convert", real_model("distilgpt2"), "-o", tmp_path / "new"]
        with started(*command, "--threads", 1) as process:
            while not names_in(tmp_path) and process.poll() is None:
                time.sleep(0.001)
            for number in sent:
                process.send_signal(number)
                time.sleep(0.001)  # or the two would merge
            assert process.wait(TIMEOUT) == status
        assert names_in(tmp_path) == []
