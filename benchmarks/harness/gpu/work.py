"""The rows, their inputs, and what an engine is asked. Every engine's process imports this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from support.resources import SAMPLE_RATE, Floats

Tokens = list[list[int]]

WINDOW_SAMPLES = 30 * SAMPLE_RATE
# Each is one token in all the vocabularies.
_WORDS = ["the", "and", "to", "of", "in", "an", "a"]


@dataclass(frozen=True)
class Row:
    name: str
    task: str  # translate, transcribe or generate
    model: str  # a key of checkpoints.MODELS
    inputs: int  # texts, or windows of 30 seconds
    new_tokens: int  # exactly this many for each
    words: int = 0  # in each text
    beam_size: int = 1

    def shrunk(self) -> "Row":
        return replace(self, inputs=min(self.inputs, 2), new_tokens=5, words=min(self.words, 6))

    def texts(self) -> list[str]:
        """They are of one length, so that no engine has to pad."""
        chosen = np.random.default_rng(0).choice(_WORDS, (self.inputs, self.words))
        return [" ".join(words) for words in chosen]

    def windows(self) -> Floats:
        """Steady noise, which Treadle cuts every 30 seconds, as the peers are given it."""
        shape = (self.inputs, WINDOW_SAMPLES)
        return np.random.default_rng(0).standard_normal(shape, np.float32) * np.float32(0.1)


ROWS = {
    row.name: row
    for row in (
        Row("translate", "translate", "T5-base", inputs=256, new_tokens=32, words=31),
        Row("translate-beams", "translate", "T5-base", 128, new_tokens=32, words=31, beam_size=4),
        Row("transcribe", "transcribe", "Whisper-large", inputs=16, new_tokens=100),
        Row("generate", "generate", "Llama-1B", inputs=1, new_tokens=256, words=15),
    )
}


@dataclass(frozen=True)
class Order:
    """What one process is to run."""

    row: Row
    engine: str  # a module with_ENGINE, whose `load(order)` gives a Loaded
    setting: str
    folder: str  # the model's
    device: str

    @property
    def label(self) -> str:
        return f"{self.engine}, {self.setting}" if self.setting else self.engine


@dataclass(frozen=True)
class Loaded:
    # From texts or samples to each input's new tokens, after turning those into text too.
    run: Callable[[], Tokens]
    release: str
    # Makes a function that copies this many bytes on the device, and waits for that.
    copier: Callable[[int], Callable[[], Any]] | None = None
