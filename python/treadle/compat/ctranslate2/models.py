"""Speech models."""

from collections.abc import Sequence
from typing import Any

from treadle._errors import ArgumentError
from treadle._native import tokens as native
from treadle._public import publish
from treadle.compat.ctranslate2 import _arguments
from treadle.compat.ctranslate2._arguments import Ids, Tokens
from treadle.compat.ctranslate2._errors import RunError
from treadle.compat.ctranslate2._model import WATCH, Model
from treadle.compat.ctranslate2._results import (
    WhisperAlignmentResult,
    WhisperGenerationResult,
    WhisperGenerationResultAsync,
)
from treadle.compat.ctranslate2._storage_view import StorageView, checked_view

__all__ = [
    "Wav2Vec2",
    "Wav2Vec2Bert",
    "Whisper",
    "WhisperAlignmentResult",
    "WhisperGenerationResult",
    "WhisperGenerationResultAsync",
]


class _SpeechModel(Model):
    @property
    def num_workers(self) -> int:
        return self._workers

    def encode(self, features: StorageView, to_cpu: bool = False) -> StorageView:
        """The encoder's output, [batch, time, width]."""
        view = checked_view("features", features)
        on_cpu = _arguments.flag("to_cpu", to_cpu)
        model = self._copy_for(view)
        states = self._calls.run(lambda: model.encode_audio(view._array, WATCH))
        output = StorageView(states.to_device("cpu") if on_cpu else states)
        output._derived = {}
        return output

    def _copy_for(self, view: StorageView) -> native.Model:
        return self._copy(view._array.device if view.device != "cpu" else None)


class Wav2Vec2(_SpeechModel):
    """`encode` takes samples, [batch, 1, time], and gives the logits for CTC decoding."""

    _kind = "wav2vec2"


class Wav2Vec2Bert(_SpeechModel):
    """`encode` takes features, [batch, time, size], and gives the logits for CTC decoding."""

    _kind = "wav2vec2_bert"


class Whisper(_SpeechModel):
    """Its methods take log-mel features, [batch, n_mels, frames], or what `encode` made of them."""

    _kind = "whisper"

    @property
    def is_multilingual(self) -> bool:
        return bool(self._facts["multilingual"])

    @property
    def n_mels(self) -> int:
        return int(self._facts["mel_bins"])

    @property
    def num_languages(self) -> int:
        return int(self._facts["languages"])

    def generate(
        self,
        features: StorageView,
        prompts: Sequence[Tokens] | Sequence[Ids],
        *,
        asynchronous: bool = False,
        beam_size: int = 5,
        patience: float = 1,
        num_hypotheses: int = 1,
        length_penalty: float = 1,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        max_length: int = 448,
        return_scores: bool = False,
        return_logits_vocab: bool = False,
        return_no_speech_prob: bool = False,
        max_initial_timestamp_index: int = 50,
        suppress_blank: bool = True,
        suppress_tokens: Ids | None = [-1],  # noqa: B006
        sampling_topk: int = 1,
        sampling_temperature: float = 1,
    ) -> list[Any]:
        """A WhisperGenerationResult for each window, or a WhisperGenerationResultAsync."""
        options = self._options(locals(), "features", "prompts")
        sequences = _arguments.list_of(_arguments.tokens_or_ids)("prompts", prompts)
        view = checked_view("features", features)
        if options["asynchronous"] and view._derived is None:  # its owner may reuse the memory
            view = StorageView(view._array.copy())
        model = self._copy_for(view)

        def work() -> list[WhisperGenerationResult]:
            results = model.transcribe(self._heard(model, view), sequences, options, WATCH)
            return list(map(WhisperGenerationResult._of, results))

        return self._batch(work, len(sequences), options, WhisperGenerationResultAsync)

    def detect_language(self, features: StorageView) -> list[list[tuple[str, float]]]:
        """For each window, the languages' tokens with their probabilities, likeliest first."""
        view = checked_view("features", features)
        model = self._copy_for(view)
        if not self.is_multilingual:
            raise RunError("the model knows only English, so it can't detect a language")
        return self._calls.run(lambda: model.detect_language(self._heard(model, view), WATCH))

    def align(
        self,
        features: StorageView,
        start_sequence: Ids,
        text_tokens: Sequence[Ids],
        num_frames: int | Sequence[int],
        *,
        median_filter_width: int = 7,
    ) -> list[WhisperAlignmentResult]:
        """Finds when each token of each window's text is spoken."""
        view = checked_view("features", features)
        start = _arguments.ids("start_sequence", start_sequence)
        texts = _arguments.id_lists("text_tokens", text_tokens)
        given = _arguments.one_or_more_counts("num_frames", num_frames)
        frames = [given] * len(texts) if isinstance(given, int) else given
        width = _arguments.count("median_filter_width", median_filter_width)
        model = self._copy_for(view)
        if not texts:
            return []
        if len(frames) != len(texts):
            raise ArgumentError(f"num_frames has {len(frames)} entries for {len(texts)} texts")
        results = self._calls.run(
            lambda: model.align(self._heard(model, view), start, texts, frames, width, WATCH)
        )
        return [WhisperAlignmentResult(*result) for result in results]

    @staticmethod
    def _heard(model: native.Model, view: StorageView) -> native.Heard:
        """The keys and values of cross-attention, made once for each output of `encode`."""
        known = {} if view._derived is None else view._derived
        if model.number not in known:
            known[model.number] = model.listen(view._array, WATCH)
        return known[model.number]


__dir__ = publish(__name__)
