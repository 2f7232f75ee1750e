"""Lists the third-party code in a wheel, with the licence texts of the packages it came from."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

GCC_RUNTIME = "GPL-3.0-or-later WITH GCC-exception-3.1"
# By the start of the file's name.
LIBRARIES = {
    "libFLAC": "BSD-3-Clause",
    "libabsl": "Apache-2.0",
    "libfmt": "MIT",
    "libgcc_s": GCC_RUNTIME,
    "libgfortran": GCC_RUNTIME,
    "libgomp": GCC_RUNTIME,
    "libhwy": "Apache-2.0",
    "libjpeg": "IJG AND BSD-3-Clause AND Zlib",
    "libmp3lame": "LGPL-2.0-or-later",
    "libmpg123": "LGPL-2.1-only",
    "libogg": "BSD-3-Clause",
    "libonig": "BSD-2-Clause",
    "libopenblas": "BSD-3-Clause",
    "libopus": "BSD-3-Clause",
    "libpng": "libpng-2.0",
    "libprotobuf": "BSD-3-Clause",
    "libquadmath": "LGPL-2.1-or-later",
    "libsentencepiece": "Apache-2.0",
    "libsndfile": "LGPL-2.1-or-later",
    "libsoxr": "LGPL-2.1-or-later",
    "libstdc++": GCC_RUNTIME,
    "libutf8proc": "MIT",
    "libvorbis": "BSD-3-Clause",
    "libz.": "Zlib",
}
# Those that are compiled in, by one of their headers.
HEADERS = {
    "CLI/CLI.hpp": "BSD-3-Clause",
    "boost/beast.hpp": "BSL-1.0",
    "nlohmann/json.hpp": "MIT",
    "xbyak/xbyak.h": "BSD-3-Clause",
}
UNKNOWN = "see its text"
INTRODUCTION = """\
# Third-party code in this wheel

The files named lib* are in the package's lib/. They are copies of their packages' libraries, with
only their names and run paths changed. Any of them may be replaced by another build under the same
name, and its source is that of its package. The rest is compiled in. The folders beside this file
hold the packages' own licence texts.

| Code | Licence | Package |
|---|---|---|
"""


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    texts: tuple[Path, ...]


def conda_package(file: Path) -> Package | None:
    for prefix in file.parents:
        for path in (prefix / "conda-meta").glob("*.json"):
            record = json.loads(path.read_text("utf-8"))
            if str(file.relative_to(prefix)) in record["files"]:
                folder = Path(record.get("extracted_package_dir", "")) / "info/licenses"
                texts = tuple(text for text in folder.rglob("*") if text.is_file())
                return Package(record["name"], record["version"], texts)
    return None


def debian_package(file: Path) -> Package | None:
    if not shutil.which("dpkg-query"):
        return None
    # A package may list in /lib what lies in /usr/lib.
    search = ["dpkg-query", "--search", str(file), str(file).removeprefix("/usr")]
    found = subprocess.run(search, capture_output=True, text=True, check=False).stdout
    if not found:
        return None
    qualified = found.partition(": ")[0]
    show = ["dpkg-query", "--show", "--showformat=${Package} ${Version}", qualified]
    name, version = subprocess.check_output(show, text=True).split()
    own = Path("/usr/share/doc", name, "copyright")
    if not own.exists():  # as in a container without documentation
        return Package(name, version, ())
    cited = re.findall(r"/usr/share/common-licenses/[\w.-]*\w", own.read_text("utf-8", "replace"))
    return Package(name, version, (own, *filter(Path.exists, map(Path, sorted(set(cited))))))


def package_of(file: Path) -> Package | None:
    return conda_package(file.resolve()) or debian_package(file.resolve())


def python_package(name: str) -> Package:
    found = importlib.metadata.distribution(name)
    texts = (Path(str(file.locate())) for file in found.files or () if "LICENSE" in file.name)
    return Package(name, found.version, tuple(texts))


def third_party_code(copies: dict[str, Path]) -> list[tuple[str, str, Package | None]]:
    rows = []
    for name, library in sorted(copies.items()):
        known = (text for start, text in LIBRARIES.items() if library.name.startswith(start))
        rows.append((name, next(known, UNKNOWN), package_of(library)))
    prefixes = [*filter(None, os.environ.get("CMAKE_PREFIX_PATH", "").split(":")), "/usr"]
    for header, licence in HEADERS.items():
        paths = (Path(prefix, "include", header) for prefix in prefixes)
        path = next(filter(Path.exists, paths), None)
        rows.append((header, licence, package_of(path) if path else None))
    rows.append(("nanobind, with robin-map", "BSD-3-Clause AND MIT", python_package("nanobind")))
    return rows


def write_licences(folder: Path, copies: dict[str, Path]) -> None:
    """`copies` gives each library's original, by its name in the wheel."""
    folder.mkdir(parents=True, exist_ok=True)
    listing = INTRODUCTION
    for code, licence, package in third_party_code(copies):
        origin = f"{package.name} {package.version}" if package else "unknown"
        listing += f"| {code} | {licence} | {origin} |\n"
        if package is None or not package.texts:
            print(f"warning: found no licence text for {code}", file=sys.stderr)
            continue
        (folder / package.name).mkdir(exist_ok=True)
        for text in package.texts:
            shutil.copyfile(text, folder / package.name / text.name)
    (folder / "README.md").write_text(listing, "utf-8")
