"""The C API gives what the Python package gives, and no exception or crash gets through it."""

import ctypes
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import treadle
from support import c_api
from support.c_api import FailureError
from support.processes import run
from support.recordings import siren
from support.resources import ROOT
from support.served_models import siren_file, write_chat_model

pytestmark = pytest.mark.filterwarnings("ignore::treadle.Warning")

TEXTS = ["The house is wonderful.", "Grüße aus Köln", "one"]
QUICK = {"temperature": 0, "beam_size": 1, "skip_silence": False, "max_new_tokens": 12}


@pytest.fixture(scope="module")
def library(program):
    return c_api.Library(program)


@pytest.fixture(scope="module")
def folders(tiny_model, tmp_path_factory):
    names = {"TRANSLATE": "marian", "TRANSCRIBE": "whisper", "EMBED": "bert"}
    chat = write_chat_model(tmp_path_factory.mktemp("chat"))
    return {"GENERATE": chat} | {task: tiny_model(name) for task, name in names.items()}


@pytest.fixture(scope="module")
def models(library, folders):
    loaded = {task: library.load(task, folder) for task, folder in folders.items()}
    yield loaded
    for model in loaded.values():
        library.c.treadle_model_free(model)


class Listener:
    def __init__(self, cancel_after=None):
        self.pieces, self.progress, self.polls = {}, [], 0

        def poll(context):
            assert context == 42
            self.polls += 1
            return cancel_after is not None and self.polls > cancel_after

        def hear(_, index, piece, size):
            self.pieces.setdefault(index, []).append(ctypes.string_at(piece, size).decode())

        progress = c_api.Progress(lambda _, done, total: self.progress.append((done, total)))
        self.monitor = c_api.Monitor(42, c_api.Cancelled(poll), progress, c_api.Text(hear))

    def texts(self, count):
        return ["".join(self.pieces.get(index, [])) for index in range(count)]


def assert_same(results, expected):
    for result, other in zip(results, expected, strict=True):
        fields = {name: getattr(other, name) for name in result["json"]}
        assert result["text"] == other.text
        assert result["json"] == fields | {"score": pytest.approx(other.score)}


def samples_of(array):
    return array.ctypes.data_as(ctypes.c_void_p), len(array)


def test_the_version_is_the_packages(library):
    assert library.c.treadle_version().decode() == treadle.__version__


def test_translations(library, folders, models):
    options, heard = {"beam_size": 3, "max_new_tokens": 9, "repetition_penalty": 1.5}, Listener()
    results = library.call(
        "translate", models["TRANSLATE"], TEXTS, 3, monitor=heard.monitor, **options
    )
    assert_same(results, treadle.Translator(folders["TRANSLATE"]).translate(TEXTS, **options))
    assert heard.texts(3) == [result["text"] for result in results]
    assert heard.progress[-1] == (3, 3)


def test_generated_text_is_the_same_when_streamed(library, folders, models):
    options, heard = {"temperature": 0.8, "top_k": 20, "seed": 7, "max_new_tokens": 20}, Listener()
    expected = treadle.Generator(folders["GENERATE"]).generate(TEXTS, **options)
    for monitor in (None, heard.monitor):
        results = library.call("generate", models["GENERATE"], TEXTS, 3, monitor=monitor, **options)
        assert_same(results, expected)
    assert heard.texts(3) == [result.text for result in expected]
    assert len(heard.pieces[0]) > 1
    assert heard.progress[-1] == (3, 3)


def test_a_chat_takes_variables(library, folders, models):
    roles, options = ["system", "user"], {"max_new_tokens": 9, "variables": {"mood": "glad"}}
    results = library.call("chat", models["GENERATE"], roles, TEXTS[:2], 2, **options)
    messages = [{"role": role, "content": text} for role, text in zip(roles, TEXTS, strict=False)]
    assert_same(results, [treadle.Generator(folders["GENERATE"]).chat(messages, **options)])


