"""Runs as a child process starts, because `install` put this folder on PYTHONPATH."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


def _run(spec: ModuleSpec | None) -> object:
    if spec is None or spec.loader is None:
        return None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _start(folder: Path) -> None:
    aliases = importlib.util.spec_from_file_location("_treadle_aliases", folder / "../_aliases.py")
    vars(_run(aliases))["add_finder"]()
    # This file hides any other of its name.
    others = [entry for entry in sys.path if Path(entry).parts[-2:] != folder.parts[-2:]]
    _run(PathFinder.find_spec("sitecustomize", others))


_start(Path(__file__).parent)
