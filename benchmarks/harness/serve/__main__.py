"""Times `treadle serve` with 1 and 16 clients and with a cached prefix, or soaks it."""

import argparse
import json
import os
import statistics
import tempfile
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import numpy as np

import treadle
from harness.job import THREADS, Job
from harness.machine import keep_to_cores, processor, release
from harness.processes import memory_bytes
from harness.report import Cells, duration, ratio_of_rounds, table
from harness.results import Result
from harness.serve import peers
from harness.serve.clients import run_clients
from harness.turns import take_turns
from support.resources import model_folder, wiki_paragraphs
from support.server import Server, serving
from support.soak import Soak, soak_flags

_JOB = Job("generate", "SmolLM2-135M-Instruct", new_tokens=128)
_REQUESTS = 32
_PROMPT_WORDS = 48
_CLIENTS = 16
_PREFIX_TOKENS = 500
_ONE, _MANY = "Treadle, 1 client", f"Treadle, {_CLIENTS} clients"


def _serving(*flags: str) -> AbstractContextManager[Server]:
    model = ("--model", model_folder(_JOB.model), "--compute-type", _JOB.compute_type)
    return serving(os.environ["TREADLE_PROGRAM"], *model, "--threads", THREADS, *flags)


def measure_throughput(rounds: int, engines: list[str]) -> list[Result]:
    prompts = [" ".join(text.split()[:_PROMPT_WORDS]) for text in wiki_paragraphs(_REQUESTS)]
    settings = {engine: peers.best_settings(engine, _JOB, prompts) for engine in engines}
    waits: dict[str, list[float]] = {_ONE: [], _MANY: []}
    with ExitStack() as stack:
        others = {
            engine: stack.enter_context(peers.Peer(engine, _JOB, settings[engine], prompts))
            for engine in engines
        }
        # Every round has the same prompts, and must read them anew.
        server = stack.enter_context(_serving("--no-prefix-cache"))
        run_clients(server, prompts[:1], 1, _JOB.new_tokens)

        def run(side: str) -> float:
            if side in others:
                return others[side].seconds()
            timing = run_clients(server, prompts, 1 if side == _ONE else _CLIENTS, _JOB.new_tokens)
            waits[side] += timing.first_token_seconds
            return timing.seconds

        seconds = take_turns("serve", [_ONE, _MANY, *engines], rounds, run)
    return [
        {
            "side": side,
            "seconds": times,
            "many_seconds": seconds[_MANY],
            "first_token_seconds": waits.get(side),
            "settings": settings.get(side),
        }
        for side, times in seconds.items()
    ]


def measure_prefix(trials: int = 15) -> Result:
    """Each trial has a prefix of its own, and asks two different questions after it."""
    tokenizer = treadle.Tokenizer(model_folder(_JOB.model))
    ids = tokenizer.encode(" ".join(wiki_paragraphs(8 * trials)))
    waits: dict[str, list[float]] = {"fresh": [], "cached": []}
    questions = [
        "\n\nSay in a few words what this text is about.",
        "\n\nWho or what is named first in this text?",
    ]
    with _serving() as server:
        for trial in range(trials):
            prefix = tokenizer.decode(ids[trial * _PREFIX_TOKENS :][:_PREFIX_TOKENS])
            for kind, question in zip(waits, questions, strict=True):
                waits[kind] += run_clients(server, [prefix + question], 1, 8).first_token_seconds
    return waits


def soak() -> Result:
    """The server's resident megabytes after each thousand requests, on tiny models."""
    megabytes = []
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(os.environ["TREADLE_PROGRAM"], *soak_flags(Path(folder))) as server,
    ):
        clients = Soak(server)
        for first in range(0, 10_000, 1000):
            clients.run(range(first, first + 1000))
            megabytes.append(round(memory_bytes("VmRSS", server.process.pid) / 2**20, 1))
        return {
            "resident_megabytes": megabytes,
            "preemptions": server.metric("treadle_preemptions_total"),
        }


def _cells(row: Result) -> Cells:
    waits = row["first_token_seconds"]
    return {
        f"{_REQUESTS} requests": peers.NAMES.get(row["side"]) or row["side"],
        "New tokens/s": f"{_REQUESTS * _JOB.new_tokens / statistics.median(row['seconds']):.0f}",
        f"{_CLIENTS} clients get": ""
        if row["side"] == _MANY
        else ratio_of_rounds(row["seconds"], row["many_seconds"]),
        "First token: median, 99%": ", ".join(map(duration, np.percentile(waits, [50, 99])))
        if waits
        else "",
        "Settings": ", ".join(f"{key} {value}" for key, value in (row["settings"] or {}).items()),
    }


def _report(result: Result, engines: list[str]) -> str:
    fresh, cached = (statistics.median(result["prefix"][kind]) for kind in ("fresh", "cached"))
    versions = "".join(f", {release(engine, _JOB)}" for engine in engines)
    return (
        f"{table(result['rows'], _cells)}\n\n"
        f"First token after a prefix of {_PREFIX_TOKENS} tokens: "
        f"{duration(fresh)}, and {duration(cached)} once it is cached ({fresh / cached:.1f}×).\n"
        f"Measured on {processor()} with {THREADS} threads{versions}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run serve", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print JSON, with every round's time")
    parser.add_argument("--rounds", type=int, default=3, metavar="N")
    parser.add_argument("--no-peers", action="store_true", help="time Treadle alone")
    parser.add_argument(
        "--soak", action="store_true", help="only print memory over 10,000 requests"
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    keep_to_cores()
    if arguments.soak:
        print(json.dumps(soak()))
        return
    engines = [] if arguments.no_peers else list(peers.NAMES)
    result = {"rows": measure_throughput(arguments.rounds, engines), "prefix": measure_prefix()}
    print(json.dumps(result, indent=2) if arguments.json else _report(result, engines))


if __name__ == "__main__":
    main()
