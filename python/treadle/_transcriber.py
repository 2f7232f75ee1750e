"""Speech to text."""

import io
import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol, Unpack

import numpy as np
import numpy.typing as npt

from treadle import _checks, _native
from treadle._checks import Location
from treadle._errors import ArgumentError, ArgumentTypeError
from treadle._options import DecodingOptions, SpeechOptions, TranscriptionOptions, checked
from treadle._results import Segment, Transcript, segment_of, transcript_of
from treadle._stream import Stream
from treadle._task import Task
from treadle._watch import Event, Progress, watch


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


Audio = Location | Readable | npt.ArrayLike


class _Known(SpeechOptions, DecodingOptions):
    """With the keywords for text, so that the engine says why it refuses them."""


def _reader(file: Readable) -> tuple[bytes, Callable[[int], bytes]]:
    def read(size: int) -> bytes:
        data = file.read(size)
        if not isinstance(data, bytes | bytearray):
            raise _checks.wrong_type("the result of audio.read()", "bytes", data)
        if len(data) > size:
            raise ArgumentError(f"audio.read({size}) returned {len(data)} bytes")
        return bytes(data)

    if isinstance(file, io.TextIOBase):
        raise ArgumentTypeError("audio is open as text; open it with the mode 'rb'")
    name = getattr(file, "name", None)
    return (name if isinstance(name, str) else "audio").encode(errors="backslashreplace"), read


def _samples(audio: object) -> npt.NDArray[np.float32]:
    expected = "a path, a binary file object, or float samples at 16 kHz"
    if isinstance(audio, bytes | bytearray):
        raise ArgumentTypeError(f"audio must be {expected}; wrap a file's bytes in io.BytesIO")
    try:
        samples = np.asarray(audio)
    except (TypeError, ValueError):
        raise _checks.wrong_type("audio", expected, audio) from None
    if samples.ndim == 0 or samples.dtype.kind not in "fiu":
        raise _checks.wrong_type("audio", expected, audio)
    if samples.dtype.kind != "f":
        raise ArgumentTypeError(
            f"audio samples must be floats from -1 to 1, not {samples.dtype}; "
            "divide 16-bit samples by 32768"
        )
    if samples.ndim != 1:
        raise ArgumentError(
            f"audio samples must have one dimension, not the shape {samples.shape}; "
            "average the channels"
        )
    return np.require(samples, np.float32, ["C_CONTIGUOUS", "ALIGNED"])


def _source(audio: Any) -> "_native.AudioSource":
    if isinstance(audio, str | os.PathLike):
        return _checks.path("audio", audio)
    return _reader(audio) if hasattr(audio, "read") else _samples(audio)


class Transcriber(Task[_native.Transcriber]):
    """Runs Whisper, Wav2Vec2 or Wav2Vec2-BERT on recordings of any length.

    Of the options, the last two take only `timestamps`, `word_timestamps` and `skip_silence`.
    """

    _load = _native.Transcriber

    def __init__(
        self,
        model: Location = _native.default_speech_model,
        *,
        device: str = "auto",
        compute_type: str = "auto",
        threads: int | None = None,
        adapter: Location | None = None,
        tokenizer: Location | None = None,
        files: Mapping[str, bytes] | None = None,
        cache_bytes: int | None = None,
        cancel: Event | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Takes the arguments of the other tasks, and has a default model."""
        super().__init__(
            model,
            device=device,
            compute_type=compute_type,
            threads=threads,
            adapter=adapter,
            tokenizer=tokenizer,
            files=files,
            cache_bytes=cache_bytes,
            cancel=cancel,
            progress=progress,
        )

    def transcribe(
        self,
        audio: Audio,
        *,
        language: str | None = None,
        word_timestamps: bool = False,
        cancel: Event | None = None,
        progress: Progress | None = None,
        **options: Unpack[TranscriptionOptions],
    ) -> Transcript:
        """The whole transcript. Silence gives an empty one.

        audio: An audio or video file, as a path or a binary file object, or mono samples at 16 kHz.
        language: A code such as "en"; None detects it.
        word_timestamps: Whether to fill each segment's `words`.
        cancel: Once this event is set, the transcript so far is returned, as "cancelled".
        progress: Called with the seconds done and in all; the latter is 0 while unknown.
        options: See `TranscriptionOptions` and `DecodingOptions`. The beam size defaults to 5, and
            `temperature=0` turns the fallback off.
        """
        values = {"language": language, "word_timestamps": word_timestamps, **options}
        return transcript_of(
            self._native.transcribe(
                _source(audio), checked(_Known, values), watch(cancel, progress)
            )
        )

    def stream(
        self,
        audio: Audio,
        *,
        language: str | None = None,
        word_timestamps: bool = False,
        cancel: Event | None = None,
        progress: Progress | None = None,
        **options: Unpack[TranscriptionOptions],
    ) -> Stream[Segment, Transcript]:
        """Yields segments as they finish. The arguments are those of `transcribe`."""
        watching = watch(cancel, progress)
        values = {"language": language, "word_timestamps": word_timestamps, **options}
        source = self._native.stream(_source(audio), checked(_Known, values))
        return Stream(source, watching, segment_of, transcript_of)

    def logits(
        self, audio: Audio, token_ids: npt.ArrayLike = (), *, cancel: Event | None = None
    ) -> npt.NDArray[np.float32]:
        """The decoder's output for the first 30 seconds: [len(token_ids), vocabulary].

        `token_ids` is the decoder's whole input, from the start token on. A CTC model takes none,
        and gives [frames, vocabulary].
        """
        ids = _checks.token_ids("token_ids", token_ids)
        return self._native.logits(_source(audio), ids, watch(cancel))
