"""The files in tests/fixtures, which hold Transformers' answers, one case to a line."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from support.resources import ROOT, SAMPLE_RATE, Floats
from support.tiny.weights import noise


def recording_path(name: str) -> Path:
    return ROOT / "tests" / "fixtures" / f"{name}.jsonl"


def read_recording(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in recording_path(name).read_text("utf-8").splitlines()]


def sketch(values: npt.ArrayLike) -> npt.NDArray[np.float64]:
    """Three random sums of each row: a few numbers that keep relative errors, roughly."""
    rows = np.asarray(values, np.float64)
    return rows @ noise("sketch", rows.shape[-1], 3)


def siren(seconds: float) -> Floats:
    """A tone that rises over some noise."""
    time = np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    tone = np.sin(2 * np.pi * (200 + 150 * time) * time) * np.sin(3 * time)
    samples: Floats = (0.4 * tone + 0.02 * noise("siren", len(time))).astype(np.float32)
    return samples
