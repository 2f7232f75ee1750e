"""Keeps a peer's answers in the user's cache folder, so that each is computed once."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from support.resources import CACHE

Answer = dict[str, Any]  # arrays and numbers, by name


def _digest(value: object) -> str:
    text = json.dumps(
        value, sort_keys=True, default=lambda array: hashlib.sha256(array.tobytes()).hexdigest()
    )
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _store(path: Path, answer: Answer) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.npz")
    np.savez(partial, **answer)
    partial.replace(path)


def memoized(
    libraries: Sequence[str],
    question: object,
    inputs: Sequence[Any],
    compute: Callable[[list[Any]], list[Answer]],
) -> list[Answer]:
    """One answer for each input. `compute` gets those that the cache lacks, 16 at most a call.

    `question` holds all that an answer depends on, but for its input and the libraries' versions.
    """
    versions = {name: version(name).split("+")[0] for name in libraries}
    folder = CACHE / "peer-answers" / _digest([versions, question])
    paths = [folder / f"{_digest(item)}.npz" for item in inputs]
    missing = [(item, path) for item, path in zip(inputs, paths, strict=True) if not path.exists()]
    missing.sort(key=lambda pair: len(pair[0]))
    for start in range(0, len(missing), 16):
        batch = missing[start : start + 16]
        for (_, path), answer in zip(batch, compute([item for item, _ in batch]), strict=True):
            _store(path, answer)
    return [dict(np.load(path)) for path in paths]
