"""The keyword options of the tasks. Each field carries the check that its value must pass."""

import difflib
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, TypedDict, get_type_hints

from treadle import _checks
from treadle._checks import Location, flag, integer, number, one_of, text
from treadle._errors import ArgumentTypeError
from treadle._results import TokenEvent


def _token_callback(name: str, value: object) -> Callable[[dict[str, Any]], bool]:
    if not callable(value):
        raise _checks.wrong_type(name, "a function of a TokenEvent", value)
    return lambda fields: bool(value(TokenEvent(**fields)))


class ModelOptions(TypedDict, total=False):
    device: Annotated[str, text]
    compute_type: Annotated[str, text]
    threads: Annotated[int | None, integer]
    adapter: Annotated[Location | None, _checks.name_or_path]
    tokenizer: Annotated[Location | None, _checks.name_or_path]
    files: Annotated[Mapping[str, bytes] | None, _checks.file_contents]
    cache_bytes: Annotated[int | None, _checks.byte_count]


class AllModelOptions(ModelOptions, total=False):
    """With those that only a `Generator` can use."""

    adapters: Annotated[
        Mapping[str, Location] | None,
        _checks.mapping(text, _checks.name_or_path, "a dict from names to adapters"),
    ]
    draft_model: Annotated[Location | None, _checks.name_or_path]
    tensor_parallel: Annotated[bool | None, flag]


class LoraOptions(TypedDict, total=False):
    rank: Annotated[int | None, integer]
    alpha: Annotated[float | None, number]
    dropout: Annotated[float | None, number]
    targets: Annotated[str | Iterable[str] | None, _checks.texts]
    adapter: Annotated[Location | None, _checks.name_or_path]
    compute_type: Annotated[str, text]
    device: Annotated[str, text]


class EncodeOptions(TypedDict, total=False):
    add_special_tokens: Annotated[bool, flag]
    target: Annotated[bool, flag]
    max_tokens: Annotated[int | None, integer]


class LanguageOptions(TypedDict, total=False):
    source_language: Annotated[str | None, text]
    target_language: Annotated[str | None, text]
    prompt: Annotated[str | None, text]


class SearchOptions(TypedDict, total=False):
    """Those of `DecodingOptions` that transcription takes too."""

    beam_size: Annotated[int | None, integer]
    max_new_tokens: Annotated[int | None, integer]
    min_new_tokens: Annotated[int | None, integer]
    temperature: Annotated[float | None, number]
    top_k: Annotated[int | None, integer]
    top_p: Annotated[float | None, number]
    seed: Annotated[int | None, _checks.unsigned_64]
    length_penalty: Annotated[float | None, number]
    repetition_penalty: Annotated[float | None, number]
    frequency_penalty: Annotated[float | None, number]
    presence_penalty: Annotated[float | None, number]
    logit_bias: Annotated[
        Mapping[int, float] | None, _checks.mapping(integer, number, "a dict from ids to numbers")
    ]
    no_repeat_ngram_size: Annotated[int | None, integer]
    early_stopping: Annotated[bool | Literal["never"] | None, one_of(True, False, "never")]
    suppress_tokens: Annotated[Iterable[int] | None, _checks.token_ids]
    suppress_sequences: Annotated[Iterable[Iterable[int]] | None, _checks.token_sequences]
    policy: Annotated[
        Literal["transformers", "ctranslate2"] | None, one_of("transformers", "ctranslate2")
    ]
    patience: Annotated[float | None, number]


class DecodingOptions(SearchOptions, total=False):
    """The keywords that steer decoding. One that is absent or None takes the model's default.

    beam_size: The hypotheses that beam search keeps; 1 is greedy.
    max_new_tokens, min_new_tokens: Limits on the length of each output.
    temperature: 0 is greedy or beam search; above 0 samples.
    top_k, top_p: Sample from the k likeliest tokens (0 is all), or the fewest that hold p.
    seed: Makes sampling repeatable.
    length_penalty: Beam search divides a score by the length to this power.
    repetition_penalty: Above 1, makes tokens that have appeared less likely.
    frequency_penalty: Taken off a token's logit for each time that it has been generated.
    presence_penalty: Taken off a token's logit once it has been generated.
    logit_bias: Added to the logits of these token ids, from -100 to 100.
    no_repeat_ngram_size: No run of this many tokens appears twice.
    early_stopping: When beam search ends: True, False or "never", as in Transformers.
    suppress_tokens: Ids that are never generated.
    suppress_sequences: Lists of ids that are never generated in a row.
    policy: Whose conventions the search follows: "transformers" or "ctranslate2".
    patience: Beam search ends once `beam_size` times this many hypotheses are finished.

    The rest are for `Translator` and `Generator` only.

    stop: A string or several; the output ends just before the first to appear.
    end_tokens: The ids that end an output, in place of the model's.
    allowed_tokens: Only these ids and the end tokens are generated.
    num_hypotheses: How many of the best hypotheses, or of independent samples, a result holds.
    alternatives: They begin with the likeliest different tokens, and are completed one by one.
    min_alternative_prob: Leaves out the alternatives that begin with a less likely token.
    return_end_token, return_log_probs, return_logits: Put these in the result too.
    on_token: Called with a `TokenEvent` for each token. If it returns True, that output ends.
    """

    stop: Annotated[str | Iterable[str] | None, _checks.texts]
    end_tokens: Annotated[Iterable[int] | None, _checks.token_ids]
    allowed_tokens: Annotated[Iterable[int] | None, _checks.token_ids]
    num_hypotheses: Annotated[int | None, integer]
    alternatives: Annotated[bool | None, flag]
    min_alternative_prob: Annotated[float | None, number]
    return_end_token: Annotated[bool | None, flag]
    return_log_probs: Annotated[bool | None, flag]
    return_logits: Annotated[bool | None, flag]
    on_token: Annotated[Callable[[TokenEvent], object] | None, _token_callback]


