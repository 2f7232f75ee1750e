"""The shape of a JSON value: the path and the type of each of its leaves."""

from collections.abc import Iterator

# Objects whose keys are data: labels, and the texts of tokens.
_KEYED_BY_DATA = (".scores", ".logprobs.top_logprobs[]")
# Strings that clients compare.
_TAGS = (".object", ".type", ".code", ".param", ".role", ".task")
_TYPES = {str: "a string", int: "a number", float: "a number", bool: "a bool", type(None): "null"}


def shape_of(value: object, path: str = "") -> Iterator[str]:
    """An empty list or object has no leaves, so a sample must fill each one that matters."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from shape_of(item, f"{path}.{'*' if path.endswith(_KEYED_BY_DATA) else key}")
    elif isinstance(value, list):
        for item in value:
            yield from shape_of(item, f"{path}[]")
    elif isinstance(value, str) and path.endswith(_TAGS):
        yield f'{path} as "{value}"'
    else:
        yield f"{path} as {_TYPES[type(value)]}"
