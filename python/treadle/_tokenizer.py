"""Text to token ids and back."""

import os
from collections.abc import Mapping
from typing import Self

import numpy.typing as npt

from treadle import _checks, _native
from treadle._chat import Messages, native_chat
from treadle._checks import Location
from treadle._options import EncodeOptions, checked


class Tokenizer:
    """A model's tokenizer, loaded without its weights."""

    def __init__(self, model: Location) -> None:
        """`model` is a folder, or a Hugging Face model as "name" or "name@revision"."""
        location = _checks.path("model", model)
        self._model = os.fsdecode(location)
        self._native = _native.Tokenizer(location)

    def encode(
        self,
        text: str,
        *,
        add_special_tokens: bool = True,
        target: bool = False,
        max_tokens: int | None = None,
    ) -> list[int]:
        """The ids of `text`.

        target: Encode as the target side of a translation, for models with two vocabularies.
        max_tokens: Drop the end of the text to fit this count, special tokens included.
        """
        options = {
            "add_special_tokens": add_special_tokens,
            "target": target,
            "max_tokens": max_tokens,
        }
        return self._native.encode(_checks.text("text", text), checked(EncodeOptions, options))

    def encode_pair(
        self,
        first: str,
        second: str,
        *,
        add_special_tokens: bool = True,
        max_tokens: int | None = None,
    ) -> tuple[list[int], list[int]]:
        """The ids of two texts as one input, and each token's type.

        max_tokens: Shorten the longer text first to fit this count, special tokens included.
        """
        options = {"add_special_tokens": add_special_tokens, "max_tokens": max_tokens}
        texts = _checks.text("first", first), _checks.text("second", second)
        return self._native.encode_pair(*texts, checked(EncodeOptions, options))

    def decode(self, ids: npt.ArrayLike, *, skip_special_tokens: bool = True) -> str:
        """The text of `ids`. Bytes that form no character become U+FFFD."""
        return self._native.decode(
            _checks.token_ids("ids", ids), _checks.flag("skip_special_tokens", skip_special_tokens)
        )

    def render_chat(
        self,
        messages: Messages,
        *,
        add_generation_prompt: bool = True,
        chat_template: str | None = None,
        variables: Mapping[str, object] | None = None,
    ) -> str:
        """The prompt that the model's chat template makes of dicts with "role" and "content".

        add_generation_prompt: End with the start of the assistant's turn.
        chat_template: A Jinja template to use in place of the model's.
        variables: Further variables for the template, such as {"enable_thinking": False}.
        """
        chat = native_chat(messages, add_generation_prompt, chat_template, variables)
        return self._native.render_chat(chat)

    def encode_chat(
        self,
        messages: Messages,
        *,
        add_generation_prompt: bool = True,
        chat_template: str | None = None,
        variables: Mapping[str, object] | None = None,
    ) -> list[int]:
        """The ids of that prompt. Special tokens in `messages` and `variables` stay plain text."""
        chat = native_chat(messages, add_generation_prompt, chat_template, variables)
        return self._native.encode_chat(chat)

    def token_to_id(self, token: str) -> int | None:
        """None if the vocabulary has no such token."""
        return self._native.token_to_id(_checks.text("token", token))

    def id_to_token(self, id: int) -> str | None:
        """None if no token has this id."""
        return self._native.id_to_token(_checks.integer("id", id))

    @property
    def vocabulary_size(self) -> int:
        return self._native.vocabulary_size()

    def __repr__(self) -> str:
        return f"treadle.Tokenizer({self._model!r})"

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._model,)
