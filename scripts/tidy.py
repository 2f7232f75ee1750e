"""Runs clang-tidy on the sources that are, or include, the files given.

A pass is remembered by a hash of all that decides it: the source, the project's headers that it
includes, its flags, the checks and clang-tidy's version. The checkout's path is left out, so that
checkouts share their passes. Run it from the root of the checkout.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path.cwd()
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
SANITIZER_FLAG = re.compile(r"-f(no-)?sanitize|--param=asan")  # some are GCC's alone
# Highway would otherwise have each kernel file read once for every instruction set.
OPTIONS = ["--quiet", "--extra-arg=-DHWY_COMPILE_ONLY_STATIC"]


@dataclass(frozen=True)
class Source:
    path: Path
    entry: dict[str, str]  # the first of its entries in compile_commands.json
    files: frozenset[Path]  # itself, and the project's headers that it reaches

    def fingerprint(self, settings: str) -> str:
        command = self.entry["command"].replace(str(ROOT), "")
        digest = hashlib.sha256((settings + command).encode())
        for file in sorted(self.files):
            digest.update(hashlib.sha256(file.read_bytes()).digest())
        return digest.hexdigest()


def reachable_files(source: Path, include_folders: list[Path]) -> frozenset[Path]:
    """Follows every #include, whatever condition it is under."""
    found, pending = {source}, [source]
    while pending:
        file = pending.pop()
        for name in INCLUDE.findall(file.read_text("utf-8")):
            for folder in (file.parent, *include_folders):
                header = (folder / name).resolve()
                if header not in found and header.is_relative_to(ROOT) and header.is_file():
                    found.add(header)
                    pending.append(header)
    return frozenset(found)


def read_sources(build: Path) -> list[Source]:
    sources: dict[Path, Source] = {}
    for entry in json.loads((build / "compile_commands.json").read_text("utf-8")):
        path, command = Path(entry["file"]), entry["command"]
        generated = path.is_relative_to(build.resolve())
        if path.is_relative_to(ROOT) and not generated and path not in sources:
            folders = [Path(word[2:]) for word in shlex.split(command) if word.startswith("-I")]
            sources[path] = Source(path, entry, reachable_files(path, folders))
    return list(sources.values())


def run_tidy(program: str, source: Source) -> subprocess.CompletedProcess[str]:
    """Once, though a GPU's source is compiled for each of the emulator's cards."""
    words = [
        word for word in shlex.split(source.entry["command"]) if not SANITIZER_FLAG.match(word)
    ]
    entry = {**source.entry, "command": shlex.join(words)}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps([entry]), "utf-8")
        command = [program, *OPTIONS, "-p", folder, str(source.path)]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="has compile_commands.json")
    parser.add_argument("--passes", type=Path, required=True, help="the folder to remember in")
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()

    program = shutil.which("clang-tidy-19") or "clang-tidy"
    version = re.findall("version .*", subprocess.check_output([program, "--version"], text=True))
    settings = f"{version} {OPTIONS} {(ROOT / '.clang-tidy').read_text('utf-8')}"
    chosen = {file.resolve() for file in arguments.files}
    sources = [source for source in read_sources(arguments.build) if source.files & chosen]
    arguments.passes.mkdir(parents=True, exist_ok=True)

    def passes(source: Source) -> bool:
        fingerprint = source.fingerprint(settings)
        record = arguments.passes / fingerprint
        if record.exists():
            return True
        result = run_tidy(program, source)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
        elif source.fingerprint(settings) == fingerprint:  # or it was edited meanwhile
            record.touch()
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, sources))
    print(f"{sum(results)} of {len(results)} sources are clean")
    if unread := sorted(file.name for file in chosen.difference(*(s.files for s in sources))):
        print(f"not read, since this build compiles nothing that includes them: {' '.join(unread)}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
