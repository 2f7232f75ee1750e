"""The environment variables that Treadle and `./run` read, and what its CMake files offer."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_CODE = ("apps", "python", "src")
_SUFFIXES = (".cpp", ".cu", ".cuh", ".h", ".py")


def _joined(paths: Iterable[Path]) -> str:
    return "\n".join(path.read_text("utf-8") for path in paths)


def _variables(root: Path, cmake: str) -> set[str]:
    sources = (path for name in _CODE for path in (root / name).rglob("*"))
    code = _joined(path for path in sources if path.suffix in _SUFFIXES)
    # Errors quote the C API's constants.
    constants = re.findall(r"\bTREADLE_\w+", _joined(root.glob("include/treadle/c_api.h")))
    return {
        *(name for name in re.findall(r'"(TREADLE_\w+)"', code) if name not in constants),
        *re.findall(r"\$ENV\{(TREADLE_\w+)", cmake),
        *re.findall(r"\bTREADLE_\w+", _joined(root.glob("run"))),
    }


def setting_facts(root: Path) -> Iterator[str]:
    patterns = ["CMakeLists.txt", "cmake/*.cmake", *(f"{name}/**/CMakeLists.txt" for name in _CODE)]
    cmake = _joined(path for pattern in patterns for path in root.glob(pattern))
    yield from (f"variable {name}" for name in _variables(root, cmake))
    for name, default in re.findall(r'\boption\((\w+)\s+"[^"]*"\s*([^)]*)\)', cmake):
        yield f"CMake option {name}, by default {default or 'OFF'}"
    for name in re.findall(r"\bset\((TREADLE_\w+)\s[^)]*?\bCACHE\s+(?!INTERNAL)", cmake):
        yield f"CMake option {name}"
    yield from (
        f"CMake target {name}" for name in re.findall(r"add_library\((treadle::\w+)", cmake)
    )