def test_embeddings_take_the_compute_type(library, folders):
    model = library.load("EMBED", folders["EMBED"], compute_type="bfloat16", threads=1)
    results = library.call("embed", model, TEXTS, 3)
    library.c.treadle_model_free(model)
    expected = treadle.Encoder(folders["EMBED"], compute_type="bfloat16").embed(TEXTS)
    assert results == [{"embedding": row} for row in expected.tolist()]


def test_samples_and_files_are_transcribed(library, folders, models, tmp_path):
    path, samples, heard = tmp_path / "a sïren.wav", siren(2).astype(np.float32), Listener()
    path.write_bytes(siren_file(2))
    transcriber, model = treadle.Transcriber(folders["TRANSCRIBE"]), models["TRANSCRIBE"]
    (result,) = library.call(
        "transcribe_samples", model, *samples_of(samples), monitor=heard.monitor, **QUICK
    )
    expected = transcriber.transcribe(samples, **QUICK)
    assert result == {"text": expected.text, "json": json.loads(expected.format("json"))}
    assert heard.pieces[0] == [segment.text for segment in expected.segments]
    assert heard.progress[-1] == (2, 2)
    (result,) = library.call("transcribe_file", model, bytes(path), format="vtt", **QUICK)
    assert result["text"] == transcriber.transcribe(path, **QUICK).format("vtt")


def test_no_inputs_give_no_results(library, models):
    for name in ("translate", "generate", "embed"):
        assert library.call(name, models[name.upper()], None, 0) == []


def test_threads_share_a_model_and_keep_their_own_errors(library, models):
    def generate(text):
        with pytest.raises(FailureError, match=f'"{text}" is unknown'):
            library.call("generate", models["GENERATE"], [text], 1, **{text: 1})
        return library.call("generate", models["GENERATE"], [text], 1, max_new_tokens=20)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(generate, TEXTS * 4)) == list(map(generate, TEXTS * 4))


def test_every_task_can_be_cancelled(library, models):
    samples = siren(2).astype(np.float32)
    for task, name, *arguments in [
        ("TRANSLATE", "translate", TEXTS, 3),
        ("GENERATE", "generate", TEXTS, 3),
        ("GENERATE", "chat", ["user"], TEXTS, 1),
        ("EMBED", "embed", TEXTS, 3),
        ("TRANSCRIBE", "transcribe_samples", *samples_of(samples)),
    ]:
        with pytest.raises(FailureError, match="CANCELLED_ERROR"):
            library.call(name, models[task], *arguments, monitor=Listener(cancel_after=0).monitor)


@pytest.mark.parametrize(
    ("task", "call", "options", "message"),
    [
        ("EMBED", ("translate", TEXTS, 1), {}, "ARGUMENT_ERROR: .*TREADLE_TRANSLATE"),
        (None, ("embed", TEXTS, 1), {}, "ARGUMENT_ERROR: model is null"),
        ("EMBED", ("embed", None, 1), {}, "ARGUMENT_ERROR: texts is null"),
        ("EMBED", ("embed", ["a", None], 2), {}, r"ARGUMENT_ERROR: texts\[1\] is null"),
        ("EMBED", ("embed", TEXTS, 1), {"beam_size": 2}, "ARGUMENT_ERROR: .*beam_size.*takes none"),
        ("GENERATE", ("generate", TEXTS, 1), {"beams": 2}, "ARGUMENT_ERROR: .*beams.*beam_size"),
        ("GENERATE", ("generate", TEXTS, 1), {"top_k": "4"}, "ARGUMENT_ERROR: .*top_k"),
        ("GENERATE", ("generate", TEXTS, 1), {"beam_size": 0}, "ARGUMENT_ERROR: .*beam_size"),
        ("TRANSCRIBE", ("transcribe_samples", None, 9), {}, "ARGUMENT_ERROR: samples is null"),
        ("TRANSCRIBE", ("transcribe_file", b"absent.wav"), {}, "NOT_FOUND_ERROR: absent.wav"),
        ("TRANSCRIBE", ("transcribe_file", b"\xe9t\xe9.wav"), {}, "\ufffdt\ufffd.wav"),
        ("TRANSCRIBE", ("transcribe_file", __file__.encode()), {}, "FORMAT_ERROR: .*not an audio"),
    ],
)
def test_a_fault_is_a_status_and_a_message(library, models, task, call, options, message):
    with pytest.raises(FailureError, match=message):
        library.call(call[0], models.get(task), *call[1:], **options)


