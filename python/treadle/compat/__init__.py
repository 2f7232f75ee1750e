"""Packages with other libraries' interfaces, which run on Treadle.

    import treadle.compat.ctranslate2 as ctranslate2

For code that you can't change, call `install()` first, or use `python -m treadle.compat`.
"""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType

from treadle._errors import UnsupportedError
from treadle._public import publish
from treadle.compat import _aliases

__all__ = ["install"]


def install() -> None:
    """Makes `import ctranslate2` give `treadle.compat.ctranslate2`, and so for the others here.

    That holds in this process and in the Python processes that it starts, which learn of it from
    PYTHONPATH. Call it before the other library is imported. A second call does nothing.
    """
    for name in _aliases.PACKAGES:
        module = sys.modules.get(name)
        if module is not None and module.__name__ == name:
            raise UnsupportedError(
                f"{name} has been imported already; call treadle.compat.install() before that"
            )
    _aliases.add_finder()
    startup = str(Path(__file__).absolute().with_name("_startup"))
    folders = os.environ.get("PYTHONPATH", "")
    if startup not in folders.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, folders]))


def __getattr__(name: str) -> ModuleType:
    if name in _aliases.PACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__dir__ = publish(__name__)
