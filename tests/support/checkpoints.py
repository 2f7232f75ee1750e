"""Reads and edits the header of a model folder's safetensors file."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

Header = dict[str, Any]


def read_header(folder: str | Path) -> tuple[Header, int]:
    """The header, and where the data starts."""
    with (Path(folder) / "model.safetensors").open("rb") as file:
        return json.loads(file.read(int.from_bytes(file.read(8), "little"))), file.tell()


def edit_checkpoint(folder: str | Path, edit: Callable[[Header, bytearray], object]) -> str | Path:
    """Calls `edit(header, data)`, and saves what it changes."""
    path = Path(folder) / "model.safetensors"
    header, start = read_header(folder)
    data = bytearray(path.read_bytes()[start:])
    edit(header, data)
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder


def named(header: Header, ending: str) -> str:
    (name,) = (name for name in header if name.endswith(ending))
    return name


def rename(folder: str | Path, ending: str, name: str) -> str | Path:
    def edit(header: Header, _: bytearray) -> None:
        header[name] = header.pop(named(header, ending))

    return edit_checkpoint(folder, edit)


def name_patterns(folder: str | Path) -> list[str]:
    """The names of the weights, with N for the number of a layer."""
    names = (name for name in read_header(folder)[0] if name.endswith(".weight"))
    return sorted({re.sub(r"(^|\+)(\D*)\.\d+\.", r"\1\2.N.", name) for name in names})
