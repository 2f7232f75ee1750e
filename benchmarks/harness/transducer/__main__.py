"""Times the transducer loss and the fused joiner, forward and backward, beside torchaudio."""

import argparse
import json
import statistics
from contextlib import ExitStack
from dataclasses import asdict, replace

import numpy as np

from harness.job import THREADS
from harness.machine import keep_to_cores, processor
from harness.processes import OwnProcess
from harness.report import Cells, duration, ratio_of_rounds, table
from harness.results import Result
from harness.transducer import sides
from harness.transducer.sides import Work
from harness.turns import take_turns

ROWS = {
    "wide": Work(16, 150, 20, 5000),
    "long": Work(8, 300, 60, 500),
    "narrow": Work(16, 150, 40, 28),
    "joiner": Work(8, 300, 60, 500, hidden=512),
    "joiner-one": Work(1, 1000, 200, 1024, hidden=512),
}
_LOSS_SIDES = ["torchaudio", "treadle", "treadle.torch", "floor"]
_JOINER_SIDES = ["torchaudio", "treadle.torch", "fused"]
_ROUND_SECONDS = 0.5
# torchaudio's lattice is float32, which is this far off on the longest rows.
_TOLERANCE = 5e-3


def _added_megabytes(side: str, work: Work) -> float:
    with OwnProcess() as process:
        return process.submit(sides.added_megabytes, side, work).result()


def measure(name: str, work: Work, rounds: int) -> Result:
    names = _JOINER_SIDES if work.hidden else _LOSS_SIDES
    with ExitStack() as stack:
        processes = {side: stack.enter_context(OwnProcess()) for side in names}
        values = {
            side: processes[side].submit(sides.prepare, side, work).result() for side in names
        }
        difference = max(
            float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
            for side in names
            for ours, theirs in zip(values[side], values["torchaudio"], strict=side != "floor")
        )
        if not difference < _TOLERANCE:
            raise SystemExit(f"{name}: a result differs from torchaudio's by {difference}")

        def run(side: str) -> float:
            return processes[side].submit(sides.seconds, _ROUND_SECONDS).result()

        seconds = take_turns(name, names, rounds, run)
    megabytes = {side: _added_megabytes(side, work) for side in names if work.hidden}
    found = {"seconds": seconds, "added_megabytes": megabytes, "difference": difference}
    return {"name": name, **asdict(work), **found}


def _ratio(row: Result, upper: str, lower: str) -> str:
    return ratio_of_rounds(row["seconds"][upper], row["seconds"][lower])


def _time(row: Result, side: str) -> str:
    return duration(statistics.median(row["seconds"][side]))


def _shape(row: Result) -> Cells:
    return {"B, T, U, V": "{batch}, {frames}, {labels}, {tokens}".format(**row)}


def _loss_cells(row: Result) -> Cells:
    return _shape(row) | {
        "Treadle": _time(row, "treadle"),
        "Floor": _time(row, "floor"),
        "Over the floor": _ratio(row, "treadle", "floor"),
        "The same in PyTorch": _ratio(row, "treadle.torch", "floor"),
        "torchaudio": _time(row, "torchaudio"),
        "Speed-up in PyTorch": _ratio(row, "torchaudio", "treadle.torch"),
        "Difference": f"{row['difference']:.0e}",
    }


def _joiner_cells(row: Result) -> Cells:
    def peer(side: str) -> str:
        megabytes = row["added_megabytes"][side]
        return f"{_ratio(row, side, 'fused')} the time, {megabytes:.0f} MB"

    return _shape(row) | {
        "Fused": f"{_time(row, 'fused')}, {row['added_megabytes']['fused']:.0f} MB",
        "Unfused, with torchaudio's loss": peer("torchaudio"),
        "Unfused, with Treadle's loss": peer("treadle.torch"),
        "Difference": f"{row['difference']:.0e}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run transducer", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; by default all")
    parser.add_argument("--json", action="store_true", help="print JSON, with every round's time")
    parser.add_argument("--rounds", type=int, default=5, metavar="N")
    parser.add_argument("--gpu", action="store_true", help="run on NVIDIA's first GPU")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not set(arguments.rows) <= set(ROWS):
        parser.error(f"--rounds must be at least 1, and the rows are {', '.join(ROWS)}")
    keep_to_cores()
    device = "cuda" if arguments.gpu else "cpu"
    rows = [
        measure(name, replace(ROWS[name], device=device), arguments.rounds)
        for name in arguments.rows or ROWS
    ]
    parts = [
        table([row for row in rows if not row["hidden"]], _loss_cells),
        table([row for row in rows if row["hidden"]], _joiner_cells),
        f"Measured on {device}, of {processor()} with {THREADS} threads: {sides.RELEASES}.",
    ]
    print(json.dumps(rows, indent=2) if arguments.json else "\n\n".join(filter(None, parts)))


if __name__ == "__main__":
    main()
