"""usage: python -m treadle.compat SCRIPT [ARGUMENT...]
       python -m treadle.compat -m MODULE [ARGUMENT...]

Runs a Python program with Treadle in place of the libraries in treadle.compat, in its child
processes too."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NoReturn

from treadle.compat import install

_WRONG_USAGE = 2


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(_WRONG_USAGE)


def _run_as_main(code: CodeType, **attributes: object) -> None:
    """Unlike runpy's, the module stays `__main__` for the threads and handlers that outlive it."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(attributes)
    exec(code, vars(main))


def _run_found(spec: ModuleSpec | None, name: str) -> None:
    loader: Any = spec and spec.loader
    code = spec and hasattr(loader, "get_code") and loader.get_code(spec.name)
    if spec is None or not code:
        _refuse(f"treadle.compat: there is no module {name} to run")
    _run_as_main(code, __file__=spec.origin, __spec__=spec, __package__=spec.parent)


def _run_module(name: str, arguments: list[str]) -> None:
    sys.argv = ["-m", *arguments]
    spec = importlib.util.find_spec(name)
    if spec is not None and spec.submodule_search_locations is not None:
        name += ".__main__"
        spec = importlib.util.find_spec(name)
    sys.argv[0] = (spec and spec.origin) or name
    _run_found(spec, name)


def _run_script(arguments: list[str]) -> None:
    script = Path(arguments[0]).absolute()
    if not script.exists():
        _refuse(f"treadle.compat: there is no file {arguments[0]}")
    sys.argv = arguments
    within = PathFinder.find_spec("__main__", [str(script)])  # a folder or a zip file
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    if within is not None or script.is_dir():
        sys.path.insert(0, str(script))
        _run_found(within, f"__main__ in {arguments[0]}")
    else:
        _run_as_main(compile(script.read_bytes(), script, "exec"), __file__=str(script))


def _main(arguments: list[str]) -> None:
    match arguments:
        case ["-h" | "--help"]:
            print(__doc__)
        case ["-m", module, *rest]:
            install()
            _run_module(module, rest)
        case [script, *_] if not script.startswith("-"):
            install()
            _run_script(arguments)
        case _:
            _refuse(str(__doc__))


if __name__ == "__main__":
    _main(sys.argv[1:])
