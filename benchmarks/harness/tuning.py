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
from harness.workloads import Workload, workload_for
from support.memo import Answer, memoized


def _sample(row: Row, workload: Workload) -> list[Any]:
    """Inputs of middling length, which batch with as little padding as the whole set does."""
    if row.tuning_count is None:
        return workload.inputs
    start = (len(workload.inputs) - row.tuning_count) // 2
    return sorted(workload.inputs, key=len)[start : start + row.tuning_count]


def _trial(row: Row, workload: Workload, settings: Settings) -> Answer:
    inputs = _sample(row, workload)
    with closing(Worker(row.peer, row.job, settings, workload.warm_up)) as worker:
        times = [worker.run(inputs)[0]]
        while sum(times) < 3:
            times.append(worker.run(inputs)[0])
    print(f"{row.name}: tried {settings}, {min(times):.2f} s", file=sys.stderr)
    return {"seconds": min(times)}


def best_settings(row: Row) -> Settings:
    engine, workload = engine_named(row.peer), workload_for(row.job, row.count)
    packages = [row.peer, engine.PACKAGES[row.job.task]]
    question = [processor(), THREADS, asdict(row.job), row.count, row.tuning_count]

    def seconds(settings: Settings) -> float:
        [answer] = memoized(
            packages, question, [settings], lambda _: [_trial(row, workload, settings)]
        )
        return float(answer["seconds"])

    tuning = engine.tuning(row.job)
    best = tuning.start
    for group in filter(None, tuning.groups):
        best = min([best, *(best | change for change in group)], key=seconds)
    return best
