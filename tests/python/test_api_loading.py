"""Watching a model load, and cancelling it."""

import pickle
import threading

import pytest

import treadle
from support import model_bin
from support.processes import python, run


def progress_of(task, folder, **options):
    calls = []
    task(folder, progress=lambda *counts: calls.append(counts), **options)
    return calls


def assert_rises_to_the_end(calls):
    assert len(calls) > 10
    assert calls == sorted(set(calls))
    assert {total for _, total in calls} == {calls[-1][0]}
    assert calls[-2][0] > 0.5 * calls[-1][0]


@pytest.mark.parametrize(
    ("task", "family"),
    [
        (treadle.Translator, "marian"),
        (treadle.Generator, "llama"),
        (treadle.Transcriber, "whisper"),
        (treadle.Encoder, "bert"),
    ],
)
def test_progress_counts_the_weights_and_cancelling_ends_it(tiny_model, task, family):
    folder = tiny_model(family)
    calls = progress_of(task, folder)
    assert_rises_to_the_end(calls)
    assert calls[-1][0] == treadle.inspect(folder).parameters

    cancel, heard = threading.Event(), []
    with pytest.raises(treadle.CancelledError):
        task(folder, cancel=cancel, progress=lambda *counts: (heard.append(counts), cancel.set()))
    assert heard == calls[:1]


@pytest.mark.parametrize("compute_type", ["float32", "int4"])
def test_a_converted_model_has_progress(tiny_model, tmp_path, compute_type):
    treadle.convert(tiny_model("llama"), tmp_path, compute_type=compute_type)
    assert_rises_to_the_end(progress_of(treadle.Generator, tmp_path))


def test_a_ctranslate2_model_has_progress(tmp_path):
    original, stored = model_bin.llama(tmp_path / "original")
    folder = stored.write(tmp_path / "stored")
    assert_rises_to_the_end(progress_of(treadle.Generator, folder, tokenizer=original))


def test_neither_a_draft_model_nor_a_callbacks_own_loading_is_counted(tiny_model):
    folder = tiny_model("llama")
    alone = progress_of(treadle.Generator, folder)
    assert progress_of(treadle.Generator, folder, draft_model=folder) == alone

    other, calls = treadle.Generator(folder), []

    def reload_another(*counts):
        calls.append(counts)
        other.unload()
        other.reload()

    treadle.Generator(folder, progress=reload_another)
    assert calls == alone


def test_the_watch_ends_with_the_loading(tiny_model):
    cancel, calls = threading.Event(), []
    generator = treadle.Generator(
        tiny_model("llama"), cancel=cancel, progress=lambda *counts: calls.append(counts)
    )
    cancel.set()
    calls.clear()
    generator.unload()
    generator.reload()
    assert pickle.loads(pickle.dumps(generator)).is_loaded
    assert calls == []


def test_a_signal_ends_a_download_that_stalls(tmp_path):
    (tmp_path / "hf").write_text("#!/bin/sh\nkill -ALRM $PPID\nexec sleep 600\n")
    (tmp_path / "hf").chmod(0o755)
    script = """
        import os, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        os.environ.update(HF_HUB_CACHE=sys.argv[1], HF_HUB_OFFLINE="0")
        os.environ["PATH"] = sys.argv[1] + ":" + os.environ["PATH"]
        try:
            treadle.Generator("owner/model")
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run(*python(script, tmp_path)).lines == ["interrupted"]
