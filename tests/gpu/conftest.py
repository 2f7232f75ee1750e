"""Fixtures for the GPU tests, which run on a real device unless started through emulator/run."""

import os

import pytest


@pytest.fixture(scope="session")
def device():
    """The GPU that TREADLE_TEST_DEVICE names, with its index: "cuda:0" by default."""
    name = os.environ.get("TREADLE_TEST_DEVICE", "cuda")
    return name if ":" in name else f"{name}:0"


@pytest.fixture(scope="session")
def on_hardware():
    """Whether there is time for cases of real sizes."""
    return "TREADLE_EMULATOR" not in os.environ
