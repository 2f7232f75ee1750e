"""An engine in a process of its own."""

import time
from typing import Any

from harness.engines import engine_named
from harness.job import Job, Loaded, Settings
from harness.processes import OwnProcess, peak_megabytes

_loaded: Loaded  # in a worker's process


def _load(engine: str, job: Job, folder: str, settings: Settings) -> None:
    global _loaded
    _loaded = engine_named(engine).load(job, folder, settings)


def _run(calls: list[list[Any]]) -> tuple[float, list[Any]]:
    start = time.perf_counter()
    outputs = [output for inputs in calls for output in _loaded.run(inputs)]
    return time.perf_counter() - start, outputs


def _score(texts: list[str]) -> list[list[float]]:
    assert _loaded.score
    return _loaded.score(texts)


class Worker:
    """Loads the model and runs it once on `warm_up`, untimed."""

    def __init__(self, engine: str, job: Job, settings: Settings, warm_up: list[Any]) -> None:
        self._job = job
        folder = engine_named(engine).prepare(job)
        self._process = OwnProcess()
        self._process.submit(_load, engine, job, folder, settings).result()
        self.run(warm_up)

    def run(self, inputs: list[Any]) -> tuple[float, list[Any]]:
        """The seconds that it took, and an output for each input."""
        calls = [[item] for item in inputs] if self._job.one_at_a_time else [inputs]
        return self._process.submit(_run, calls).result()

    def score(self, texts: list[str]) -> list[list[float]]:
        return self._process.submit(_score, texts).result()

    def peak_megabytes(self) -> float:
        return self._process.submit(peak_megabytes).result()

    def close(self) -> None:
        self._process.shutdown()
