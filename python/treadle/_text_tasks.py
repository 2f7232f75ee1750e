"""The tasks that take text."""

# A string is also an iterable of strings; the first overload is the one that applies to it.
# mypy: disable-error-code=overload-overlap

from collections.abc import Iterable
from typing import TypedDict, TypeVar, Unpack, overload

import numpy as np
import numpy.typing as npt

from treadle import _checks, _native
from treadle._options import DecodingOptions, LanguageOptions, TranslationOptions, checked
from treadle._results import Result, Score
from treadle._stream import Stream
from treadle._task import Task
from treadle._watch import Event, Progress, watch

T = TypeVar("T")


# The keywords of the overloads, which tell a type checker that one string gives one result.
class _Watching(TypedDict, total=False):
    cancel: Event | None
    progress: Progress | None


class _Generating(_Watching, DecodingOptions): ...


class _Translating(_Generating, TranslationOptions): ...


class _Scoring(_Watching, LanguageOptions): ...


def _one_or_all(inputs: object, outputs: list[T]) -> T | list[T]:
    return outputs[0] if isinstance(inputs, str) else outputs


class Translator(Task[_native.Translator]):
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
        **decoding: Unpack[DecodingOptions],
    ) -> Result | list[Result]:
        """A result for one string, or a list of them for a list. A blank text gives an empty one.

        source_language, target_language: Codes such as "de", which become what the model needs.
        prompt: Put before each text in place of that, as in "summarize: ".
        split_sentences: Whether to go sentence by sentence with models trained that way.
        cancel: Once this event is set, unfinished results end as "cancelled".
        progress: Called with the counts of texts done and in all.
        decoding: See `DecodingOptions`.
        """
        options = checked(DecodingOptions, decoding) | checked(
            TranslationOptions,
            {
                "source_language": source_language,
                "target_language": target_language,
                "prompt": prompt,
                "split_sentences": split_sentences,
            },
        )
        results = self._native.translate(
            _checks.texts("texts", texts), options, watch(cancel, progress)
        )
        return _one_or_all(texts, [Result(**fields) for fields in results])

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

    def logits(
        self, source_ids: npt.ArrayLike, decoder_ids: npt.ArrayLike, *, cancel: Event | None = None
    ) -> npt.NDArray[np.float32]:
        """The decoder's output after each of `decoder_ids`, which begin with its start token."""
        return self._native.logits(
            _checks.token_ids("source_ids", source_ids),
            _checks.token_ids("decoder_ids", decoder_ids),
            watch(cancel),
        )


class Generator(Task[_native.Generator]):
    """Runs a decoder-only language model, such as GPT-2, Llama or Mamba."""

    _load = _native.Generator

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
        **decoding: Unpack[DecodingOptions],
    ) -> Result | list[Result]:
        """A result for one prompt, or a list of them for a list. Results hold the new text only.

        cancel: Once this event is set, unfinished results end as "cancelled".
        progress: Called with the counts of prompts done and in all.
        decoding: See `DecodingOptions`.
        """
        results = self._native.generate(
            _checks.texts("prompts", prompts),
            checked(DecodingOptions, decoding),
            watch(cancel, progress),
        )
        return _one_or_all(prompts, [Result(**fields) for fields in results])

    def stream(
        self, prompt: str, *, cancel: Event | None = None, **decoding: Unpack[DecodingOptions]
    ) -> Stream[str, Result]:
        """Yields the new text in pieces, as it is generated. Beam search gives one piece."""
        watching = watch(cancel)
        source = self._native.stream(
            _checks.text("prompt", prompt), checked(DecodingOptions, decoding)
        )
        return Stream(source, watching, str, lambda fields: Result(**fields))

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

    def logits(
        self, token_ids: npt.ArrayLike, *, cancel: Event | None = None
    ) -> npt.NDArray[np.float32]:
        """The model's output after each token: [len(token_ids), vocabulary]."""
        return self._native.logits(_checks.token_ids("token_ids", token_ids), watch(cancel))


class Encoder(Task[_native.Encoder]):
    """Runs an encoder-only model, such as BERT or a Sentence Transformers model."""

    _load = _native.Encoder

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        cancel: Event | None = None,
        progress: Progress | None = None,
    ) -> npt.NDArray[np.float32]:
        """[len(texts), width] for a list, or [width] for one string.

        Pooling and normalization are the model's own, or else the mean over tokens. A text that is
        too long for the model is cut, with a warning.
        """
        vectors = self._native.embed(_checks.texts("texts", texts), watch(cancel, progress))
        return vectors.reshape(-1) if isinstance(texts, str) else vectors

    def hidden_states(self, token_ids: npt.ArrayLike) -> npt.NDArray[np.float32]:
        """The last layer's output: [len(token_ids), model width]."""
        return self._native.hidden_states(_checks.token_ids("token_ids", token_ids))
