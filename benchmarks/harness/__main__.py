"""Times Treadle beside its peers, and prints a table."""

import argparse
import json
import sys
from pathlib import Path

from harness.comparison import Comparison, compare
from harness.machine import keep_to_cores
from harness.report import table
from harness.rows import SUITES
from support.resources import MissingResourceError


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--json", action="store_true", help="print JSON, with every round's time")
    parser.add_argument("--quick", action="store_true", help="fewer inputs, and three rounds")
    parser.add_argument("--rounds", type=int, metavar="N", help="five unless --quick")
    parser.add_argument(
        "--from-json",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="measure nothing, and print the rows that earlier runs wrote with --json",
    )
    arguments = parser.parse_args()
    for suite in arguments.suites:
        if suite not in SUITES:
            parser.error(f"there is no suite {suite}; choose from {', '.join(SUITES)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def measure(suites: list[str], quick: bool, rounds: int | None) -> tuple[list[Comparison], bool]:
    """The comparisons, and whether every row could be measured."""
    keep_to_cores()
    rows = dict.fromkeys(row for suite in suites or ["default"] for row in SUITES[suite])
    results = []
    for row in rows:
        try:
            count = row.quick_count if quick else row.count
            results.append(compare(row, count, rounds or (3 if quick else 5)))
        except MissingResourceError as error:
            print(f"{row.name} is left out: {error}", file=sys.stderr)
    return results, len(results) == len(rows)


def main() -> int:
    arguments = parse_arguments()
    if arguments.from_json:
        results = [row for path in arguments.from_json for row in json.loads(path.read_text())]
        complete = True
    else:
        results, complete = measure(arguments.suites, arguments.quick, arguments.rounds)
    if results:
        print(json.dumps(results, indent=2) if arguments.json else table(results))
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())
