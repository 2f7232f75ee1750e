"""Checks the arguments that describe a chat."""

import json
from collections.abc import Iterable, Mapping

from treadle import _checks
from treadle._errors import ArgumentError, ArgumentTypeError

Messages = Iterable[Mapping[str, str]]

_KEYS = ("role", "content")


def _message(name: str, message: object) -> tuple[str, str]:
    if not isinstance(message, Mapping):
        raise _checks.wrong_type(name, 'a dict with "role" and "content"', message)
    for key in _KEYS:
        if key not in message:
            raise ArgumentError(f'{name} has no "{key}"')
    for key, value in message.items():
        # Clients of chat servers write None for what a message lacks.
        if key not in _KEYS and value is not None:
            raise ArgumentError(f'{name} has the key {key!r}; give only "role" and "content"')
    role, content = (_checks.text(f'{name}["{key}"]', message[key]) for key in _KEYS)
    return role, content


def _template(chat_template: object) -> str:
    if chat_template is None:
        return ""
    if not (source := _checks.text("chat_template", chat_template)):
        raise ArgumentError("chat_template is empty; give a template, or None for the model's")
    return source


def _variables(variables: object) -> str:
    if variables is None:
        return ""
    if not isinstance(variables, Mapping):
        raise _checks.wrong_type("variables", "a dict", variables)
    named = {_checks.text("a key of variables", key): value for key, value in variables.items()}
    try:
        text = json.dumps(named, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        kind = ArgumentTypeError if isinstance(error, TypeError) else ArgumentError
        raise kind(f"variables must hold only what JSON can: {error}") from None
    return _checks.text("variables", text)


def native_chat(
    messages: object, add_generation_prompt: object, chat_template: object, variables: object
) -> tuple[list[tuple[str, str]], bool, str, str]:
    """A chat as the native module takes it; see python/native/chat.h."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise _checks.wrong_type("messages", 'a list of dicts with "role" and "content"', messages)
    return (
        [_message(f"messages[{index}]", message) for index, message in enumerate(messages)],
        _checks.flag("add_generation_prompt", add_generation_prompt),
        _template(chat_template),
        _variables(variables),
    )
