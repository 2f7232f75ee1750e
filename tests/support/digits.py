"""Runs the example that trains a transducer, and writes clips for it."""

import io
import re
import subprocess
import sys
import tarfile
import wave
from pathlib import Path

import numpy as np

from support.resources import ROOT

RATE = 8000


def write_tones(archive: Path, takes: int) -> Path:
    """Each digit is a noisy tone of its own pitch, which swells and fades."""
    generator = np.random.default_rng(0)
    with tarfile.open(archive, "w") as files:
        for digit, take in np.ndindex(10, takes):
            times = np.arange(generator.integers(RATE // 8, RATE // 5)) / RATE
            tone = np.sin(2 * np.pi * 300 * (digit + 1) * times) * np.hanning(len(times))
            samples = 10_000 * tone + generator.normal(0, 30, len(times))
            content = io.BytesIO()
            with wave.open(content, "wb") as sound:
                sound.setparams((1, 2, RATE, 0, "NONE", ""))
                sound.writeframes(samples.astype("<i2").tobytes())
            member = tarfile.TarInfo(f"{digit}_tone_{take}.wav")
            member.size = len(content.getvalue())
            files.addfile(member, io.BytesIO(content.getvalue()))
    return archive


def run_example(*arguments: object) -> tuple[float, float]:
    """The errors of greedy and of beam search, as percentages of the test digits."""
    command = [sys.executable, ROOT / "examples/digits_transducer.py", *arguments]
    output = subprocess.check_output([str(part) for part in command], text=True, timeout=1800)
    print(output)
    greedy, beam = map(float, re.findall(r"digits, ([\d.]+)%", output))
    return greedy, beam
