"""Encoder-decoder models."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from treadle import _checks
from treadle._checks import Location
from treadle._errors import ArgumentError
from treadle.compat.ctranslate2 import _arguments, _streams
from treadle.compat.ctranslate2._arguments import EndToken, Options, Tokens
from treadle.compat.ctranslate2._errors import require_pairs
from treadle.compat.ctranslate2._model import WATCH, Callback, Model
from treadle.compat.ctranslate2._results import (
    AsyncScoringResult,
    AsyncTranslationResult,
    ExecutionStats,
    GenerationStepResult,
    ScoringResult,
    TranslationResult,
)

Tokenize = Callable[[str], Tokens]
Detokenize = Callable[[list[str]], str]

_PATHS = ("source_path", "target_path", "output_path")
_prefix_lists = _arguments.optional(_arguments.list_of(_arguments.optional(_arguments.tokens)))


def _file(name: str, path: Location) -> bytes:
    """Absolute, since the library takes "-" for the standard input."""
    return bytes(Path.cwd()) + b"/-" if path == "-" else _checks.path(name, path)


def _check_tokenizers(options: Options, reads_target: bool) -> None:
    """Also makes them check what they return."""
    needed = ["source_tokenize_fn", "target_detokenize_fn"] + ["target_tokenize_fn"] * reads_target
    if 0 < sum(name in options for name in needed) < len(needed):
        raise ArgumentError(f"give all of {', '.join(needed)}, or none")

    def checked(name: str, function: Callable[[Any], object]) -> Callable[[Any], object]:
        check = _arguments.token if name == "target_detokenize_fn" else _arguments.tokens
        return lambda given: check(f"the result of {name}", function(given))

    options |= {name: checked(name, options[name]) for name in needed if name in options}


class Translator(Model):
    """Translates and scores lists of tokens. Threads that share it share its batches."""

    _kind = "translator"

    @property
    def num_translators(self) -> int:
        return self._workers

    def translate_batch(
        self,
        source: Sequence[Tokens],
        target_prefix: Sequence[Tokens | None] | None = None,
        *,
        max_batch_size: int = 0,
        batch_type: str = "examples",
        asynchronous: bool = False,
        beam_size: int = 2,
        patience: float = 1,
        num_hypotheses: int = 1,
        length_penalty: float = 1,
        coverage_penalty: float = 0,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        disable_unk: bool = False,
        suppress_sequences: Sequence[Tokens] | None = None,
        end_token: EndToken = None,
        return_end_token: bool = False,
        prefix_bias_beta: float = 0,
        max_input_length: int = 1024,
        max_decoding_length: int = 256,
        min_decoding_length: int = 1,
        use_vmap: bool = False,
        return_scores: bool = False,
        return_logits_vocab: bool = False,
        return_attention: bool = False,
        return_alternatives: bool = False,
        min_alternative_expansion_prob: float = 0,
        sampling_topk: int = 1,
        sampling_topp: float = 1,
        sampling_temperature: float = 1,
        replace_unknowns: bool = False,
        callback: Callback | None = None,
    ) -> list[Any]:
        """A TranslationResult for each source, or if `asynchronous` an AsyncTranslationResult."""
        options = self._options(locals(), "source", "target_prefix")
        sources = _arguments.token_lists("source", source)
        prefixes = [prefix or [] for prefix in _prefix_lists("target_prefix", target_prefix) or []]
        if sources and prefixes:
            require_pairs(sources, "target_prefix", prefixes)
        model = self._copy()

        def work() -> list[TranslationResult]:
            results = model.translate(sources, prefixes, options, WATCH)
            return list(map(TranslationResult._of, results))

        return self._batch(work, len(sources), options, AsyncTranslationResult)

    def score_batch(
        self,
        source: Sequence[Tokens],
        target: Sequence[Tokens],
        *,
        max_batch_size: int = 0,
        batch_type: str = "examples",
        max_input_length: int = 1024,
        offset: int = 0,
        asynchronous: bool = False,
    ) -> list[Any]:
        """A ScoringResult for each pair, or if `asynchronous` an AsyncScoringResult."""
        options = self._options(locals(), "source", "target")
        sources = _arguments.token_lists("source", source)
        targets = _arguments.token_lists("target", target)
        require_pairs(sources, "target", targets)
        model = self._copy()

        def work() -> list[ScoringResult]:
            scores = model.score_pairs(sources, targets, options, WATCH)
            return [ScoringResult(*score) for score in scores]

        return self._batch(work, len(sources), options, AsyncScoringResult)

    def translate_file(
        self,
        source_path: Location,
        output_path: Location,
        target_path: Location | None = None,
        *,
        max_batch_size: int = 32,
        read_batch_size: int = 0,
        batch_type: str = "examples",
        beam_size: int = 2,
        patience: float = 1,
        num_hypotheses: int = 1,
        length_penalty: float = 1,
        coverage_penalty: float = 0,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        disable_unk: bool = False,
        suppress_sequences: Sequence[Tokens] | None = None,
        end_token: EndToken = None,
        prefix_bias_beta: float = 0,
        max_input_length: int = 1024,
        max_decoding_length: int = 256,
        min_decoding_length: int = 1,
        use_vmap: bool = False,
        with_scores: bool = False,
        sampling_topk: int = 1,
        sampling_topp: float = 1,
        sampling_temperature: float = 1,
        replace_unknowns: bool = False,
        source_tokenize_fn: Tokenize | None = None,
        target_tokenize_fn: Tokenize | None = None,
        target_detokenize_fn: Detokenize | None = None,
    ) -> ExecutionStats:
        """Writes a line for each hypothesis. `target_path` holds a prefix for each source."""
        options = self._options(locals(), *_PATHS)
        _check_tokenizers(options, reads_target=target_path is not None)
        source, output = _file("source_path", source_path), _file("output_path", output_path)
        target = None if target_path is None else _file("target_path", target_path)
        model = self._copy()
        return ExecutionStats(
            *self._calls.run(lambda: model.translate_file(source, target, output, options, WATCH))
        )

    def score_file(
        self,
        source_path: Location,
        target_path: Location,
        output_path: Location,
        *,
        max_batch_size: int = 32,
        read_batch_size: int = 0,
        batch_type: str = "examples",
        max_input_length: int = 1024,
        offset: int = 0,
        with_tokens_score: bool = False,
        source_tokenize_fn: Tokenize | None = None,
        target_tokenize_fn: Tokenize | None = None,
        target_detokenize_fn: Detokenize | None = None,
    ) -> ExecutionStats:
        """Writes a line for each pair: the mean log-probability, " ||| ", and the target."""
        options = self._options(locals(), *_PATHS)
        _check_tokenizers(options, reads_target=True)
        source, target, output = map(_file, _PATHS, (source_path, target_path, output_path))
        model = self._copy()
        return ExecutionStats(
            *self._calls.run(lambda: model.score_file(source, target, output, options, WATCH))
        )

    def translate_iterable(
        self,
        source: Iterable[Tokens],
        target_prefix: Iterable[Tokens] | None = None,
        max_batch_size: int = 32,
        batch_type: str = "examples",
        **kwargs: Any,
    ) -> Iterator[TranslationResult]:
        """Translates any number of sources in flat memory, with `translate_batch`'s keywords."""
        inputs = [source] if target_prefix is None else [source, target_prefix]
        yield from _streams.results_of(
            self.translate_batch, inputs, max_batch_size, batch_type, kwargs
        )

    def score_iterable(
        self,
        source: Iterable[Tokens],
        target: Iterable[Tokens],
        max_batch_size: int = 64,
        batch_type: str = "examples",
        **kwargs: Any,
    ) -> Iterator[ScoringResult]:
        """Scores any number of pairs in flat memory, with `score_batch`'s keywords."""
        yield from _streams.results_of(
            self.score_batch, [source, target], max_batch_size, batch_type, kwargs
        )

    def generate_tokens(
        self,
        source: Tokens,
        target_prefix: Tokens | None = None,
        *,
        max_decoding_length: int = 256,
        min_decoding_length: int = 1,
        sampling_topk: int = 1,
        sampling_topp: float = 1,
        sampling_temperature: float = 1,
        return_log_prob: bool = False,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        disable_unk: bool = False,
        suppress_sequences: Sequence[Tokens] | None = None,
        end_token: EndToken = None,
        max_input_length: int = 1024,
        use_vmap: bool = False,
    ) -> Iterator[GenerationStepResult]:
        """Yields one source's translation token by token. Closing the generator stops it."""
        options = _streams.step_options(locals(), "source", "target_prefix")
        yield from _streams.steps_of(self.translate_batch, [[source], [target_prefix]], options)
