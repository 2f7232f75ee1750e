"""Lets a module of tests/gpu run some of tests/python's tests with its own `device`."""

from types import ModuleType


def those_that_take_a_device(*modules: ModuleType) -> dict[str, object]:
    return {
        name: test
        for module in modules
        for name, test in vars(module).items()
        if name.startswith("test_") and "device" in test.__code__.co_varnames
    }
