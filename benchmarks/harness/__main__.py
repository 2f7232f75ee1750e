"""Times Treadle beside its peers, and prints tables."""

import argparse
import json
import sys
import traceback
from pathlib import Path

from harness.arrays import comparison as arrays
from harness.chart import chart
from harness.comparison import compare
from harness.engines import engine_named
from harness.gguf_check import check_gguf
from harness.machine import keep_to_cores
from harness.report import tables
from harness.results import Result, read_results, write_whole
from harness.rows import ROWS
from harness.scaling import CASES, measure_scaling
from harness.startup import compare_startup
from harness.tuning import best_settings
from support.resources import ROOT, MissingResourceError

_ROWS = {row.name: row for row in ROWS}
_NAMES = [*_ROWS, "startup", *CASES, *arrays.NAMES]
SUITES = {
    "default": list(_ROWS),
    "all": _NAMES,
    **{
        task: [row.name for row in ROWS if row.job.task == task]
        for task in dict.fromkeys(row.job.task for row in ROWS)
    },
    "faster-whisper": [row.name for row in ROWS if row.job.faster_whisper_batch],
    "scaling": list(CASES),
    "arrays": arrays.NAMES,
    **{name: [name] for name in _NAMES},
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    add("--json", action="store_true", help="print JSON, with every round's time")
    add("--chart", type=Path, metavar="FILE", help="also draw the speed-ups, as SVG")
    add("--quick", action="store_true", help="fewer inputs, two rounds, and no new tuning")
    add("--rounds", type=int, metavar="N", help="five unless --quick")
    add(
        "--output",
        type=Path,
        default=ROOT / "build" / "benchmarks.json",
        metavar="FILE",
        help="where the JSON is saved after each row; build/benchmarks.json by default",
    )
    add("--resume", action="store_true", help="keep the output's rows, and measure the others")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead(
        "--from-json", nargs="+", type=Path, metavar="FILE", help="only print these files' rows"
    )
    instead("--tune", action="store_true", help="only convert the peers' models and tune them")
    instead("--check-gguf", action="store_true", help="only print llama.cpp's perplexities")
    arguments = parser.parse_args()
    for suite in arguments.suites:
        if suite not in SUITES:
            parser.error(f"there is no suite {suite}; choose from {', '.join(SUITES)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    for path in arguments.from_json or []:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    return arguments


def tune(names: list[str]) -> None:
    for row in (_ROWS[name] for name in names if name in _ROWS):
        for peer in row.peers:
            engine_named(peer).prepare(row.job)
            print(f"{row.name}: {peer} is fastest with {best_settings(row, peer)[0]}")


def measure(name: str, quick: bool, rounds: int) -> Result:
    if name in arrays.NAMES:
        return arrays.measure_arrays(name, quick, rounds)
    if name in CASES:
        return measure_scaling(*CASES[name], quick)
    return compare_startup(rounds) if name == "startup" else compare(_ROWS[name], quick, rounds)


def measure_all(names: list[str], arguments: argparse.Namespace) -> dict[str, Result]:
    """A row that fails is left out, and an interruption leaves the rows that were finished."""
    resuming = arguments.resume and arguments.output.exists()
    results = read_results([arguments.output]) if resuming else {}
    rounds = arguments.rounds or (2 if arguments.quick else 5)
    for name in (name for name in names if name not in results):
        try:
            results[name] = {"name": name, **measure(name, arguments.quick, rounds)}
        except KeyboardInterrupt:
            print("interrupted; add --resume to measure the other rows", file=sys.stderr)
            break
        except MissingResourceError as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
        except Exception:  # Each peer has its own types, and the other rows may take an hour.
            print(f"{name} is left out:\n{traceback.format_exc()}", file=sys.stderr)
        else:
            write_whole(arguments.output, json.dumps(list(results.values()), indent=2))
    return results


def main() -> int:
    arguments = parse_arguments()
    suites = arguments.suites or ["default"]
    names = list(dict.fromkeys(name for suite in suites for name in SUITES[suite]))
    keep_to_cores()
    if arguments.tune:
        tune(names)
        return 0
    if arguments.check_gguf:
        return 0 if check_gguf() else 1
    merging = arguments.from_json
    results = read_results(merging) if merging else measure_all(names, arguments)
    rows = [results[name] for name in _NAMES if name in results]
    if rows:
        print(json.dumps(rows, indent=2) if arguments.json else tables(rows))
        if arguments.chart:
            write_whole(arguments.chart, chart(rows))
    return 0 if merging or results.keys() >= set(names) else 1


if __name__ == "__main__":
    sys.exit(main())
