"""The rows of the `arrays` suite, and how each is measured."""

import statistics
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from harness.arrays import work
from harness.comparison import side_by_side
from harness.job import Settings
from harness.processes import OwnProcess, peak_megabytes
from harness.results import Result
from harness.turns import take_turns
from support.resources import MissingResourceError


@dataclass(frozen=True)
class Row:
    title: str
    function: str  # in both with_treadle and with_torch
    count: int  # repeats in a round
    target: float
    ours: Settings = field(default_factory=dict)
    theirs: tuple[Settings, ...] = ({},)  # the fastest of these is the peer
    whole_round: bool = False  # whether the work is all the repeats, and not one


def _product(title: str, requires_grad: bool) -> Row:
    settings = {"requires_grad": requires_grad}
    return Row(title, "product", 500_000, 2, settings, (settings,))


_MLP_SETTINGS = (
    {"optimizer": "fused", "compiled": False},
    {"optimizer": "foreach", "compiled": False},
    {"optimizer": "fused", "compiled": True},
    {"optimizer": "compiled", "compiled": True},
)
_NET_SETTINGS = tuple(
    {"layout": layout, "compiled": compiled}
    for layout in ("channels_last", "contiguous_format")
    for compiled in (False, True)
)
_CHAIN = "Ten-op chain on 16 M floats, compiled"

ROWS = {
    "arrays-op": _product("One-element product", False),
    "arrays-op-autograd": _product("One-element product, with autograd", True),
    "arrays-mlp-eager": Row("MLP step, eager", "mlp", 1000, 2, {"compiled": False}, _MLP_SETTINGS),
    "arrays-mlp": Row("MLP step, compiled", "mlp", 1000, 2, {"compiled": True}, _MLP_SETTINGS),
    "arrays-epoch": Row(
        "Convolutional net's epoch, compiled",
        "convolutional_net",
        work.TRAINING_IMAGES // work.BATCH_SIZE,
        1,
        theirs=_NET_SETTINGS,
        whole_round=True,
    ),
    "arrays-chain-eager": Row(_CHAIN, "chain", 10, 3, theirs=({"compiled": False},)),
    "arrays-chain": Row(_CHAIN, "chain", 30, 1, theirs=({"compiled": True},)),
}
COMPILE_ROW = "arrays-compile"
NAMES = [*ROWS, COMPILE_ROW]

_COMPILE_LIMIT_SECONDS = 0.01
_TRIAL_ROUNDS = 3

_prepared: work.Prepared  # in a side's process


def _prepare(library: str, function: str, settings: Settings) -> tuple[str, Any]:
    global _prepared
    module = import_module(f"harness.arrays.with_{library}")
    _prepared = getattr(module, function)(**settings)
    return module.RELEASE, _prepared.values


def _repeat(count: int) -> float:
    return _prepared.repeat(count)


def _first_call_seconds() -> float:
    return float(import_module("harness.arrays.with_treadle").first_call_seconds())


class _Side:
    """A library with its settings, prepared and warmed up in a process of its own."""

    def __init__(self, stack: ExitStack, row: Row, library: str, settings: Settings) -> None:
        self.settings = settings
        self.process = stack.enter_context(OwnProcess())
        prepared = self.process.submit(_prepare, library, row.function, settings)
        self.release, self.values = prepared.result()
        self.repeat(_sample(row))

    def repeat(self, count: int) -> float:
        return self.process.submit(_repeat, count).result()


def _sample(row: Row) -> int:
    return max(row.count // 10, 2)


def _fastest(name: str, sides: list[_Side], count: int) -> _Side:
    if len(sides) == 1:
        return sides[0]
    by_label = {f"torch with {side.settings}": side for side in sides}
    times = take_turns(name, by_label, _TRIAL_ROUNDS, lambda label: by_label[label].repeat(count))
    return by_label[min(times, key=lambda label: statistics.median(times[label]))]


def _compare(name: str, quick: bool, rounds: int) -> Result:
    row = ROWS[name]
    if row.function in ("mlp", "convolutional_net") and not work.FASHION_MNIST.is_dir():
        raise MissingResourceError(f"there is no {work.FASHION_MNIST}; see docs/performance.md")
    count = _sample(row) if quick else row.count
    with ExitStack() as stack:
        ours = _Side(stack, row, "treadle", row.ours)
        tried = row.theirs[:1] if quick else row.theirs
        candidates = [_Side(stack, row, "torch", settings) for settings in tried]
        for candidate in candidates:
            np.testing.assert_allclose(ours.values, candidate.values, rtol=1e-3, atol=1e-5)
        sides = {"treadle": ours, "torch": _fastest(name, candidates, _sample(row))}
        times = take_turns(name, sides, rounds, lambda library: sides[library].repeat(count))
        scale = (row.count if row.whole_round else 1) / count
        figures = {
            library: {
                "release": side.release,
                "settings": side.settings,
                "tuned": tried == row.theirs,
                "seconds": times[library],
                "median_seconds": statistics.median(times[library]) * scale,
                "peak_megabytes": side.process.submit(peak_megabytes).result(),
            }
            for library, side in sides.items()
        }
    difference = float(np.max(np.abs(ours.values - sides["torch"].values)))
    result = side_by_side(figures, row.target)
    return result | {"kind": "arrays", "work": row.title, "largest_difference": difference}


def _time_compiling(rounds: int) -> Result:
    seconds = []
    for _ in range(rounds):
        with OwnProcess() as process:
            seconds.append(process.submit(_first_call_seconds).result())
    median = statistics.median(seconds)
    return {
        "kind": "compiling",
        "work": "Compile the ten-op chain",
        "seconds": seconds,
        "median_seconds": median,
        "limit_seconds": _COMPILE_LIMIT_SECONDS,
        "holds": {"speed": median < _COMPILE_LIMIT_SECONDS},
    }


def measure_arrays(name: str, quick: bool, rounds: int) -> Result:
    return _time_compiling(rounds) if name == COMPILE_ROW else _compare(name, quick, rounds)
