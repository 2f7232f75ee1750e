"""Alternating rounds, so that a machine's drift falls on every side alike."""

import sys
import time
from collections.abc import Callable, Iterable

# Lets the other side's threads stop spinning.
_PAUSE_SECONDS = 0.25


def take_turns(
    name: str, engines: Iterable[str], rounds: int, run: Callable[[str], float]
) -> dict[str, list[float]]:
    """The seconds that `run` gives for each engine in each round. The order reverses each time."""
    times: dict[str, list[float]] = {engine: [] for engine in engines}
    for number in range(rounds):
        for engine in sorted(times, reverse=number % 2 == 0):
            time.sleep(_PAUSE_SECONDS)
            times[engine].append(run(engine))
            print(f"{name}: {engine} took {times[engine][-1]:.2f} s", file=sys.stderr)
    return times
