"""Times Treadle and a peer in alternating rounds."""

import statistics
import sys
import time
from contextlib import ExitStack, closing
from typing import Any

from harness.job import THREADS
from harness.machine import processor, release
from harness.rows import Row
from harness.tuning import best_settings
from harness.worker import Worker
from harness.workloads import workload_for

Comparison = dict[str, Any]

# Lets the other side's threads stop spinning.
_PAUSE_SECONDS = 0.25


def compare(row: Row, count: int, rounds: int) -> Comparison:
    workload = workload_for(row.job, count)
    engines = {"treadle": "treadle", "peer": row.peer}
    settings = {"treadle": {}, "peer": best_settings(row)}
    times: dict[str, list[float]] = {side: [] for side in engines}
    outputs, sides = {}, {}
    with ExitStack() as stack:
        workers = {
            side: stack.enter_context(
                closing(Worker(name, row.job, settings[side], workload.warm_up))
            )
            for side, name in engines.items()
        }
        for number in range(rounds):
            for side in sorted(workers, reverse=number % 2 == 0):
                time.sleep(_PAUSE_SECONDS)
                seconds, outputs[side] = workers[side].run(workload.inputs)
                times[side].append(seconds)
                print(f"{row.name}: {engines[side]} took {seconds:.2f} s", file=sys.stderr)
        for side, worker in workers.items():
            sides[side] = {
                "release": release(engines[side], row.job),
                "settings": settings[side],
                "seconds": times[side],
                "per_second": workload.amount / statistics.median(times[side]),
                # Read before the quality is, since scoring takes memory of its own.
                "peak_megabytes": worker.peak_megabytes(),
                "quality": workload.quality(outputs[side], worker),
            }
    ratios = [theirs / ours for ours, theirs in zip(times["treadle"], times["peer"], strict=True)]
    return {
        "name": row.name,
        "work": row.title.format(count),
        "model": row.job.model,
        "compute_type": row.job.compute_type,
        "processor": processor(),
        "threads": THREADS,
        "unit": workload.unit,
        "quality_name": workload.quality_name,
        "ratio": {"median": statistics.median(ratios), "min": min(ratios), "max": max(ratios)},
        **sides,
    }
