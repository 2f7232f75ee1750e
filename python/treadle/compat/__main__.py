"""usage: python -m treadle.compat SCRIPT [ARGUMENT...]
       python -m treadle.compat -m MODULE [ARGUMENT...]

Runs a Python program with Treadle in place of CTranslate2, in its child processes too."""

import runpy
import sys
from pathlib import Path

from treadle.compat import install

_WRONG_USAGE = 2


def _run_script(arguments: list[str]) -> None:
    script = Path(arguments[0])
    if not script.exists():
        print(f"treadle.compat: there is no file {script}", file=sys.stderr)
        sys.exit(_WRONG_USAGE)
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    sys.argv = arguments
    runpy.run_path(arguments[0], run_name="__main__")


def _main(arguments: list[str]) -> None:
    match arguments:
        case ["-h" | "--help"]:
            print(__doc__)
        case ["-m", module, *rest]:
            install()
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            install()
            _run_script(arguments)
        case _:
            print(__doc__, file=sys.stderr)
            sys.exit(_WRONG_USAGE)


if __name__ == "__main__":
    _main(sys.argv[1:])
