"""What runs in each side's own process."""

import statistics
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import treadle
from harness.fields.work import CONFIG, Side, batch, psnr_after
from harness.job import THREADS
from harness.processes import keep_freed_memory

if TYPE_CHECKING:
    from harness.fields.with_torch import Way

BATCH = 65536
_LEAST_CALLS = 3
_calls: dict[str, Callable[[], object]] = {}


def _new_side(way: "Way | None") -> Side:
    trainer = treadle.fields.Trainer(2, 3, CONFIG)
    if way is None:
        treadle.set_threads(THREADS)
        return Side(trainer.step, trainer)
    import torch

    from harness.fields import with_torch

    torch.set_num_threads(THREADS)
    return with_torch.side(np.array(trainer.params), way)


def _median_seconds(call: Callable[[], object], duration: float) -> float:
    times: list[float] = []
    while len(times) < _LEAST_CALLS or sum(times) < duration:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _warm_calls(side: Side) -> dict[str, Callable[[], object]]:
    points, colours = batch(0, BATCH)
    calls: dict[str, Callable[[], object]] = {
        "train": lambda: side.train(points, colours),
        "infer": lambda: side.infer(points),
    }
    for call in calls.values():
        call()
    return calls


def prepare(name: str, steps: int) -> dict[str, Any]:
    """Finds the side's fastest way for each task. All start from Treadle's first parameters."""
    keep_freed_memory()
    ways: list[Way | None] = [None]
    if name != "treadle":
        from harness.fields import with_torch

        ways = list(with_torch.COMPILED if name == "torch.compile" else with_torch.EAGER)
    tried = {way: _warm_calls(_new_side(way)) for way in ways}
    best = {
        task: min(ways, key=lambda way: _median_seconds(tried[way][task], 0.3))
        for task in ("train", "infer")
    }
    _calls.update({task: tried[way][task] for task, way in best.items()})
    psnr = psnr_after(_new_side(best["train"]), steps, BATCH)
    return {"psnr": psnr, "ways": {task: way and vars(way) for task, way in best.items()}}


def seconds(task: str, duration: float) -> float:
    return _median_seconds(_calls[task], duration)


def on_gpu(device: str, size: int, steps: int) -> dict[str, float]:
    """Treadle's seconds for a batch that is on the device already, and the PSNR after them."""
    trainer = treadle.fields.Trainer(2, 3, CONFIG, device=device)
    side = Side(trainer.step, lambda points: trainer(points).to_device("cpu"))
    found = {"psnr": psnr_after(side, steps, size)}
    points, colours = (treadle.array.asarray(x, device=device) for x in batch(0, size))
    calls: dict[str, Callable[[], object]] = {
        "train": lambda: trainer.step(points, colours),
        "infer": lambda: trainer(points),
    }
    for task, call in calls.items():
        treadle.synchronize(device)
        start = time.perf_counter()
        for _ in range(steps):
            call()
        treadle.synchronize(device)
        found[task] = (time.perf_counter() - start) / steps
    return found
