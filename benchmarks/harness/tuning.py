"""Finds a peer's fastest settings. Each trial's time is kept in the user's cache folder."""

import sys
from contextlib import closing
from dataclasses import asdict
from typing import Any

from harness.engines import engine_named
from harness.job import THREADS, Settings
from harness.machine import processor
from harness.rows import Row
from harness.worker import Worker
from harness.workloads import workload_for
from support.memo import Answer, memoized

_LEAST_TRIAL_SECONDS = 2


class _NotTriedError(Exception):
    pass


def _sample(row: Row, inputs: list[Any]) -> list[Any]:
    """Texts of middling length, which batch with as little padding as all of them do."""
    if row.tuning_count is None:
        return inputs
    start = (len(inputs) - row.tuning_count) // 2
    return sorted(inputs, key=len)[start : start + row.tuning_count]


def _trial(row: Row, peer: str, settings: Settings) -> Answer:
    workload = workload_for(row.job, row.count)
    inputs = _sample(row, workload.inputs)
    with closing(Worker(peer, row.job, settings, workload.warm_up)) as worker:
        times = [worker.run(inputs)[0]]
        while sum(times) < _LEAST_TRIAL_SECONDS:
            times.append(worker.run(inputs)[0])
    print(f"{row.name}: tried {peer} with {settings}, {min(times):.2f} s", file=sys.stderr)
    return {"seconds": min(times)}


def best_settings(row: Row, peer: str, run_trials: bool = True) -> tuple[Settings, bool]:
    """The settings, and whether the search got to its end, as it may not without `run_trials`."""
    engine = engine_named(peer)
    packages = [peer, engine.PACKAGES[row.job.task]]
    question = [processor(), THREADS, asdict(row.job), row.count, row.tuning_count]

    def trials(untried: list[Settings]) -> list[Answer]:
        if not run_trials:
            raise _NotTriedError
        return [_trial(row, peer, settings) for settings in untried]

    def seconds(settings: Settings) -> float:
        return float(memoized(packages, question, [settings], trials)[0]["seconds"])

    def fits_sample(change: Settings) -> bool:
        return row.tuning_count is None or change.get("batch", 1) <= row.tuning_count

    tuning = engine.tuning(row.job)
    best = tuning.start
    try:
        for group in filter(None, tuning.groups):
            changes = filter(fits_sample, group)
            best = min([best, *(best | change for change in changes)], key=seconds)
    except _NotTriedError:
        return best, False
    return best, True
