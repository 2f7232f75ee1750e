"""What each public module does with its `__all__`."""

import inspect
import sys
from collections.abc import Callable


def publish(module_name: str, *submodules: str) -> Callable[[], list[str]]:
    """Returns the module's `__dir__`, which leaves out what it imports for its own use.

    Classes and functions from private modules become this one's, so that tracebacks, help and
    pickles name nothing that may move. `submodules` are listed too.
    """
    namespace = vars(sys.modules[module_name])
    for name in namespace["__all__"]:
        member = namespace[name]
        if (inspect.isclass(member) or inspect.isroutine(member)) and "._" in member.__module__:
            member.__module__ = module_name
    shown = {*namespace["__all__"], *submodules}
    return lambda: sorted(shown | {name for name in namespace if name.startswith("__")})
