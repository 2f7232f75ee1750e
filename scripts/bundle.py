"""Copies the libraries that a wheel's binaries need into it, and lists their licences.

Each copy gets a name of its own, so that it never stands in for another package's library in the
same process, nor the other way round. cmake/wheel.cmake runs this.
"""

import argparse
import hashlib
import shutil
import subprocess
from pathlib import Path

from libraries import libraries_of
from licences import write_licences

LAPACK_NAME = "libtreadle_lapack.so"  # as src/backends/cpu/lapack.cpp asks for it


def own_name(library: Path) -> str:
    stem, _, version = library.name.partition(".so")
    return f"{stem}-{hashlib.sha256(library.read_bytes()).hexdigest()[:8]}.so{version}"


def relink(patchelf: str, binary: Path, names: dict[str, str], run_path: str | None) -> None:
    """With no `run_path`, the binary keeps the part of its own that moves with it."""

    # One change a call, since some versions of patchelf lose one of several.
    def call(*arguments: str) -> str:
        return subprocess.check_output([patchelf, *arguments, binary], text=True).strip()

    for needed in call("--print-needed").split():
        if needed in names:
            call("--replace-needed", needed, names[needed])
    if run_path is None:
        folders = call("--print-rpath").split(":")
        run_path = ":".join(folder for folder in folders if folder.startswith("$ORIGIN"))
    else:
        call("--set-soname", binary.name)
    call("--set-rpath", run_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, action="append", required=True)
    parser.add_argument("--lapack", type=Path, help="which is loaded on demand, and not linked")
    parser.add_argument("--package", type=Path, required=True, help="the folder for the copies")
    parser.add_argument("--list", type=Path, required=True, help="the folder for the licences")
    parser.add_argument("--patchelf", required=True)
    arguments = parser.parse_args()

    roots = [*arguments.binary, *filter(None, [arguments.lapack])]
    needed = {library for root in roots for library in libraries_of(root)}
    names = {library.name: own_name(library) for library in needed}
    copies = {names[library.name]: library for library in needed}
    if arguments.lapack:
        copies[LAPACK_NAME] = arguments.lapack

    arguments.package.mkdir(parents=True, exist_ok=True)
    for name, library in copies.items():
        shutil.copyfile(library, arguments.package / name)
        relink(arguments.patchelf, arguments.package / name, names, "$ORIGIN")
    for binary in arguments.binary:
        relink(arguments.patchelf, binary, names, None)
    write_licences(arguments.list, copies)


if __name__ == "__main__":
    main()
