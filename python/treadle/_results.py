"""What the tasks return: plain data that compares, copies and pickles."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from treadle import _checks, _native
from treadle._errors import ArgumentError

FinishReason = Literal["stop", "length", "cancelled"]


@dataclass(frozen=True, slots=True)
class Usage:
    """What a `Generator` did for one prompt. A `Translator` counts only the preemptions.

    prompt_tokens, cached_tokens: The prompt's length, and how much of it needed no reading.
    drafted_tokens, accepted_tokens: The tokens that were guessed ahead, and the right ones.
    preemptions: How often it gave up its cache to other requests.
    """

    prompt_tokens: int = 0
    cached_tokens: int = 0
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    preemptions: int = 0


@dataclass(frozen=True, slots=True)
class Result:
    """The output for one input.

    text: The new text only.
    token_ids: The generated tokens and any target prefix; the end token only on request.
    score: The sum of their log-probabilities and the end token's. Beam search divides it by their
        count to the power of the length penalty.
    finish_reason: "stop", "length" if a limit cut the output short, or "cancelled".
    log_probs, logits, attention: If asked for, a row for each token and for the end token. The
        arrays take no part in comparisons.
    source_ids: The tokens that the attention's columns stand for.
    others: The further hypotheses, best first.
    top_log_probs: If asked for, the likeliest ids with their log-probabilities, for each place.
    usage: It takes no part in comparisons.
    """

    text: str
    token_ids: list[int]
    score: float
    finish_reason: FinishReason
    log_probs: list[float] = field(default_factory=list, repr=False)
    logits: npt.NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    attention: npt.NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    source_ids: list[int] = field(default_factory=list, repr=False)
    others: list["Result"] = field(default_factory=list, repr=False)
    top_log_probs: list[list[tuple[int, float]]] = field(default_factory=list, repr=False)
    usage: Usage = field(default=Usage(), repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class TokenEvent:
    """A token as it is generated. An end token is reported too.

    input: Its place among the call's inputs.
    hypothesis: Which of the input's samples or alternatives, before they are ranked.
    step: Its place in the output.
    text: What it adds, in whole characters.
    logits: Those that it was chosen from, under `return_logits`.
    top_log_probs: The likeliest ids with their log-probabilities, if asked for.
    """

    input: int
    hypothesis: int
    step: int
    token_id: int
    log_prob: float
    is_last: bool
    text: str
    logits: npt.NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    top_log_probs: list[tuple[int, float]] = field(default_factory=list, repr=False)


@dataclass(frozen=True, slots=True)
class Score:
    """The tokens of a text that were scored, and the natural log of each one's probability."""

    token_ids: list[int]
    log_probs: list[float]


@dataclass(frozen=True, slots=True)
class Word:
    """A word, with its punctuation and any space before it. Times are in seconds."""

    start: float
    end: float
    text: str
    probability: float


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of speech. Times are in seconds, and `text` has any space that comes before it.

    `words` is empty unless word timestamps were asked for. The last three fields describe the whole
    window of up to 30 seconds that the segment came from.
    """

    start: float
    end: float
    text: str
    token_ids: list[int] = field(default_factory=list, repr=False)
    words: list[Word] = field(default_factory=list, repr=False)
    average_log_prob: float = field(default=0.0, repr=False)
    no_speech_prob: float = field(default=0.0, repr=False)
    temperature: float = field(default=0.0, repr=False)


@dataclass(frozen=True, slots=True)
class Transcript:
    """What was said in a recording.

    language: A code such as "en"; empty if none was given and nothing was said.
    duration: The seconds of audio that were read.
    finish_reason: "stop", "length" if a limit on tokens left speech out, or "cancelled".
    """

    text: str
    language: str
    duration: float
    segments: list[Segment] = field(repr=False)
    finish_reason: FinishReason = "stop"

    def format(
        self,
        format: Literal["txt", "srt", "vtt", "tsv", "json"],
        *,
        max_line_width: int = 42,
        max_lines: int = 2,
    ) -> str:
        """The contents of a file in `format`. The limits are those of a subtitle cue; 0 is none.

        Cues split at word times, which are estimated unless `word_timestamps` was on.
        """
        arguments = (
            _checks.text("format", format),
            _checks.integer("max_line_width", max_line_width),
            _checks.integer("max_lines", max_lines),
        )
        try:
            return _native.format_transcript(asdict(self), *arguments)
        except (RuntimeError, KeyError) as error:
            raise ArgumentError("a field of the transcript has the wrong type") from error


def result_of(fields: dict[str, Any]) -> Result:
    others = [result_of(other) for other in fields.pop("others")]
    return Result(others=others, usage=Usage(*fields.pop("usage")), **fields)


def segment_of(fields: dict[str, Any]) -> Segment:
    words = [Word(**word) for word in fields.pop("words")]
    return Segment(words=words, **fields)


def transcript_of(fields: dict[str, Any]) -> Transcript:
    segments = [segment_of(segment) for segment in fields.pop("segments")]
    return Transcript(segments=segments, **fields)
