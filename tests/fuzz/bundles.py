"""The fuzzers' inputs, in the format that files.h describes."""

import json
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

Files = dict[str, Any]  # bytes, text, or a value to save as JSON


def _encoded(content: Any) -> bytes:
    if isinstance(content, bytes):
        return content
    if isinstance(content, str):
        return content.encode()
    return json.dumps(content, separators=(",", ":"), ensure_ascii=False).encode()


def bundle(files: Files) -> bytes:
    return b"".join(b"@@ %b\n%b\n" % (name.encode(), _encoded(files[name])) for name in files)


def files_in(folder: Path) -> Files:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