def test_loading_reports_its_progress_and_can_be_cancelled(library, folders):
    for task, folder in folders.items():
        listener = Listener()
        library.c.treadle_model_free(library.load(task, folder, listener.monitor))
        assert listener.progress[-1] == (treadle.inspect(folder).parameters,) * 2
        with pytest.raises(FailureError, match="CANCELLED_ERROR"):
            library.load(task, folder, Listener(cancel_after=listener.polls // 2).monitor)


def test_faults_of_loading(library, folders):
    name = str(folders["EMBED"]).encode()
    for arguments, message in [
        ((9, name, None), "task is 9"),
        ((3, None, None), "name is null"),
        ((3, name, b"{threads"), "ARGUMENT_ERROR: options"),
        ((3, name, b"[1]"), "must be an object"),
        ((3, b"./no such folder", None), "NOT_FOUND_ERROR"),
    ]:
        with pytest.raises(FailureError, match=message):
            library.made_by(library.c.treadle_load, *arguments, None)
    assert library.c.treadle_load(3, name, None, None, None) == c_api.CONSTANTS["ARGUMENT_ERROR"]


def test_warnings_reach_the_handler_until_it_is_removed(library, models):
    heard = []
    handler = c_api.LogHandler(lambda *values: heard.append(values))
    for each in (handler, None):
        library.c.treadle_set_log_handler(each, ctypes.c_void_p(5))
        library.call("embed", models["EMBED"], ["word " * 3000], 1)
    ((context, level, message),) = heard
    assert (context, level) == (5, c_api.CONSTANTS["LOG_WARNING"])
    assert b"input 1" in message


@pytest.fixture(params=["C", "Python"])
def front_end(request, library, folders, models):
    """Its functions to set permissions, to load a model and to transcribe, and its error."""
    if request.param == "C":
        permit = library.c.treadle_set_permissions
        yield (
            permit,
            lambda name: library.load("EMBED", name),
            lambda path: library.call(
                "transcribe_file", models["TRANSCRIBE"], bytes(path), **QUICK
            ),
            FailureError,
        )
    else:

        def permit(downloads, subprocesses):
            treadle.set_permissions(downloads=downloads, subprocesses=subprocesses)

        transcriber = treadle.Transcriber(folders["TRANSCRIBE"])
        yield permit, treadle.Encoder, lambda at: transcriber.transcribe(at, **QUICK), treadle.Error
    permit(True, True)


def test_downloads_and_subprocesses_can_be_forbidden(front_end, tmp_path, monkeypatch):
    permit, load, transcribe, error = front_end
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    plain, packed = tmp_path / "siren.wav", tmp_path / "siren.m4a"
    plain.write_bytes(siren_file(1))
    subprocess.run(["ffmpeg", "-loglevel", "error", "-i", plain, packed], check=True)

    permit(False, True)
    assert transcribe(packed)
    with pytest.raises(error, match="forbids downloads"):
        load("sentence-transformers/all-MiniLM-L6-v2")
    permit(True, False)
    assert transcribe(plain)
    with pytest.raises(error, match="ffmpeg program, which this program forbids"):
        transcribe(packed)
    with pytest.raises(error, match="forbids subprocesses"):
        load("sentence-transformers/all-MiniLM-L6-v2")
    assert not (tmp_path / "cache").exists()


def test_the_example_writes_the_programs_subtitles(program, real_model):
    model, talk = real_model("whisper-tiny"), ROOT / "samples/talk.mp3"
    outcome = run(Path(program).with_name("subtitles_example"), model, talk)
    expected = treadle.Transcriber(model).transcribe(talk).format("srt")
    assert (outcome.status, outcome.output) == (0, expected)
    assert " s\n" in outcome.errors
