"""Answers imports of other libraries with their counterparts in `treadle.compat`.

Child processes run this file as they start, so it imports nothing of Treadle's.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

PACKAGES = [
    "ctranslate2",
    "tinycudann",
    "warprnnt_pytorch",
]


class TreadleAliases:
    """A finder and its loader."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # A child process may be of another environment, which has no Treadle.
        if name.partition(".")[0] not in PACKAGES or importlib.util.find_spec("treadle") is None:
            return None
        ours = importlib.util.find_spec(f"treadle.compat.{name}")
        if ours is None:
            return None
        spec = ModuleSpec(name, self, origin=ours.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = ours.submodule_search_locations
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """An import gives what this leaves in `sys.modules`, so both names have one module."""
        sys.modules[module.__name__] = importlib.import_module(f"treadle.compat.{module.__name__}")


def add_finder() -> None:
    if not any(type(finder).__name__ == TreadleAliases.__name__ for finder in sys.meta_path):
        sys.meta_path.insert(0, TreadleAliases())
