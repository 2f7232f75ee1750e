"""treadle/c_api.h through ctypes, as another language would bind it."""

import ctypes
import json
import re
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from support.resources import ROOT

HEADER = (ROOT / "include/treadle/c_api.h").read_text()
CONSTANTS = {name: int(value) for name, value in re.findall(r"TREADLE_(\w+) = (\d+)", HEADER)}

LogHandler = CFUNCTYPE(None, c_void_p, c_int, c_char_p)
Cancelled = CFUNCTYPE(c_int, c_void_p)
Progress = CFUNCTYPE(None, c_void_p, c_double, c_double)
Text = CFUNCTYPE(None, c_void_p, c_size_t, c_void_p, c_size_t)


class Monitor(ctypes.Structure):
    _fields_ = (
        ("context", c_void_p),
        ("cancelled", Cancelled),
        ("progress", Progress),
        ("text", Text),
    )


class FailureError(Exception):
    """Its message is the status's name, and then the library's message."""


def strings(texts: Sequence[str | None]) -> Any:
    return (c_char_p * len(texts))(*(None if text is None else text.encode() for text in texts))


class Library:
    def __init__(self, program: str) -> None:
        self.c = ctypes.CDLL(str(Path(program).parents[1] / "lib/libtreadle.so"))
        self.c.treadle_version.restype = self.c.treadle_last_error.restype = c_char_p
        self.c.treadle_results_count.restype = c_size_t
        self.c.treadle_result_text.restype = self.c.treadle_result_json.restype = c_void_p
        self.c.treadle_result_embedding.restype = POINTER(ctypes.c_float)

    def made_by(self, function: Callable[..., int], *arguments: object) -> c_void_p:
        made = c_void_p(1)
        status = function(*arguments, byref(made))
        if status == CONSTANTS["OK"]:
            return made
        assert made.value is None
        name = next(name for name, value in CONSTANTS.items() if value == status and "ERR" in name)
        raise FailureError(f"{name}: {self.c.treadle_last_error().decode()}")

    def load(
        self, task: str, name: object, monitor: Monitor | None = None, **options: object
    ) -> c_void_p:
        arguments = CONSTANTS[task], str(name).encode(), json.dumps(options).encode()
        return self.made_by(self.c.treadle_load, *arguments, monitor and byref(monitor))

    def call(
        self, name: str, *arguments: object, monitor: Monitor | None = None, **options: object
    ) -> list[dict[str, Any]]:
        """Lists of strings and counts are converted. Each result has the parts that aren't null."""
        converted = [
            strings(each)
            if isinstance(each, list)
            else c_size_t(each)
            if type(each) is int
            else each
            for each in arguments
        ]
        encoded = json.dumps(options).encode() if options else None
        function = getattr(self.c, f"treadle_{name}")
        results = self.made_by(function, *converted, encoded, monitor and byref(monitor))
        count = self.c.treadle_results_count(results)
        parts = [self.parts_of(results, index) for index in range(count + 1)]
        self.c.treadle_results_free(results)
        assert parts.pop() == {}
        return parts

    def parts_of(self, results: c_void_p, index: int) -> dict[str, Any]:
        size = c_size_t()
        place = (results, c_size_t(index), byref(size))
        parts: dict[str, Any] = {}
        if text := self.c.treadle_result_text(*place):
            parts["text"] = ctypes.string_at(text, size.value).decode()
        if text := self.c.treadle_result_json(*place):
            parts["json"] = json.loads(ctypes.string_at(text, size.value))
        if values := self.c.treadle_result_embedding(*place):
            parts["embedding"] = values[: size.value]
        return parts
