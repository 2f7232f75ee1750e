"""What is tried again, how often, and what ends a job."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pyarrow as pa
import pytest
import ray
import ray.data
from ray.exceptions import RayActorError, RayTaskError

import treadle
from support.processes import TIMEOUT
from support.resources import ROOT
from treadle.ray import _workers

pytestmark = [
    pytest.mark.usefixtures("cluster"),
    pytest.mark.filterwarnings("ignore::treadle.Warning"),
]


def one_text():
    return ray.data.from_items([{"text": "A cat."}])


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_killing_a_worker_loses_no_row_and_repeats_none(t5, tmp_path):
    texts = [f"{number} cats sleep." for number in range(96)]
    options = {"min_new_tokens": 3, "max_new_tokens": 3}
    stalled, begun, arrived = tmp_path / "stalled", [], []

    def stall_one_worker(event):
        """In the 30th row of a block of 48, when it has handed over some and holds others."""
        if event.step == 0:
            begun.append(event.input)
        if len(begun) == 30:
            try:
                stalled.symlink_to(str(os.getpid()))
            except FileExistsError:
                return
            time.sleep(TIMEOUT)

    rows = [{"id": index, "text": text} for index, text in enumerate(texts)]
    dataset = ray.data.from_items(rows, override_num_blocks=2)
    dataset.context.target_max_block_size = 400  # bytes, so that output leaves in pieces
    translated = treadle.ray.translate(
        dataset, t5, actors=1, batch_size=4, on_token=stall_one_worker, **options
    )

    def consume():
        for batch in translated.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        ):
            arrived.extend(batch.to_pylist())

    with ThreadPoolExecutor(1) as executor:
        job = executor.submit(consume)
        wait_until(lambda: job.done() or (stalled.is_symlink() and arrived))
        assert not job.done(), job.exception()
        worker = psutil.Process(int(str(stalled.readlink())))
        assert psutil.Process() in worker.parents()
        assert 0 < len(arrived) < 30
        worker.kill()
        job.result(TIMEOUT)

    expected = treadle.Translator(t5).translate(texts, **options)
    assert sorted((row["id"], row["translation"], row["translation_score"]) for row in arrived) == [
        (index, result.text, result.score) for index, result in enumerate(expected)
    ]


def test_work_that_kills_every_worker_ends_the_job_after_its_retries(t5, tmp_path):
    def die(_):
        (tmp_path / str(os.getpid())).touch()
        signal.raise_signal(signal.SIGKILL)

    with pytest.raises(RayActorError):
        treadle.ray.translate(one_text(), t5, actors=1, retries=1, on_token=die).take_all()
    assert len(list(tmp_path.iterdir())) == 2


def test_a_wrong_model_ends_the_job_with_treadles_message(t5):
    with pytest.raises(RayTaskError, match="is a t5 model, which can't embed"):
        treadle.ray.embed(one_text(), t5).take_all()


def test_a_reserved_gpu_that_treadle_cannot_use_ends_the_job(t5):
    if treadle.available_devices() != ("cpu",):
        pytest.skip("Treadle can use this machine's GPU")
    with pytest.raises(RayTaskError, match="Treadle finds no GPU in the actor"):
        treadle.ray.translate(one_text(), t5, gpus_per_actor=1).take_all()


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("translate", {"beam_sise": 2}, "did you mean 'beam_size'"),
        ("translate", {"target_prefix": ["a"]}, "one string for all rows"),
        ("translate", {"num_hypotheses": 2}, "no column holds"),
        ("translate", {"return_logits": True}, "no column holds"),
        ("transcribe", {"word_timestamps": "yes"}, "True or False"),
        ("transcribe", {"draft_model": "folder"}, "unknown keyword 'draft_model'"),
        ("embed", {"beam_size": 2}, "unknown keyword 'beam_size'"),
        ("embed", {"actors": 0}, "actors must be 1 or more"),
        ("embed", {"actors": (3, 2)}, "the most actors must be 3 or more"),
        ("embed", {"retries": -1}, "retries must be 0 or more"),
        ("embed", {"batch_size": 0}, "batch_size must be 1 or more"),
        ("embed", {"cpus_per_actor": 1.5}, "a whole number, or from 0 to 1"),
        ("embed", {"gpus_per_actor": float("nan")}, "a whole number, or from 0 to 1"),
    ],
)
def test_a_wrong_keyword_is_refused_before_anything_runs(task, options, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        getattr(treadle.ray, task)(one_text(), "unread", **options)


# The rest run an actor's class in this process, which spares starting one for each.


def worker_of(kind, model, **options):
    return kind(_workers.Job(model, {"threads": 1}, options, "input", "output", False, retries=2))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"input": ["a"]}, {"beam_size": 999}, "beam_size must be between"),
        ({"input": ["a"]}, {"target_language": "qq"}, "unknown language"),
        ({"line": ["a"]}, {}, r"no column 'input'; give one of \['line'\]"),
        ({"input": [1]}, {}, "must hold strings, not int64"),
        ({"input": ["a"], "output_error": ["b"]}, {}, "already has a column 'output_error'"),
    ],
)
def test_what_every_text_would_meet_is_raised(t5, columns, options, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        worker_of(_workers.Translate, t5, **options)(pa.table(columns))


def test_what_every_recording_would_meet_is_raised(whisper):
    with pytest.raises(treadle.ArgumentError, match='no language "qq"'):
        worker_of(_workers.Transcribe, whisper, language="qq")(pa.table({"input": [b""]}))


def test_a_failed_read_is_tried_again_but_not_for_ever(whisper, tmp_path, monkeypatch):
    # Reading a folder fails as reading from a failing disk does.
    mended, broken, pauses = tmp_path / "mended", tmp_path / "broken", []
    mended.mkdir()
    broken.mkdir()

    def pause(seconds):
        pauses.append(seconds)
        if mended.is_dir():
            mended.rmdir()
            shutil.copy(ROOT / "samples/talk.mp3", mended)

    monkeypatch.setattr(_workers, "time", type("Clock", (), {"sleep": pause}))
    paths = [str(path) for path in (mended, broken, tmp_path / "absent")]
    worker = worker_of(_workers.Transcribe, whisper, beam_size=1, language="en")
    found = worker(pa.table({"input": paths})).to_pydict()
    assert "welcome" in found["output"][0]
    kinds = [error and error.split(":")[0] for error in found["output_error"]]
    assert kinds == [None, "FileError", "NotFoundError"]
    assert pauses == [0.25, 0.25, 0.5]
