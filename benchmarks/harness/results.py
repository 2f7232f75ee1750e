"""Files of results: a JSON list, with an object for each row."""

import json
from pathlib import Path
from typing import Any

Result = dict[str, Any]


def read_results(paths: list[Path]) -> dict[str, Result]:
    """By name. A row in a later file takes the place of the same row in an earlier one."""
    return {row["name"]: row for path in paths for row in json.loads(path.read_text("utf-8"))}


def write_whole(path: Path, text: str) -> None:
    """An interruption leaves the file as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(text + "\n", "utf-8")
    partial.replace(path)
