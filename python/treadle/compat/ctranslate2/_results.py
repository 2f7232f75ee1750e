"""What the models return."""

import os
import warnings
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from treadle._errors import UnsupportedError
from treadle.compat.ctranslate2._storage_view import StorageView

Result = TypeVar("Result")
Fields = dict[str, Any]
Logits = list[list[StorageView]]  # for each hypothesis and step


def _logits_of(fields: Fields) -> Logits:
    return [list(map(StorageView, steps)) for steps in fields["logits"]]


@dataclass(frozen=True)
class TranslationResult:
    """The lists have an entry for each hypothesis, or none if they weren't asked for."""

    hypotheses: list[list[str]]
    scores: list[float]
    attention: list[list[list[float]]]
    logits: Logits

    @classmethod
    def _of(cls, fields: Fields) -> Self:
        return cls(fields["tokens"], fields["scores"], fields["attention"], _logits_of(fields))

    def __len__(self) -> int:
        return len(self.hypotheses)

    def __getitem__(self, index: int) -> dict[str, Any]:
        message = "a TranslationResult's items are deprecated; read its attributes"
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        lists = {"score": self.scores, "attention": self.attention}
        asked_for = {name: values[index] for name, values in lists.items() if values}  # type: ignore[index]
        return {"tokens": self.hypotheses[index], **asked_for}


@dataclass(frozen=True)
class GenerationResult:
    """The lists have an entry for each hypothesis, or none if they weren't asked for."""

    sequences: list[list[str]]
    sequences_ids: list[list[int]]
    scores: list[float]
    logits: Logits

    @classmethod
    def _of(cls, fields: Fields) -> Self:
        return cls(fields["tokens"], fields["ids"], fields["scores"], _logits_of(fields))


@dataclass(frozen=True)
class WhisperGenerationResult:
    sequences: list[list[str]]
    sequences_ids: list[list[int]]
    scores: list[float]
    logits: Logits
    no_speech_prob: float  # 0 unless it was asked for

    @classmethod
    def _of(cls, fields: Fields) -> Self:
        logits = _logits_of(fields)
        return cls(fields["tokens"], fields["ids"], fields["scores"], logits, fields["no_speech"])


@dataclass(frozen=True)
class WhisperAlignmentResult:
    alignments: list[tuple[int, int]]  # a text token's index, and a time in steps of 20 ms
    text_token_probs: list[float]


@dataclass(frozen=True)
class ScoringResult:
    tokens: list[str]
    log_probs: list[float]


@dataclass(frozen=True)
class GenerationStepResult:
    step: int
    batch_id: int
    token_id: int
    hypothesis_id: int
    token: str
    log_prob: float | None
    logits: StorageView | None
    is_last: bool


@dataclass(frozen=True)
class EncoderForwardOutput:
    last_hidden_state: StorageView
    pooler_output: StorageView | None


@dataclass(frozen=True)
class ExecutionStats:
    num_tokens: int
    num_examples: int
    total_time_in_ms: float


class AsyncResult(Generic[Result]):
    """One of the results of a call that runs on another thread."""

    def __init__(self, call: Future[list[Result]], index: int, /) -> None:
        self._call = call
        self._index = index
        self._process = os.getpid()

    def done(self) -> bool:
        if self._call.done():
            return True
        if self._process != os.getpid():
            raise UnsupportedError("a call can't go on after a fork; start a new one in the child")
        return False

    def result(self) -> Result:
        """Waits for it. Raises what made the call fail."""
        self.done()
        return self._call.result()[self._index]


class AsyncTranslationResult(AsyncResult[TranslationResult]):
    pass


class AsyncGenerationResult(AsyncResult[GenerationResult]):
    pass


class AsyncScoringResult(AsyncResult[ScoringResult]):
    pass


class WhisperGenerationResultAsync(AsyncResult[WhisperGenerationResult]):
    pass
