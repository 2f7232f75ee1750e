"""Embeddings, labels and rankings from an encoder-only model."""

# A string is also an iterable of strings; the first overload is the one that applies to it.
# mypy: disable-error-code=overload-overlap

from collections.abc import Iterable
from dataclasses import dataclass
from typing import overload

import numpy as np
import numpy.typing as npt

from treadle import _checks, _native
from treadle._task import Task
from treadle._watch import Event, Progress, watch


@dataclass(frozen=True, slots=True)
class Classification:
    """The best label and its score, and for each of `Encoder.labels` its score and its logit."""

    label: str
    score: float
    scores: list[float]
    logits: list[float]


@dataclass(frozen=True, slots=True)
class Relevance:
    """A document's place among those that were given, and how well it answers the query."""

    index: int
    score: float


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

    @property
    def labels(self) -> list[str]:
        """Empty if the model has no classification head."""
        return self._native.labels()

    @overload
    def classify(
        self,
        texts: str,
        pairs: str | None = None,
        *,
        cancel: Event | None = None,
        progress: Progress | None = None,
    ) -> Classification: ...
    @overload
    def classify(
        self,
        texts: Iterable[str],
        pairs: Iterable[str] | None = None,
        *,
        cancel: Event | None = None,
        progress: Progress | None = None,
    ) -> list[Classification]: ...
    def classify(
        self,
        texts: str | Iterable[str],
        pairs: str | Iterable[str] | None = None,
        *,
        cancel: Event | None = None,
        progress: Progress | None = None,
    ) -> Classification | list[Classification]:
        """Labels each text, with a model for sequence classification.

        pairs: A second text for each, such as a premise's hypothesis or a query's document.
        """
        seconds = None if pairs is None else _checks.texts("pairs", pairs)
        rows = self._native.classify(
            _checks.texts("texts", texts), seconds, watch(cancel, progress)
        )
        results = [Classification(*row) for row in rows]
        return results[0] if isinstance(texts, str) else results

    def rerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        cancel: Event | None = None,
        progress: Progress | None = None,
    ) -> list[Relevance]:
        """All the documents, the most relevant first, by a cross-encoder with one label."""
        arguments = _checks.text("query", query), _checks.texts("documents", documents)
        return [Relevance(*row) for row in self._native.rerank(*arguments, watch(cancel, progress))]
