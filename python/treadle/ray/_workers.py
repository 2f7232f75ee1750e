"""The actors' side: each loads a model once, and adds its results to Arrow tables."""

import abc
import functools
import io
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pyarrow as pa

from treadle._encoder import Encoder
from treadle._errors import (
    ArgumentError,
    ArgumentTypeError,
    Error,
    FileError,
    NotFoundError,
    UnsupportedError,
)
from treadle._resources import available_devices
from treadle._text_tasks import Translator
from treadle._transcriber import Transcriber

T = TypeVar("T")
Model = TypeVar("Model")

# The values of a worker's `columns`, in their order.
Row = tuple[object, ...]

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 8.0

_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_SPAN = [("start", pa.float64()), ("end", pa.float64()), ("text", pa.string())]
_WORD = pa.struct([*_SPAN, ("probability", pa.float64())])
_SEGMENT = pa.struct(
    [
        *_SPAN,
        ("words", pa.list_(_WORD)),
        ("average_log_prob", pa.float64()),
        ("no_speech_prob", pa.float64()),
        ("temperature", pa.float64()),
    ]
)


@dataclass(frozen=True)
class Job:
    """What every actor of a pool is told. `loading` is for the task class, `options` for calls."""

    model: str
    loading: Mapping[str, Any]
    options: Mapping[str, Any]
    column: str
    output: str
    has_gpu: bool
    retries: int


def _with_retries(attempt: Callable[[], T], retries: int) -> T:
    """Tries again after a failed read or download, but not for a missing or damaged file."""
    pause = _FIRST_PAUSE_SECONDS
    for _ in range(retries):
        try:
            return attempt()
        except NotFoundError:
            raise
        except FileError:
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
    return attempt()


def _reserved_gpu() -> str:
    """Ray hides the machine's other GPUs from an actor."""
    for device in available_devices():
        if device != "cpu":
            return device
    raise UnsupportedError(
        "gpus_per_actor is above 0, but Treadle finds no GPU in the actor; "
        "run `treadle info` on its machine to see why"
    )


def _message(error: Error) -> str:
    return f"{type(error).__name__}: {error}".encode(errors="backslashreplace").decode()


class Worker(abc.ABC, Generic[Model]):
    """Turns a row's error into a message. An error that any row would meet ends the job."""

    batch_size: ClassVar[int] = 64
    takes: ClassVar[str] = "strings"
    input_types: ClassVar[tuple[pa.DataType, ...]] = _STRINGS
    # By what follows the job's `output` in their names. The types are stated because those that
    # Arrow infers would differ between a batch with errors and one without.
    columns: ClassVar[Mapping[str, pa.DataType]]

    def __init__(self, job: Job) -> None:
        self.job = job

    @abc.abstractmethod
    def load(self, **loading: Any) -> Model:
        """Also tries the options on no input, so that a wrong one isn't blamed on each row."""

    @abc.abstractmethod
    def run(self, model: Model, inputs: list[Any]) -> list[Row]:
        """A row for each input. Raises if any of them fails."""

    def run_batch(self, model: Model, inputs: list[Any]) -> list[Row | Error]:
        try:
            return list(self.run(model, inputs))
        except Error:
            # Results don't depend on the batch, so the good rows get the same ones alone.
            return [self.run_alone(model, one) for one in inputs]

    def run_alone(self, model: Model, one: object) -> Row | Error:
        try:
            return _with_retries(lambda: self.run(model, [one])[0], self.job.retries)
        except Error as error:
            return error

    @functools.cached_property
    def model(self) -> Model:
        """Loaded for the first batch, whose retries then also limit a load that kills the actor."""
        loading = dict(self.job.loading)
        if self.job.has_gpu and loading.get("device", "auto") == "auto":
            loading["device"] = _reserved_gpu()
        return _with_retries(lambda: self.load(**loading), self.job.retries)

    def __call__(self, batch: pa.Table) -> pa.Table:
        types = {self.job.output + suffix: kind for suffix, kind in self.columns.items()}
        types[f"{self.job.output}_error"] = pa.string()
        if taken := [name for name in types if name in batch.column_names]:
            raise ArgumentError(f"the set already has a column {taken[0]!r}; give another output")
        inputs = self._inputs(batch)
        outcomes = iter(self.run_batch(self.model, [one for one in inputs if one is not None]))
        null = ArgumentError(f"the column {self.job.column!r} is null")
        rows = [self._row(null if one is None else next(outcomes)) for one in inputs]
        for index, (name, kind) in enumerate(types.items()):
            batch = batch.append_column(name, pa.array([row[index] for row in rows], kind))
        return batch

    def _row(self, outcome: Row | Error) -> Row:
        if isinstance(outcome, Error):
            return (*(None for _ in self.columns), _message(outcome))
        return (*outcome, None)

    def _inputs(self, batch: pa.Table) -> list[Any]:
        name = self.job.column
        if name not in batch.column_names:
            raise ArgumentError(
                f"the set has no column {name!r}; give one of {batch.column_names} as column"
            )
        column = batch[name]
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        # Ray keeps Python's objects, such as a Path, in an extension type.
        is_open = isinstance(kind, pa.BaseExtensionType) or column.null_count == len(column)
        if kind not in self.input_types and not is_open:
            raise ArgumentTypeError(f"the column {name!r} must hold {self.takes}, not {kind}")
        inputs: list[Any] = column.to_pylist()
        return inputs


class Translate(Worker[Translator]):
    columns: ClassVar = {"": pa.string(), "_score": pa.float64(), "_finish_reason": pa.string()}

    def load(self, **loading: Any) -> Translator:
        model = Translator(self.job.model, **loading)
        self.run(model, [])
        return model

    def run(self, model: Translator, inputs: list[Any]) -> list[Row]:
        results = model.translate(inputs, **self.job.options)
        return [(result.text, result.score, result.finish_reason) for result in results]


class Embed(Worker[Encoder]):
    columns: ClassVar = {"": pa.list_(pa.float32())}

    def load(self, **loading: Any) -> Encoder:
        return Encoder(self.job.model, **loading)

    def run(self, model: Encoder, inputs: list[Any]) -> list[Row]:
        return [(vector,) for vector in model.embed(inputs)]


class Transcribe(Worker[Transcriber]):
    batch_size = 1
    takes = "paths or the bytes of files"
    input_types = (*_STRINGS, *_BYTES)
    columns: ClassVar = {
        "": pa.string(),
        "_language": pa.string(),
        "_duration": pa.float64(),
        "_segments": pa.list_(_SEGMENT),
        "_finish_reason": pa.string(),
    }

    def load(self, **loading: Any) -> Transcriber:
        model = Transcriber(self.job.model, **loading)
        self.run(model, [np.zeros(0, np.float32)])
        return model

    def run(self, model: Transcriber, inputs: list[Any]) -> list[Row]:
        rows: list[Row] = []
        for audio in inputs:
            source = io.BytesIO(audio) if isinstance(audio, bytes) else audio
            heard = model.transcribe(source, **self.job.options)
            segments = [asdict(segment) for segment in heard.segments]
            rows.append((heard.text, heard.language, heard.duration, segments, heard.finish_reason))
        return rows

    def run_batch(self, model: Transcriber, inputs: list[Any]) -> list[Row | Error]:
        """One at a time from the start, so that a bad file repeats no other's work."""
        return [self.run_alone(model, audio) for audio in inputs]