class GenerationOptions(DecodingOptions, total=False):
    """The keywords that steer a `Generator`, besides those of `DecodingOptions`.

    From `reuse_prefix` on, none changes the output.

    top_log_probs: How many of the likeliest tokens to return for each place, up to 20.
    static_prompt: Text before every prompt, which the model reads once and remembers.
    adapter: One of the names in the model's `adapters`.
    reuse_prefix: Skip what an earlier request with this option has read or written. Chats do.
    prompt_lookup: Guess the next tokens from what followed the last few earlier in the text.
    draft_tokens: The most that a step guesses (8), by lookup or with the model's `draft_model`.
    """

    static_prompt: Annotated[str | None, text]
    top_log_probs: Annotated[int | None, integer]
    adapter: Annotated[str | None, text]
    reuse_prefix: Annotated[bool | None, flag]
    prompt_lookup: Annotated[bool | None, flag]
    draft_tokens: Annotated[int | None, integer]


class TranslationOptions(DecodingOptions, total=False):
    """The keywords that steer translation, besides those of `DecodingOptions`.

    target_prefix: What the translations begin with: one string for all, or one for each text.
    prefix_bias: Between 0 and 1, a prefix is only favoured: its next token gets this share of the
        probability.
    coverage_penalty: Weighs, in the score, the log of the attention that each source token got.
    use_vocabulary_map: Keep to the tokens that a CTranslate2 model's vmap.txt lists for the source.
    replace_unknowns: Replace an unknown token by the piece of the source that it attended to most.
    return_attention: Put the attention, and the source's ids, in the result.
    """

    target_prefix: Annotated[str | Iterable[str] | None, _checks.texts]
    prefix_bias: Annotated[float | None, number]
    coverage_penalty: Annotated[float | None, number]
    use_vocabulary_map: Annotated[bool | None, flag]
    replace_unknowns: Annotated[bool | None, flag]
    return_attention: Annotated[bool | None, flag]


class AllTranslationOptions(TranslationOptions, LanguageOptions, total=False):
    """With those that `Translator.translate` names in its signature."""

    split_sentences: Annotated[bool, flag]


class TranscriptionOptions(SearchOptions, total=False):
    """The keywords that steer transcription, besides those of `DecodingOptions` up to `patience`.

    task: "transcribe", or "translate" into English.
    prompt: Text that suggests spellings and style, as if it had just been said.
    timestamps: If False, each window of up to 30 seconds is one segment.
    skip_silence: If False, silence and steady noise go to the model too.
    condition_on_previous_text: If True, each window sees the text before it, which is slower.
    fallback_temperatures: Tried in turn on a window that fails one of the next two tests.
    compression_ratio_threshold: Text that compresses better than this (2.4) is a loop.
    log_prob_threshold: An average log-probability below this (-1) is a failure.
    no_speech_threshold: A failed window with a higher no-speech probability (0.6) is dropped.
    """

    task: Annotated[Literal["transcribe", "translate"], one_of("transcribe", "translate")]
    prompt: Annotated[str | None, text]
    timestamps: Annotated[bool, flag]
    skip_silence: Annotated[bool, flag]
    condition_on_previous_text: Annotated[bool, flag]
    fallback_temperatures: Annotated[Iterable[float], _checks.number_list]
    compression_ratio_threshold: Annotated[float, number]
    log_prob_threshold: Annotated[float, number]
    no_speech_threshold: Annotated[float, number]


class SpeechOptions(TranscriptionOptions, total=False):
    """With the two that `Transcriber`'s methods name in their signatures."""

    language: Annotated[str | None, text]
    word_timestamps: Annotated[bool, flag]


@functools.cache
def _checks_of(kind: type) -> dict[str, _checks.Check[object]]:
    fields = get_type_hints(kind, include_extras=True)
    return {name: annotation.__metadata__[0] for name, annotation in fields.items()}


def checked(kind: type, options: Mapping[str, object]) -> dict[str, object]:
    """The options that are not None, each checked against its field in the TypedDict `kind`."""
    checks = _checks_of(kind)
    for name in options:
        if name not in checks:
            similar = difflib.get_close_matches(name, checks, n=1)
            hint = f"did you mean {similar[0]!r}?" if similar else f"use {', '.join(checks)}"
            raise ArgumentTypeError(f"unknown keyword {name!r}; {hint}")
    return {name: checks[name](name, value) for name, value in options.items() if value is not None}
