"""The peers' batched decoding. They get all the requests at once, and speak no HTTP."""

import sys
import time

from harness.engines import engine_named
from harness.job import Job, Loaded, Settings, Tuning
from harness.processes import OwnProcess

NAMES = {"ctranslate2": "CTranslate2", "llama_cpp_python": "llama.cpp"}

_BATCHES: list[Settings] = [{"batch": size} for size in (8, 16, 32)]
_loaded: list[Loaded] = []


def _load(engine: str, job: Job, path: str, settings: Settings, prompts: list[str]) -> None:
    _loaded.append(engine_named(engine).load(job, path, settings))
    _loaded[0].run(prompts[:1])


def _seconds(prompts: list[str], new_tokens: int) -> float:
    start = time.perf_counter()
    outputs = _loaded[0].run(prompts)
    seconds = time.perf_counter() - start
    if [len(output) for output in outputs] != [new_tokens] * len(prompts):
        raise RuntimeError(f"the peer didn't make {new_tokens} tokens for each prompt")
    return seconds


class Peer(OwnProcess):
    """An engine, loaded in a process of its own."""

    def __init__(self, engine: str, job: Job, settings: Settings, prompts: list[str]) -> None:
        super().__init__()
        self._work = (prompts, job.new_tokens)
        self.submit(
            _load, engine, job, engine_named(engine).prepare(job), settings, prompts
        ).result()

    def seconds(self) -> float:
        return self.submit(_seconds, *self._work).result()


def _tuning(engine: str, job: Job) -> Tuning:
    own = engine_named(engine).tuning(job)
    if engine == "ctranslate2":
        libraries, splits = own.groups[:2]
        return Tuning(own.start, [libraries, splits, _BATCHES])
    return Tuning(own.start | {"batch": 16}, [own.groups[0], [{"unified": True}], _BATCHES])


def best_settings(engine: str, job: Job, prompts: list[str]) -> Settings:
    """Keeps the fastest of each group of changes in turn."""
    times: dict[str, float] = {}

    def seconds(settings: Settings) -> float:
        if (key := repr(settings)) not in times:
            with Peer(engine, job, settings, prompts) as peer:
                times[key] = peer.seconds()
            print(f"{engine} with {settings} took {times[key]:.2f} s", file=sys.stderr)
        return times[key]

    tuning = _tuning(engine, job)
    best = tuning.start
    for group in tuning.groups:
        best = min([best, *(best | change for change in group)], key=seconds)
    return best
