"""Times Treadle beside its peers on a GPU, in float16, on random weights of real shapes."""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness.gpu.checkpoints import make_model
from harness.gpu.contender import Contender
from harness.gpu.report import result_of, tables
from harness.gpu.work import ROWS, Order, Row
from harness.results import Result, write_whole
from support.resources import ROOT

# By the name in --peers: the engine and its setting.
_PEERS = {
    "ctranslate2": ("ctranslate2", ""),
    "generate": ("transformers", "generate"),
    "static-generate": ("transformers", "static generate"),
    "graph": ("transformers", "graph"),
    "compiled-graph": ("transformers", "compiled graph"),
}
# Transformers' beam search moves its cache at each step, which rules out graphs.
_WITH_BEAMS = ("ctranslate2", "generate")
# Of --seconds: until all must have warmed up, and for each one's rounds.
_PREPARING_SHARE = 0.7
_TIMING_SHARE = 0.012


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run gpu", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    add("--device", default="cuda", help="cuda[:N], the default, or hip[:N]")
    add("--seconds", type=float, default=300, help="for everything; 300 by default")
    add("--peers", nargs="+", choices=[*_PEERS, "none"], default=list(_PEERS))
    add("--peer-python", default=sys.executable, metavar="PROGRAM", help="the one with the peers")
    add("--peer-device", metavar="DEVICE", help="such as cpu, to test the harness without a GPU")
    add("--tiny", action="store_true", help="tiny models and inputs, to test the harness")
    add("--json", action="store_true", help="print JSON, with every round's time")
    add(
        "--output",
        type=Path,
        default=ROOT / "build" / "gpu-benchmark",
        metavar="FOLDER",
        help="for the tables, the JSON, profiles and logs; build/gpu-benchmark by default",
    )
    arguments = parser.parse_args()
    for name in arguments.rows:
        if name not in ROWS:
            parser.error(f"there is no row {name}; choose from {', '.join(ROWS)}")
    return arguments


def installed_peers(arguments: argparse.Namespace) -> list[str]:
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
    names = [name for name in arguments.peers if name != "none"]
    for engine in dict.fromkeys(_PEERS[name][0] for name in names):
        if subprocess.run([arguments.peer_python, "-c", probe, engine], check=False).returncode:
            print(f"{engine} is not installed, and is left out", file=sys.stderr)
            names = [name for name in names if _PEERS[name][0] != engine]
    return names


def start(
    row: Row, folder: Path, peers: list[str], arguments: argparse.Namespace
) -> list[Contender]:
    """Treadle is the first."""
    logs = arguments.output / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    own = Order(row, "treadle", "", str(folder), arguments.device)
    contenders = [Contender(own, sys.executable, logs)]
    for name in peers:
        if row.beam_size == 1 or name in _WITH_BEAMS:
            order = Order(
                row, *_PEERS[name], str(folder), arguments.peer_device or arguments.device
            )
            contenders.append(Contender(order, arguments.peer_python, logs))
    return contenders


def save(fields: list[list[Contender]], arguments: argparse.Namespace) -> tuple[list[Result], str]:
    results = [result_of(contenders) for contenders in fields]
    peer_device = arguments.peer_device or arguments.device
    remark = f"Treadle ran on {arguments.device}, and the peers on {peer_device}."
    if arguments.tiny:
        remark += " The models were tiny stand-ins, so these figures only test the harness."
    text = tables(results, remark)
    write_whole(arguments.output / "gpu.json", json.dumps(results, indent=2))
    write_whole(arguments.output / "tables.md", text)
    return results, text


def measure(fields: list[list[Contender]], began: float, arguments: argparse.Namespace) -> None:
    """All load and compile at once. Then each has the machine to itself, and Treadle goes first."""
    end = began + arguments.seconds
    owns = [contenders[0] for contenders in fields]
    peers = [peer for contenders in fields for peer in contenders[1:]]
    for contender in owns + peers:
        contender.listen(began + _PREPARING_SHARE * arguments.seconds)
    # The later settings are the faster ones, and so must not be the ones that time runs out on.
    for contender in owns + peers[::-1]:
        contender.ask("time", _TIMING_SHARE * arguments.seconds, end)
        if contender.order.row.task == "generate":
            contender.ask("bandwidth", 1 << (16 if arguments.tiny else 31), end)
        # Or each would keep the 4 GiB of its copy, on a GPU that is already nearly full.
        if contender in peers:
            contender.close()
        save(fields, arguments)
    for own in owns:
        own.ask("profile", 0, end)
        if "profile" in own.facts:
            write_whole(
                arguments.output / f"profile-{own.order.row.name}.txt", own.facts["profile"]
            )


def main() -> int:
    began = time.monotonic()
    arguments = parse_arguments()
    rows = [ROWS[name] for name in dict.fromkeys(arguments.rows or ROWS)]
    rows = [row.shrunk() if arguments.tiny else row for row in rows]
    peers = installed_peers(arguments)
    with contextlib.ExitStack() as cleanup:
        parent = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="treadle-gpu-")))
        with ProcessPoolExecutor(len(rows)) as makers:
            folders = {
                model: makers.submit(make_model, model, parent, arguments.tiny)
                for model in {row.model for row in rows}
            }
            fields = []
            for row in rows:
                fields.append(start(row, folders[row.model].result(), peers, arguments))
                for contender in fields[-1]:
                    cleanup.callback(contender.close)
        measure(fields, began, arguments)
        results, text = save(fields, arguments)
    print(json.dumps(results, indent=2) if arguments.json else text)
    print(f"Treadle's time for each op is in {arguments.output}", file=sys.stderr)
    return 0 if all("per_second" in row["treadle"] for row in results) else 1


if __name__ == "__main__":
    sys.exit(main())
