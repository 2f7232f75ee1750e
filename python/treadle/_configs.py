"""Configs in tiny-cuda-nn's format, on their way to the native module as text."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from treadle import _checks
from treadle._errors import ArgumentError, FileError, FormatError, NotFoundError

# A dict, JSON text, or the path of a JSON file. Text and files may have comments.
Config: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]

_MAX_FILE_BYTES = 1 << 20


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _file_text(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        kind = NotFoundError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"{path:.200}: cannot read the config: {error.strerror}") from None
    if len(data) > _MAX_FILE_BYTES:
        raise FormatError(f"{path}: a config may have {_MAX_FILE_BYTES} bytes")
    return data.decode(json.detect_encoding(data), errors="replace")


def text_of(name: str, config: object) -> str:
    if isinstance(config, Mapping):
        try:
            return json.dumps(config, default=_plain, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise ArgumentError(f"{name} can't be written as JSON: {error}") from None
    if isinstance(config, str) and "{" in config:
        return _checks.text(name, config).removeprefix("\ufeff")
    if isinstance(config, str | os.PathLike):
        return _file_text(os.fsdecode(_checks.path(name, config)))
    raise _checks.wrong_type(name, "a dict, JSON text or a path", config)
