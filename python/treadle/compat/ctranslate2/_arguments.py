"""Checks arguments as leniently as CTranslate2's bindings do, and copies them to plain values.

Whether a value makes sense is the library's to say.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from treadle import _checks
from treadle._checks import Check, number, wrong_type
from treadle._errors import ArgumentError, ArgumentTypeError

T = TypeVar("T")
Tokens = Sequence[str]
Ids = Sequence[int]
EndToken = str | Tokens | Ids | None
Options = dict[str, Any]

_LARGEST = 2**31 - 1


def integer(name: str, value: Any) -> int:
    """A limit beyond 32 bits is as good as none."""
    try:
        return max(-_LARGEST, min(operator.index(value), _LARGEST))
    except TypeError:
        raise wrong_type(name, "an integer", value) from None


def count(name: str, value: object) -> int:
    if (whole := integer(name, value)) < 0:
        raise ArgumentTypeError(f"{name} can't be negative, but is {value}")
    return whole


def flag(name: str, value: object) -> bool:
    if not hasattr(value, "__bool__"):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def token(name: str, value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    return _checks.text(name, value)


def is_list(values: object) -> bool:
    return hasattr(values, "__getitem__") and not isinstance(values, str | bytes | Mapping)


def list_of(check: Check[T]) -> Check[list[T]]:
    def check_each(name: str, values: Any) -> list[T]:
        if not is_list(values) or not hasattr(values, "__iter__"):
            raise wrong_type(name, "a list", values)
        each = f"each of {name}"
        return [check(each, value) for value in values]

    return check_each


def optional(check: Check[T]) -> Check[T | None]:
    return lambda name, value: None if value is None else check(name, value)


tokens = list_of(token)
ids = list_of(count)
token_lists = list_of(tokens)
id_lists = list_of(ids)


def tokens_or_ids(name: str, values: Any) -> list[str] | list[int]:
    items = list_of(lambda _, item: item)(name, values)
    return tokens(name, items) if items and isinstance(items[0], str | bytes) else ids(name, items)


def one_or_more_counts(name: str, value: object) -> int | list[int]:
    several = is_list(value) and getattr(value, "ndim", 1) > 0
    return ids(name, value) if several else count(name, value)


def batch_type(name: str, value: object) -> str:
    if (chosen := token(name, value)) not in ("examples", "tokens"):
        raise ArgumentError(f"{name} must be examples or tokens, not {chosen!r}")
    return chosen


def _end_token(name: str, value: object) -> list[str] | list[int] | None:
    if isinstance(value, str):
        return [token(name, value)] if value else None
    return tokens_or_ids(name, value)


def _function(name: str, value: object) -> Callable[..., object]:
    if not callable(value):
        raise wrong_type(name, "a function", value)
    return value


def _named(check: Check[object], names: str) -> dict[str, Check[object]]:
    return dict.fromkeys(names.split(), check)


_KEYWORDS = {
    **_named(count, "max_batch_size read_batch_size beam_size num_hypotheses sampling_topk"),
    **_named(count, "max_input_length max_decoding_length min_decoding_length offset"),
    **_named(count, "max_length min_length no_repeat_ngram_size max_initial_timestamp_index"),
    **_named(number, "patience length_penalty coverage_penalty repetition_penalty sampling_topp"),
    **_named(number, "sampling_temperature prefix_bias_beta min_alternative_expansion_prob"),
    **_named(flag, "asynchronous disable_unk use_vmap replace_unknowns suppress_blank"),
    **_named(flag, "return_end_token return_scores return_logits_vocab return_attention"),
    **_named(flag, "return_alternatives return_no_speech_prob with_scores with_tokens_score"),
    **_named(flag, "cache_static_prompt include_prompt_in_result"),
    **_named(optional(_function), "source_tokenize_fn target_tokenize_fn target_detokenize_fn"),
    "callback": optional(_function),
    "batch_type": batch_type,
    "end_token": optional(_end_token),
    "static_prompt": optional(tokens),
    "suppress_sequences": optional(token_lists),
    "suppress_tokens": optional(list_of(integer)),
}


def keywords(arguments: Mapping[str, object], *inputs: str) -> Options:
    """A method's `locals()` but for `self` and its `inputs`, checked. None is left out."""
    checked = {
        name: _KEYWORDS[name](name, value)
        for name, value in arguments.items()
        if name != "self" and name not in inputs
    }
    return {name: value for name, value in checked.items() if value is not None}
