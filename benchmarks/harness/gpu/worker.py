"""One engine's process. It loads and warms up, and then answers each line of stdin with JSON."""

import json
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from harness.gpu.work import Loaded, Order, Row

# Both sides build their graphs in these.
_WARM_UPS = 3
_MOST_ROUNDS = 5


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _warm_up(loaded: Loaded, row: Row) -> dict[str, Any]:
    for _ in range(_WARM_UPS):
        tokens = loaded.run()
    lengths = [len(output) for output in tokens]
    if lengths != [row.new_tokens] * row.inputs:
        sys.exit(f"unequal work: {len(lengths)} outputs of {sorted(set(lengths))} tokens")
    return {"release": loaded.release, "first_tokens": [output[0] for output in tokens]}


def _time(loaded: Loaded, allowed: float) -> dict[str, Any]:
    """The first run wakes the GPU from idling, and counts only if it takes all the time."""
    rounds = [_seconds(loaded.run)]
    while len(rounds) <= _MOST_ROUNDS and sum(rounds) + rounds[-1] < allowed:
        rounds.append(_seconds(loaded.run))
    return {"seconds": rounds[1:] or rounds}


def _bandwidth(loaded: Loaded, size: float) -> dict[str, Any]:
    """Counts the bytes that are read and those that are written."""
    if loaded.copier is None:
        return {}
    copy = loaded.copier(int(size))
    return {"bandwidth": 2 * size / min(_seconds(copy) for _ in range(20))}


def _profile(loaded: Loaded, _: float) -> dict[str, Any]:
    import treadle

    with treadle.Profiler() as profiler:
        loaded.run()
    return {"profile": profiler.table(), "gpus": treadle.info().gpus}


def main() -> None:
    # What the libraries print goes to the log.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    fields = json.loads(sys.argv[1])
    order = Order(**fields | {"row": Row(**fields["row"])})
    loaded = import_module(f"harness.gpu.with_{order.engine}").load(order)
    print(json.dumps(_warm_up(loaded, order.row)), file=answers, flush=True)
    requests = {"time": _time, "bandwidth": _bandwidth, "profile": _profile}
    for line in sys.stdin:
        request, amount = line.split()
        print(json.dumps(requests[request](loaded, float(amount))), file=answers, flush=True)


if __name__ == "__main__":
    main()
