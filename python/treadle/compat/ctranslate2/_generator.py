"""Language models."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import aclosing
from typing import Any

from treadle.compat.ctranslate2 import _arguments, _streams
from treadle.compat.ctranslate2._arguments import EndToken, Tokens
from treadle.compat.ctranslate2._model import WATCH, Callback, Model
from treadle.compat.ctranslate2._results import (
    AsyncGenerationResult,
    AsyncScoringResult,
    GenerationResult,
    GenerationStepResult,
    ScoringResult,
)
from treadle.compat.ctranslate2._sequences import Inputs, unpadded
from treadle.compat.ctranslate2._storage_view import StorageView

_NEW_TOKENS_ONLY = {"include_prompt_in_result": False}


def _as_batch(prompt: Tokens | Sequence[Tokens]) -> Sequence[object]:
    return [prompt] if len(prompt) > 0 and isinstance(prompt[0], str) else prompt


class Generator(Model):
    """Continues and scores lists of tokens. Threads that share it share its batches."""

    _kind = "generator"

    @property
    def num_generators(self) -> int:
        return self._workers

    def generate_batch(
        self,
        start_tokens: Sequence[Tokens],
        *,
        max_batch_size: int = 0,
        batch_type: str = "examples",
        asynchronous: bool = False,
        beam_size: int = 1,
        patience: float = 1,
        num_hypotheses: int = 1,
        length_penalty: float = 1,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        disable_unk: bool = False,
        suppress_sequences: Sequence[Tokens] | None = None,
        end_token: EndToken = None,
        return_end_token: bool = False,
        max_length: int = 512,
        min_length: int = 0,
        static_prompt: Tokens | None = None,
        cache_static_prompt: bool = True,
        include_prompt_in_result: bool = True,
        return_scores: bool = False,
        return_logits_vocab: bool = False,
        return_alternatives: bool = False,
        min_alternative_expansion_prob: float = 0,
        sampling_topk: int = 1,
        sampling_topp: float = 1,
        sampling_temperature: float = 1,
        callback: Callback | None = None,
    ) -> list[Any]:
        """A GenerationResult for each prompt, or if `asynchronous` an AsyncGenerationResult."""
        options = self._options(locals(), "start_tokens")
        prompts = _arguments.token_lists("start_tokens", start_tokens)
        model = self._copy()

        def work() -> list[GenerationResult]:
            return list(map(GenerationResult._of, model.generate(prompts, options, WATCH)))

        return self._batch(work, len(prompts), options, AsyncGenerationResult)

    def score_batch(
        self,
        tokens: Sequence[Tokens],
        *,
        max_batch_size: int = 0,
        batch_type: str = "examples",
        max_input_length: int = 1024,
        asynchronous: bool = False,
    ) -> list[Any]:
        """Scores each token but the first: ScoringResults, or else AsyncScoringResults."""
        options = self._options(locals(), "tokens")
        sequences = _arguments.token_lists("tokens", tokens)
        model = self._copy()

        def work() -> list[ScoringResult]:
            return [ScoringResult(*score) for score in model.score(sequences, options, WATCH)]

        return self._batch(work, len(sequences), options, AsyncScoringResult)

    def forward_batch(
        self, inputs: Inputs, lengths: StorageView | None = None, *, return_log_probs: bool = False
    ) -> StorageView:
        """The logits, [batch, time, vocabulary], with zeros beyond each input's length."""
        sequences, width = unpadded(inputs, lengths)
        normalize = _arguments.flag("return_log_probs", return_log_probs)
        model = self._copy()
        return StorageView(
            self._calls.run(lambda: model.forward(sequences, width, normalize, WATCH))
        )

    def generate_iterable(
        self,
        start_tokens: Iterable[Tokens],
        max_batch_size: int = 32,
        batch_type: str = "examples",
        **kwargs: Any,
    ) -> Iterator[GenerationResult]:
        """Continues any number of prompts in flat memory, with `generate_batch`'s keywords."""
        yield from _streams.results_of(
            self.generate_batch, [start_tokens], max_batch_size, batch_type, kwargs
        )

    def score_iterable(
        self,
        tokens: Iterable[Tokens],
        max_batch_size: int = 64,
        batch_type: str = "examples",
        **kwargs: Any,
    ) -> Iterator[ScoringResult]:
        """Scores any number of sequences in flat memory, with `score_batch`'s keywords."""
        yield from _streams.results_of(
            self.score_batch, [tokens], max_batch_size, batch_type, kwargs
        )

    def generate_tokens(
        self,
        prompt: Tokens | Sequence[Tokens],
        max_batch_size: int = 0,
        batch_type: str = "examples",
        *,
        max_length: int = 512,
        min_length: int = 0,
        sampling_topk: int = 1,
        sampling_topp: float = 1,
        sampling_temperature: float = 1,
        return_log_prob: bool = False,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        disable_unk: bool = False,
        suppress_sequences: Sequence[Tokens] | None = None,
        end_token: EndToken = None,
        static_prompt: Tokens | None = None,
        cache_static_prompt: bool = True,
        callback: Callback | None = None,
    ) -> Iterator[GenerationStepResult]:
        """Yields the new tokens of one prompt or several. Closing the generator stops it."""
        options = _streams.step_options(locals(), "prompt") | _NEW_TOKENS_ONLY
        yield from _streams.steps_of(self.generate_batch, [_as_batch(prompt)], options)

    async def async_generate_tokens(
        self,
        prompt: Tokens | Sequence[Tokens],
        max_batch_size: int = 0,
        batch_type: str = "examples",
        *,
        max_length: int = 512,
        min_length: int = 0,
        sampling_topk: int = 1,
        sampling_topp: float = 1,
        sampling_temperature: float = 1,
        return_log_prob: bool = False,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        disable_unk: bool = False,
        suppress_sequences: Sequence[Tokens] | None = None,
        end_token: EndToken = None,
        static_prompt: Tokens | None = None,
        cache_static_prompt: bool = True,
        callback: Callback | None = None,
    ) -> AsyncIterator[GenerationStepResult]:
        """As `generate_tokens`, and the event loop runs on while it waits."""
        options = _streams.step_options(locals(), "prompt") | _NEW_TOKENS_ONLY
        steps = _streams.async_steps_of(self.generate_batch, [_as_batch(prompt)], options)
        async with aclosing(steps):
            async for step in steps:
                yield step
