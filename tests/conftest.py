"""Fixtures for every Python test. Being here, this file also lets them import `support`."""

import os
import shutil
from pathlib import Path

import pytest

from support.resources import MissingDataError, MissingResourceError, data_path, model_folder
from support.tiny import write_model

# So that the device "auto" finds no GPU to warn of, whatever this machine has.
os.environ["TREADLE_DEVICE_FILES"] = os.devnull


def _skip_what_is_missing():
    """Skips a test that lacks a resource. CI has every model, but may lack the public data."""
    try:
        return (yield)
    except MissingResourceError as error:
        if os.environ.get("CI") == "true" and not isinstance(error, MissingDataError):
            raise
        pytest.skip(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skip_what_is_missing())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skip_what_is_missing())


@pytest.fixture(scope="session")
def real_model():
    """`real_model("t5-small")` is that model's folder, downloaded if need be."""
    return lambda name: str(model_folder(name))


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """`tiny_model("llama", config={...}, generation={...})` is a new folder, free to damage.

    The names are in support/tiny/recipes.py.
    """
    return lambda name, **changes: str(write_model(tmp_path_factory.mktemp(name), name, **changes))


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data."""
    return data_path("")


@pytest.fixture(scope="session")
def program():
    """The path of the `treadle` program."""
    path = os.environ.get("TREADLE_PROGRAM") or shutil.which("treadle")
    if not path:
        raise MissingResourceError("TREADLE_PROGRAM doesn't name the treadle program")
    return str(Path(path).absolute())


@pytest.fixture(scope="session")
def full_size():
    """False under TREADLE_TEST_SIZE=small, where slow tests take fewer inputs."""
    return os.environ.get("TREADLE_TEST_SIZE", "full") != "small"


@pytest.fixture(scope="session")
def device():
    """Where a test that tests/gpu also runs puts its arrays."""
    return "cpu"
