"""Times Treadle and its peers in alternating rounds."""

import statistics
from contextlib import ExitStack, closing
from typing import Any

from harness.ceilings import use_of_ceiling
from harness.job import THREADS, Settings
from harness.machine import processor, release
from harness.results import Result
from harness.rows import Row
from harness.tuning import best_settings
from harness.turns import take_turns
from harness.worker import Worker
from harness.workloads import workload_for


def side_by_side(sides: dict[str, Result], target: float) -> Result:
    """Sets Treadle against the fastest of the others. Each side has seconds and peak_megabytes."""
    ours = sides["treadle"]
    peers = [side for side in sides.values() if side is not ours]
    peer, *slower_peers = sorted(peers, key=lambda side: statistics.median(side["seconds"]))
    ratios = [theirs / own for own, theirs in zip(ours["seconds"], peer["seconds"], strict=True)]
    return {
        "kind": "comparison",
        "processor": processor(),
        "threads": THREADS,
        "ratio": {"median": statistics.median(ratios), "min": min(ratios), "max": max(ratios)},
        "target": target,
        "holds": {
            "speed": statistics.median(ratios) >= target,
            "memory": ours["peak_megabytes"] <= peer["peak_megabytes"],
        },
        "treadle": ours,
        "peer": peer,
        "slower_peers": slower_peers,
    }


def compare(row: Row, quick: bool, rounds: int) -> Result:
    count = row.quick_count if quick else row.count
    workload = workload_for(row.job, count, quick)
    searches: dict[str, tuple[Settings, bool]] = {"treadle": ({}, False)}
    searches |= {peer: best_settings(row, peer, run_trials=not quick) for peer in row.peers}
    outputs: dict[str, list[Any]] = {}
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(closing(Worker(name, row.job, settings, workload.warm_up)))
            for name, (settings, _) in searches.items()
        }

        def run(engine: str) -> float:
            seconds, outputs[engine] = workers[engine].run(workload.inputs)
            return seconds

        times = take_turns(row.name, workers, rounds, run)
        our_seconds = statistics.median(times["treadle"])
        ceiling = use_of_ceiling(row.job, workload.cost(outputs["treadle"]), our_seconds)
        sides = {
            engine: {
                "release": release(engine, row.job),
                "settings": settings,
                "tuned": tuned,
                "seconds": times[engine],
                "per_second": workload.amount / statistics.median(times[engine]),
                # Read before the quality is, since scoring takes memory of its own.
                "peak_megabytes": workers[engine].peak_megabytes(),
                "quality": workload.quality(outputs[engine], workers[engine]),
            }
            for engine, (settings, tuned) in searches.items()
        }
    return {
        "work": row.title.format(count),
        "model": row.job.model,
        "compute_type": row.job.compute_type,
        "unit": workload.unit,
        "quality_name": workload.quality_name,
        "ceiling": ceiling,
        **side_by_side(sides, row.target),
    }
