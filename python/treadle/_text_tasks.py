"""The tasks that take text."""

# A string is also an iterable of strings; the first overload is the one that applies to it.
# mypy: disable-error-code=overload-overlap

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, TypedDict, TypeVar, Unpack, overload

import numpy as np
import numpy.typing as npt

from treadle import _checks, _native
from treadle._background import in_background
from treadle._batches import BATCH_SIZE, counting_from, in_batches, reusable
from treadle._chat import Messages, native_chat
from treadle._checks import Location
from treadle._options import (
    AllTranslationOptions,
    GenerationOptions,
    LanguageOptions,
    TranslationOptions,
    checked,
)
from treadle._results import Result, Score, result_of
from treadle._stream import Stream
from treadle._task import ReloadableTask
from treadle._watch import Event, Progress, watch

T = TypeVar("T")


# The keywords of the overloads, which tell a type checker that one string gives one result.
class _Watching(TypedDict, total=False):
    cancel: Event | None
    progress: Progress | None


class _Generating(_Watching, GenerationOptions): ...


class _Translating(_Watching, AllTranslationOptions): ...


class _Scoring(_Watching, LanguageOptions): ...


def _one_or_all(inputs: object, outputs: list[T]) -> T | list[T]:
    return outputs[0] if isinstance(inputs, str) else outputs


class Translator(ReloadableTask[_native.Translator]):
    """Runs an encoder-decoder model, such as T5, BART or Marian, from text to text."""

    _load = _native.Translator

    @overload
    def translate(self, texts: str, **options: Unpack[_Translating]) -> Result: ...
    @overload
    def translate(self, texts: Iterable[str], **options: Unpack[_Translating]) -> list[Result]: ...
    def translate(
        self,
        texts: str | Iterable[str],
        *,
        source_language: str | None = None,
        target_language: str | None = None,
        prompt: str | None = None,
        split_sentences: bool = True,
        cancel: Event | None = None,
        progress: Progress | None = None,
        **options: Unpack[TranslationOptions],
    ) -> Result | list[Result]:
        """A result for one string, or a list of them for a list. A blank text gives an empty one.

        source_language, target_language: Codes such as "de", which become what the model needs.
        prompt: Put before each text in place of that, as in "summarize: ".
        split_sentences: Whether to go sentence by sentence with models trained that way.
        cancel: Once this event is set, unfinished results end as "cancelled".
        progress: Called with the counts of texts done and in all.
        options: See `TranslationOptions` and `DecodingOptions`.
        """
        named = {
            "source_language": source_language,
            "target_language": target_language,
            "prompt": prompt,
            "split_sentences": split_sentences,
        }
        return self._translation(texts, {**options, **named}, cancel, progress)()

    @overload
    def translate_async(self, texts: str, **options: Unpack[_Translating]) -> Future[Result]: ...
    @overload
    def translate_async(
        self, texts: Iterable[str], **options: Unpack[_Translating]
    ) -> Future[list[Result]]: ...
    def translate_async(
        self,
        texts: str | Iterable[str],
        *,
        cancel: Event | None = None,
        progress: Progress | None = None,
        **options: Unpack[AllTranslationOptions],
    ) -> Future[Any]:
        """Starts `translate` on another thread, which also calls the callbacks."""
        return in_background(self._translation(texts, options, cancel, progress))

    def translate_iterable(
        self,
        texts: Iterable[str],
        *,
        batch_size: int = BATCH_SIZE,
        **options: Unpack[AllTranslationOptions],
    ) -> Iterator[Result]:
        """Yields results in order, and reads `batch_size` texts and target prefixes at a time."""
        rest: dict[str, object] = dict(options)
        columns: dict[str, object] = {"texts": texts}
        if not isinstance(rest.get("target_prefix"), str | None):
            columns["target_prefix"] = rest.pop("target_prefix")
        checked(AllTranslationOptions, rest := reusable(rest))

        def run(first: int, texts: list[str], **prefixes: list[str]) -> Any:
            return self._translation(texts, counting_from(first, rest) | prefixes)()

        return in_batches(run, columns, batch_size)

    def translate_file(
        self,
        source: Location,
        output: Location,
        *,
        cancel: Event | None = None,
        progress: Progress | None = None,
        **options: Unpack[AllTranslationOptions],
    ) -> int:
        """Writes `num_hypotheses` lines for each line, and returns how many it read.

        If it fails or is cancelled, `output` is left as it was. A `target_prefix` has a string for
        each line.
        """
        return self._native.translate_file(
            _checks.path("source", source),
            _checks.path("output", output),
            checked(AllTranslationOptions, options),
            watch(cancel, progress),
        )

    def _translation(
        self,
        texts: str | Iterable[str],
        options: Mapping[str, object],
        cancel: Event | None = None,
        progress: Progress | None = None,
    ) -> Callable[[], Result | list[Result]]:
        """Checks the arguments now, for a call to make later."""
        values = checked(AllTranslationOptions, options)
        inputs, watching = _checks.texts("texts", texts), watch(cancel, progress)
        if isinstance(prefix := options.get("target_prefix"), str):
            values["target_prefix"] = [prefix] * len(inputs)
        return lambda: _one_or_all(
            texts, [result_of(one) for one in self._native.translate(inputs, values, watching)]
        )

    @overload
    def score(self, sources: str, targets: str, **options: Unpack[_Scoring]) -> Score: ...
    @overload
    def score(
        self, sources: Iterable[str], targets: Iterable[str], **options: Unpack[_Scoring]
    ) -> list[Score]: ...
    def score(
        self,
        sources: str | Iterable[str],
        targets: str | Iterable[str],
        *,
        source_language: str | None = None,
        target_language: str | None = None,
        prompt: str | None = None,
        cancel: Event | None = None,
        progress: Progress | None = None,
    ) -> Score | list[Score]:
        """Scores each target, end token included, as the translation of its source."""
        options = {
            "source_language": source_language,
            "target_language": target_language,
            "prompt": prompt,
        }
        scores = self._native.score(
            _checks.texts("sources", sources),
            _checks.texts("targets", targets),
            checked(LanguageOptions, options),
            watch(cancel, progress),
        )
        return _one_or_all(sources, [Score(**fields) for fields in scores])

    def score_iterable(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        *,
        batch_size: int = BATCH_SIZE,
        **options: Unpack[LanguageOptions],
    ) -> Iterator[Score]:
        """Yields scores in order, and reads `batch_size` pairs at a time."""
        checked(LanguageOptions, options)

        def run(_: int, sources: list[str], targets: list[str]) -> list[Score]:
            return self.score(sources, targets, **options)

        return in_batches(run, {"sources": sources, "targets": targets}, batch_size)

    def score_file(
        self,
        source: Location,
        target: Location,
        output: Location,
        *,
        cancel: Event | None = None,
        progress: Progress | None = None,
        **options: Unpack[LanguageOptions],
    ) -> int:
        """Writes a line of JSON for each pair of lines, as `treadle score` does; counts them."""
        return self._native.score_file(
            _checks.path("source", source),
            _checks.path("target", target),
            _checks.path("output", output),
            checked(LanguageOptions, options),
            watch(cancel, progress),
        )

    def logits(
        self, source_ids: npt.ArrayLike, decoder_ids: npt.ArrayLike, *, cancel: Event | None = None
    ) -> npt.NDArray[np.float32]:
        """The decoder's output after each of `decoder_ids`, which begin with its start token."""
        return self._native.logits(
            _checks.token_ids("source_ids", source_ids),
            _checks.token_ids("decoder_ids", decoder_ids),
            watch(cancel),
        )


