"""Each side's step, forward and backward, in a process of its own."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchaudio

import treadle
import treadle.array as xp
import treadle.torch
from harness.job import THREADS
from harness.processes import keep_freed_memory, memory_bytes

Step = Callable[[], list[Any]]  # gives the loss, and then the gradients
RELEASES = f"torch {torch.__version__}, torchaudio {torchaudio.__version__}"


@dataclass(frozen=True)
class Work:
    batch: int
    frames: int
    labels: int
    tokens: int
    hidden: int = 0  # with none, the inputs are logits
    device: str = "cpu"

    def inputs(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """The leaves, and the lists. Every utterance has the full lengths."""
        torch.manual_seed(0)
        batch, positions = self.batch, self.labels + 1
        if self.hidden:
            linear = torch.nn.Linear(self.hidden, self.tokens)
            sides = [torch.randn(batch, rows, self.hidden) for rows in (self.frames, positions)]
            leaves = [*sides, linear.weight.detach(), linear.bias.detach()]
        else:
            leaves = [torch.randn(batch, self.frames, positions, self.tokens)]
        lists = [torch.randint(1, self.tokens, (batch, self.labels))]
        lists += [torch.full((batch,), length) for length in (self.frames, self.labels)]
        placed = [leaf.to(self.device).requires_grad_() for leaf in leaves]
        return placed, [each.to(self.device, torch.int32) for each in lists]


def _logits(leaves: list[torch.Tensor]) -> torch.Tensor:
    if len(leaves) == 1:
        return leaves[0]
    hidden = (leaves[0][:, :, None] + leaves[1][:, None]).tanh_()
    return torch.nn.functional.linear(hidden, *leaves[2:])


_TORCH_LOSSES: dict[str, Callable[[list[torch.Tensor], list[torch.Tensor]], torch.Tensor]] = {
    "torchaudio": lambda x, lists: torchaudio.functional.rnnt_loss(_logits(x), *lists, blank=0),
    "treadle.torch": lambda x, lists: treadle.torch.rnnt_loss(_logits(x), *lists),
    "fused": lambda x, lists: treadle.torch.joiner_loss(*x, *lists),
}


def _through_torch(side: str, work: Work) -> Step:
    leaves, lists = work.inputs()

    def step() -> list[Any]:
        loss = _TORCH_LOSSES[side](leaves, lists)
        return [loss.detach(), *torch.autograd.grad(loss, leaves)]

    return step


def _through_arrays(work: Work) -> Step:
    logits, *lists = (xp.from_dlpack(each.detach()) for part in work.inputs() for each in part)
    function = treadle.value_and_grad(lambda x: treadle.transducer.rnnt_loss(x, *lists))
    return lambda: list(function(logits))


def _seconds(work: Work, step: Callable[[], object], repeats: int = 1) -> float:
    def wait() -> None:
        if work.device != "cpu":
            torch.cuda.synchronize()

    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    wait()
    return (time.perf_counter() - start) / repeats


def _floor(work: Work) -> Step:
    """A sum and a copy into memory that is already mapped, each by the fastest of several means."""
    source = work.inputs()[0][0].detach().view(-1)
    target = torch.zeros_like(source)
    ours, our_target = xp.from_dlpack(source), xp.from_dlpack(target)
    reads = [source.sum, source.max, lambda: xp.sum(ours)]
    copies = [lambda: target.copy_(source), lambda: our_target.__setitem__(..., ours)]
    if work.device == "cpu":
        pool = ThreadPoolExecutor(THREADS)
        parts = [np.array_split(each.numpy(), THREADS) for each in (target, source)]
        copies.append(lambda: list(pool.map(np.copyto, *parts)))
    read, copy = (
        min(means, key=lambda one: min(_seconds(work, one) for _ in range(3)))
        for means in (reads, copies)
    )
    return lambda: [read(), copy()][:0]


def _step_of(side: str, work: Work) -> Step:
    torch.set_num_threads(THREADS)
    treadle.set_threads(THREADS)
    if side == "floor":
        return _floor(work)
    return _through_arrays(work) if side == "treadle" else _through_torch(side, work)


_prepared: tuple[Work, Step]


def prepare(side: str, work: Work) -> list[Any]:
    """Warms up with two steps, and returns its loss and a sample of each gradient."""
    global _prepared
    keep_freed_memory()
    _prepared = (work, _step_of(side, work))
    _prepared[1]()
    found = [torch.from_dlpack(each).reshape(-1) for each in _prepared[1]()]
    return [each[:: len(each) // 1_000_000 + 1].cpu().numpy() for each in found]


def seconds(least: float) -> float:
    """The time of a step: the mean of as many as take `least` seconds."""
    first = _seconds(*_prepared)
    return first if first >= least else _seconds(*_prepared, repeats=int(least / first) + 1)


def added_megabytes(side: str, work: Work) -> float:
    """How far one step raises the memory in use, in a new process whose code has been loaded."""
    _step_of(side, Work(1, 2, 1, 3, min(work.hidden, 3), work.device))()
    step = _step_of(side, work)
    treadle.release_cached_memory(work.device)
    if work.device != "cpu":
        torch.cuda.empty_cache()
        free = torch.cuda.mem_get_info()[0]
        step()
        return float(free - torch.cuda.mem_get_info()[0]) / 1e6
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = memory_bytes("VmRSS")
    step()
    return (memory_bytes("VmHWM") - before) / 1e6
