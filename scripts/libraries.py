"""The shared libraries that a binary needs."""

import re
import subprocess
from pathlib import Path

C_RUNTIME = re.compile(r"(ld-linux.*|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so")
CXX_RUNTIME = re.compile(r"(/usr)?/lib.*/lib(gcc_s|stdc\+\+)\.so")


def libraries_of(binary: Path) -> set[Path]:
    """All that it loads, but for the C runtime and the system's C++ one, which any machine has."""
    listing = subprocess.check_output(["ldd", binary], text=True)
    if missing := re.findall(r"(\S+) => not found", listing):
        raise SystemExit(f"{binary} needs {', '.join(missing)}, which can't be found")
    paths = map(Path, re.findall(r"=> (/.*) \(0x", listing))
    return {
        path
        for path in paths
        if not C_RUNTIME.match(path.name) and not CXX_RUNTIME.match(str(path))
    }