class Generator(ReloadableTask[_native.Generator]):
    """Runs a decoder-only language model, such as GPT-2, Llama or Mamba."""

    _load = _native.Generator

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
        adapters: Mapping[str, Location] | None = None,
        draft_model: Location | None = None,
        tensor_parallel: bool = False,
        cancel: Event | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Takes the arguments of the other tasks, such as `Translator`, and three more.

        adapters: LoRA adapters that a request may choose from, by names of your own.
        draft_model: A smaller model with the same vocabulary, which guesses tokens ahead.
        tensor_parallel: Share each layer out among the processes of `mpirun`; see `follow`.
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
            adapters=adapters,
            draft_model=draft_model,
            tensor_parallel=tensor_parallel or None,
        )

    @overload
    def generate(self, prompts: str, **options: Unpack[_Generating]) -> Result: ...
    @overload
    def generate(self, prompts: Iterable[str], **options: Unpack[_Generating]) -> list[Result]: ...
    def generate(
        self,
        prompts: str | Iterable[str],
        *,
        cancel: Event | None = None,
        progress: Progress | None = None,
        **decoding: Unpack[GenerationOptions],
    ) -> Result | list[Result]:
        """A result for one prompt, or a list of them for a list. Results hold the new text only.

        cancel: Once this event is set, unfinished results end as "cancelled".
        progress: Called with the counts of prompts done and in all.
        decoding: See `GenerationOptions` and `DecodingOptions`.
        """
        return self._generation(prompts, decoding, cancel, progress)()

    @overload
    def generate_async(self, prompts: str, **options: Unpack[_Generating]) -> Future[Result]: ...
    @overload
    def generate_async(
        self, prompts: Iterable[str], **options: Unpack[_Generating]
    ) -> Future[list[Result]]: ...
    def generate_async(
        self,
        prompts: str | Iterable[str],
        *,
        cancel: Event | None = None,
        progress: Progress | None = None,
        **decoding: Unpack[GenerationOptions],
    ) -> Future[Any]:
        """Starts `generate` on another thread, which also calls the callbacks."""
        return in_background(self._generation(prompts, decoding, cancel, progress))

    def generate_iterable(
        self,
        prompts: Iterable[str],
        *,
        batch_size: int = BATCH_SIZE,
        **decoding: Unpack[GenerationOptions],
    ) -> Iterator[Result]:
        """Yields results in order, and reads `batch_size` prompts at a time."""
        checked(GenerationOptions, options := reusable(decoding))

        def run(first: int, prompts: list[str]) -> Any:
            return self._generation(prompts, counting_from(first, options))()

        return in_batches(run, {"prompts": prompts}, batch_size)

    def _generation(
        self,
        prompts: str | Iterable[str],
        decoding: Mapping[str, object],
        cancel: Event | None = None,
        progress: Progress | None = None,
    ) -> Callable[[], Result | list[Result]]:
        """Checks the arguments now, for a call to make later."""
        inputs, values = _checks.texts("prompts", prompts), checked(GenerationOptions, decoding)
        watching = watch(cancel, progress)
        return lambda: _one_or_all(
            prompts, [result_of(one) for one in self._native.generate(inputs, values, watching)]
        )

    def stream(
        self, prompt: str, *, cancel: Event | None = None, **decoding: Unpack[GenerationOptions]
    ) -> Stream[str, Result]:
        """Yields the new text in pieces, as it is generated. Beam search gives one piece."""
        watching = watch(cancel)
        source = self._native.stream(
            _checks.text("prompt", prompt), checked(GenerationOptions, decoding)
        )
        return Stream(source, watching, str, result_of)

    def chat(
        self,
        messages: Messages,
        *,
        chat_template: str | None = None,
        variables: Mapping[str, object] | None = None,
        cancel: Event | None = None,
        **decoding: Unpack[GenerationOptions],
    ) -> Result:
        """The assistant's next message, after dicts with "role" and "content".

        The cache is kept, so that the next turn reads only what is new.

        chat_template: A Jinja template to use in place of the model's.
        variables: Further variables for the template, such as {"enable_thinking": False}.
        """
        watching = watch(cancel)
        chat = native_chat(messages, True, chat_template, variables)
        source = self._native.stream_chat(chat, checked(GenerationOptions, decoding))
        while source.next(watching) is not None:
            pass
        return result_of(source.result())

    def stream_chat(
        self,
        messages: Messages,
        *,
        chat_template: str | None = None,
        variables: Mapping[str, object] | None = None,
        cancel: Event | None = None,
        **decoding: Unpack[GenerationOptions],
    ) -> Stream[str, Result]:
        """Yields what `chat` returns in pieces, as it is generated."""
        watching = watch(cancel)
        chat = native_chat(messages, True, chat_template, variables)
        source = self._native.stream_chat(chat, checked(GenerationOptions, decoding))
        return Stream(source, watching, str, result_of)

    @overload
    def score(self, texts: str, **options: Unpack[_Watching]) -> Score: ...
    @overload
    def score(self, texts: Iterable[str], **options: Unpack[_Watching]) -> list[Score]: ...
    def score(
        self,
        texts: str | Iterable[str],
        *,
        cancel: Event | None = None,
        progress: Progress | None = None,
    ) -> Score | list[Score]:
        """Scores every token of each text but the first."""
        scores = self._native.score(_checks.texts("texts", texts), watch(cancel, progress))
        return _one_or_all(texts, [Score(**fields) for fields in scores])

    def score_iterable(
        self, texts: Iterable[str], *, batch_size: int = BATCH_SIZE
    ) -> Iterator[Score]:
        """Yields scores in order, and reads `batch_size` texts at a time."""

        def run(_: int, texts: list[str]) -> list[Score]:
            return self.score(texts)

        return in_batches(run, {"texts": texts}, batch_size)

    def logits(
        self, token_ids: npt.ArrayLike, *, cancel: Event | None = None
    ) -> npt.NDArray[np.float32]:
        """The model's output after each token: [len(token_ids), vocabulary]."""
        return self._native.logits(_checks.token_ids("token_ids", token_ids), watch(cancel))
