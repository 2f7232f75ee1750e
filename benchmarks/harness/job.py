"""What the harness asks of an engine. Every engine's process imports this, so it stays light."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

THREADS = 2

Settings = dict[str, Any]

# Ways to share the threads equally among a peer's workers.
SPLITS: list[Settings] = [{"workers": count} for count in (1, THREADS)]


@dataclass(frozen=True)
class Job:
    """All that both sides of a comparison have in common."""

    task: str  # translate, transcribe, generate, prefill (a long prompt) or embed
    model: str  # its name on the hub
    compute_type: str = "int8"
    beam_size: int = 1
    new_tokens: int = 0  # the most for a translation; for generation, exactly this many
    prompt: str = ""  # put before each text
    one_at_a_time: bool = False
    # Above 0, both sides run faster-whisper with its defaults and this batch; 1 is sequential.
    faster_whisper_batch: int = 0


@dataclass(frozen=True)
class Loaded:
    """A model that is ready to run."""

    # From texts or samples to texts, token ids or embeddings. This is what is timed.
    run: Callable[[list[Any]], Any]
    # A language model's log-probabilities for each text.
    score: Callable[[list[str]], list[list[float]]] | None = None


@dataclass(frozen=True)
class Tuning:
    """Settings to start from, and groups of changes. The best of each group is kept in turn."""

    start: Settings = field(default_factory=dict)
    groups: list[list[Settings]] = field(default_factory=list)


class Engine(Protocol):
    """What each module in `engines` provides."""

    PACKAGES: dict[str, str]  # for each task, the Python package that does it

    def prepare(self, job: Job) -> str:
        """The path that `load` takes, converted if need be. Runs in the harness's process."""

    def tuning(self, job: Job) -> Tuning: ...

    def load(self, job: Job, folder: str, settings: Settings) -> Loaded:
        """Runs in a process of its own."""
