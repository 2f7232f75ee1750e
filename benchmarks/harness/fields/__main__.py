"""Times training and inference of tiny-cuda-nn's sample hash grid, beside PyTorch."""

import argparse
import json
import os
import statistics
from contextlib import ExitStack
from importlib.metadata import version

from harness.ceilings import ceiling
from harness.fields import sides
from harness.fields.work import OPERATIONS_PER_SAMPLE
from harness.job import THREADS
from harness.machine import keep_to_cores, processor
from harness.processes import OwnProcess
from harness.report import Cells, duration, ratio_of_rounds, table
from harness.results import Result
from harness.turns import take_turns

_SIDES = ["treadle", "torch", "torch.compile"]
_ROUND_SECONDS = 1.0
_STEPS = 250
_GPU_BATCH = 2**18
# The sides round differently, and PyTorch's Adam also moves the entries that a step didn't use.
_PSNR_TOLERANCE = 1.0


def measure(rounds: int) -> Result:
    with ExitStack() as stack:
        processes = {side: stack.enter_context(OwnProcess()) for side in _SIDES}
        found = {
            side: processes[side].submit(sides.prepare, side, _STEPS).result() for side in _SIDES
        }
        qualities = {side: found[side]["psnr"] for side in _SIDES}
        if not qualities["treadle"] > max(qualities.values()) - _PSNR_TOLERANCE:
            raise SystemExit(f"Treadle learns less in {_STEPS} steps; the PSNRs are {qualities}")

        def row(task: str, products: int) -> Result:
            def run(side: str) -> float:
                return processes[side].submit(sides.seconds, task, _ROUND_SECONDS).result()

            operations = products * OPERATIONS_PER_SAMPLE * sides.BATCH
            seconds = take_turns(task, _SIDES, rounds, run)
            return {"task": task, "operations": operations, "seconds": seconds}

        rows = [row("train", 3), row("infer", 1)]
    peak = ceiling("float32")
    return {"sides": found, "rows": [row | {"peak": peak} for row in rows]}


def _cells(row: Result) -> Cells:
    ours = row["seconds"]["treadle"]

    def peer(side: str) -> str:
        spread = ratio_of_rounds(row["seconds"][side], ours, decimals=1)
        return f"{duration(statistics.median(row['seconds'][side]))}, {spread}"

    rate = row["operations"] / statistics.median(ours)
    share = f", {rate / row['peak']['per_second']:.0%} of the peak" if row["peak"] else ""
    return {
        f"Batch of {sides.BATCH:,}": {"train": "Training step", "infer": "Inference"}[row["task"]],
        "Treadle": duration(statistics.median(ours)),
        "Best plain PyTorch": peer("torch"),
        "torch.compile": peer("torch.compile"),
        "Treadle's products": f"{rate / 1e9:.0f} GFLOP/s{share}",
    }


def _report(result: Result) -> str:
    qualities = ", ".join(f"{name} {own['psnr']:.2f}" for name, own in result["sides"].items())
    return (
        f"{table(result['rows'], _cells)}\n\nPSNR in dB after {_STEPS} steps: {qualities}.\n"
        f"Measured on {processor()} with {THREADS} threads, and PyTorch {version('torch')}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run fields", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print JSON, with every round's time")
    parser.add_argument("--rounds", type=int, default=5, metavar="N")
    parser.add_argument("--gpu", action="store_true", help="time Treadle alone, on 2^18 samples")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.gpu:
        print(json.dumps(sides.on_gpu(os.environ["TREADLE_TEST_DEVICE"], _GPU_BATCH, _STEPS)))
        return
    keep_to_cores()
    result = measure(arguments.rounds)
    print(json.dumps(result, indent=2) if arguments.json else _report(result))


if __name__ == "__main__":
    main()
