"""What the four task classes share."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, Generic, Self, TypeVar

from treadle import _checks, _native
from treadle._checks import Location
from treadle._options import AllModelOptions, checked
from treadle._watch import Event, Progress, Watch, watch

Native = TypeVar("Native")


class Task(Generic[Native]):
    _load: Callable[[bytes, dict[str, object], Watch], Native]

    def __init__(
        self,
        model: Location,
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
        """Loads a model, and first downloads what the hub's cache lacks.

        model: A folder, or a Hugging Face model as "name" or "name@revision".
        device: "cpu", "cuda[:N]" or "hip[:N]". "auto" is the CPU until a GPU backend has run on a
            card. Results are in the host's memory wherever it runs.
        compute_type: "float32", "float16", "bfloat16", "int16", "int8", "int4", or "auto" for
            the fastest that keeps the quality: int8 on a CPU, and float16 on a GPU.
        threads: None takes every core that the process may use.
        adapter: A LoRA adapter in PEFT's format, to merge into the weights: a folder or a name.
        tokenizer: For a model that has none: a folder, a name, or a SentencePiece file.
        files: The contents of a CTranslate2 model's files by their names, to read in place of a
            folder. `model` then serves only in messages.
        cache_bytes: What the requests' caches may take together: 4 GB, or half of a GPU's memory.
        cancel: Once it is set, the download or the loading ends with `CancelledError`.
        progress: Counts the weights being loaded.
        """
        self._open(
            model,
            watch(cancel, progress),
            device=device,
            compute_type=compute_type,
            threads=threads,
            adapter=adapter,
            tokenizer=tokenizer,
            files=files,
            cache_bytes=cache_bytes,
        )

    def _open(self, model: Location, watching: Watch, **options: Any) -> None:
        location = _checks.path("model", model)
        self._model = os.fsdecode(location)
        self._options = checked(AllModelOptions, options)
        self._native = self._load(location, self._options, watching)
        for name in self._options.keys() & {"adapter", "tokenizer", "draft_model"}:
            self._options[name] = os.fsdecode(options[name])
        if "adapters" in self._options:
            adapters = options["adapters"].items()
            self._options["adapters"] = {name: os.fsdecode(at) for name, at in adapters}

    def __repr__(self) -> str:
        chosen = [
            f"{name}={'...' if name == 'files' else repr(value)}"
            for name, value in self._options.items()
            if value != "auto"
        ]
        return f"treadle.{type(self).__name__}({', '.join([repr(self._model), *chosen])})"

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[str]]:
        """A pickle holds no weights but `files`: the model is loaded again from where it came."""
        options: dict[str, Any] = self._options
        return functools.partial(type(self), **options), (self._model,)


Decoder = TypeVar("Decoder", _native.Translator, _native.Generator)


class ReloadableTask(Task[Decoder]):
    def unload(self) -> None:
        """Frees the model's memory, once the calls under way have ended."""
        self._native.unload()

    def reload(self) -> None:
        """Loads the model again from where it came, unless it is loaded."""
        self._native.reload()

    @property
    def is_loaded(self) -> bool:
        """While this is False, running the model raises `ArgumentError`."""
        return self._native.is_loaded()
