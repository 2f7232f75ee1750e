"""Fixtures for the GPU tests, which run on a real device unless started through emulator/run."""

import os
import sys
from pathlib import Path

import pytest

import treadle

# For the CPU's cases and tests, which run here too. It comes last, since some names are in both.
sys.path.append(str(Path(__file__).parents[1] / "python"))


@pytest.fixture(scope="session")
def device():
    """The GPU that TREADLE_TEST_DEVICE names, with its index: "cuda:0" by default."""
    name = os.environ.get("TREADLE_TEST_DEVICE", "cuda")
    return name if ":" in name else f"{name}:0"


@pytest.fixture(scope="session")
def on_hardware():
    """Whether there is time for cases of real sizes."""
    return "TREADLE_EMULATOR" not in os.environ


@pytest.fixture
def other_device(device):
    gpus = [name for name in treadle.available_devices() if name not in ("cpu", device)]
    if not gpus:
        pytest.skip("there is only one GPU")
    return gpus[0]


@pytest.fixture
def interpreted(monkeypatch):
    """Programs that many tests share would otherwise be compiled, which takes most of the time."""
    monkeypatch.setenv("TREADLE_GPU_JIT", "never")
