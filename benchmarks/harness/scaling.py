"""How the `treadle` program's time and memory answer to more input and to less of the machine."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from harness.job import THREADS
from harness.machine import processor
from harness.results import Result
from harness.stopwatch import time_process
from support.resources import SAMPLE_RATE, model_folder, news_lines, speech_clips

# How far beyond proportion a time may go, and how far beyond flat the memory.
_TIME_ALLOWANCE = 1.3
_MEMORY_ALLOWANCE = 1.2


@dataclass(frozen=True)
class Task:
    command: str
    model: str
    count: int
    unit: str
    # Given a count, how often to repeat the input, and a folder to write it in.
    arguments: Callable[[int, int, Path], list[object]]
    options: tuple[str, ...] = ()
    least_count: int = 1  # which takes little but the loading


@dataclass(frozen=True)
class Change:
    title: str
    proportion: float  # the slowdown that it should cause
    repeats: int = 1
    threads: int = THREADS
    busy_neighbour: bool = False


def _lines(count: int, repeats: int, folder: Path) -> list[object]:
    (folder / "lines.txt").write_text("\n".join(news_lines(count) * repeats) + "\n", "utf-8")
    return [folder / "lines.txt"]


def _recording(count: int, repeats: int, folder: Path) -> list[object]:
    """With no clips it is a moment of silence, which never reaches the model."""
    clips = [clip for clip, _ in speech_clips(count)] or [np.zeros(SAMPLE_RATE, np.float32)]
    samples = np.concatenate(clips * repeats)
    soundfile.write(folder / "speech.wav", samples, SAMPLE_RATE)
    return [folder / "speech.wav"]


def _continuation(count: int, repeats: int, _: Path) -> list[object]:
    tokens = count * repeats
    return ["Once upon a time", "--min-new-tokens", tokens, "--max-new-tokens", tokens]


_TRANSLATE = Task("translate", "t5-small", 160, "lines", _lines, ("--to", "de", "--beam-size", "1"))
_EMBED = Task("embed", "all-MiniLM-L6-v2", 1000, "lines", _lines)
_IN_ENGLISH = ("--language", "en", "--format", "json")
_SPEECH = Task("transcribe", "whisper-tiny", 32, "joined clips", _recording, _IN_ENGLISH, 0)
_GENERATE = Task("generate", "gpt2", 256, "tokens", _continuation)

_NO_CHANGE = Change("", 1)
_TENFOLD = Change("Ten times the input", 10, repeats=10)
_CROWDED = Change(f"{2 * THREADS} threads on {THREADS} cores", 1, threads=2 * THREADS)
_BUSY = Change("Beside a busy process", (THREADS + 1) / THREADS, busy_neighbour=True)

CASES = {
    "tenfold-translate": (_TRANSLATE, _TENFOLD),
    "tenfold-embed": (_EMBED, _TENFOLD),
    "tenfold-transcribe": (_SPEECH, _TENFOLD),
    "crowded-translate": (_TRANSLATE, _CROWDED),
    "crowded-generate": (_GENERATE, _CROWDED),
    "busy-translate": (_TRANSLATE, _BUSY),
    "busy-generate": (_GENERATE, _BUSY),
}


@cache
def _run(task: Task, count: int, change: Change, runs: int) -> dict[str, float]:
    """The medians of some runs."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        command = [os.environ["TREADLE_PROGRAM"], task.command, *task.options, "--quiet"]
        command += ["--model", str(model_folder(task.model)), "--compute-type", "int8"]
        arguments = ["--threads", change.threads, *task.arguments(count, change.repeats, folder)]
        if change.busy_neighbour:
            neighbour = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            stack.enter_context(neighbour)
            stack.callback(neighbour.kill)
        figures = [time_process(*command, *arguments) for _ in range(runs)]
    keys = ["seconds", "peak_megabytes"]
    return {key: statistics.median(run[key] for run in figures) for key in keys}


def measure_scaling(task: Task, change: Change, quick: bool) -> Result:
    # Even a quick run takes all the inputs: with fewer, batches wouldn't be full to begin with.
    runs = 1 if quick else 3

    def net_of_loading(condition: Change, runs: int) -> dict[str, float]:
        """Loading takes the same time for any input, and would hide a slowdown."""
        whole = _run(task, task.count, condition, runs)
        once = condition if condition.repeats == 1 else _NO_CHANGE
        loading = _run(task, task.least_count, once, runs)
        return whole | {"seconds": whole["seconds"] - loading["seconds"]}

    before = net_of_loading(_NO_CHANGE, runs)
    after = net_of_loading(change, runs if change.repeats == 1 else 1)
    time_limit = change.proportion * _TIME_ALLOWANCE
    return {
        "kind": "scaling",
        "work": f"{task.command.capitalize()} {task.count} {task.unit}",
        "model": task.model,
        "change": change.title,
        "processor": processor(),
        "before": before,
        "after": after,
        "time_limit": time_limit,
        "memory_limit": _MEMORY_ALLOWANCE,
        "holds": {
            "speed": after["seconds"] <= before["seconds"] * time_limit,
            "memory": after["peak_megabytes"] <= before["peak_megabytes"] * _MEMORY_ALLOWANCE,
        },
    }
