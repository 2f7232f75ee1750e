"""Gives a page's examples a folder, programs and models of their own, and runs them."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from support.manual.pages import Block, Page, all_pages
from support.manual.programs import build_programs
from support.manual.scripts import PORT_VARIABLE
from support.mpi import mpirun
from support.resources import MODELS, ROOT, MissingResourceError, model_folder

# For all of a page's examples. Only a hang reaches it.
_TIMEOUT = 300
# PATH has only these and the wrappers, so a block that installs or builds something fails.
_TOOLS = """
    bash cat cmp cp cut diff ffmpeg grep head ln ls mkdir mv rm sed sort tail tee touch tr wc"""
_PEERS_TOOLS = "ct2-transformers-converter"
# The emulator runs these to compile kernels.
_GPU_TOOLS = "as ld"


def pages_for(suite: str) -> list[Page]:
    return [page for page in all_pages() if page.examples(suite)]


def _write_programs(folder: Path, suite: str, program: str) -> None:
    folder.mkdir()
    more = {"peers": _PEERS_TOOLS, "gpu": _GPU_TOOLS}.get(suite, "")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    for name in f"{_TOOLS} {more}".split():
        if found := shutil.which(name, path=path):
            (folder / name).symlink_to(found)
    # A server takes a free port on loopback, and curl can reach nothing else.
    port = f'"::127.0.0.1:${{{PORT_VARIABLE}:?no block has started a server}}"'
    curl = f"{shutil.which('curl')} --noproxy '*' --connect-to {port} --fail-with-body"
    wrappers = {
        "treadle": f'[ "$1" != serve ] || set -- "$@" --port 0\nexec {shlex.quote(program)}',
        "python": f"exec {shlex.quote(sys.executable)}",
        "curl": f"exec {curl}",
    }
    if suite == "mpi":
        *command, _, _ = mpirun(1)  # The example says how many ranks.
        wrappers["mpirun"] = f"exec {shlex.join(command)}"
    for name, start in wrappers.items():
        (folder / name).write_text(f'#!/bin/sh\n{start} "$@"\n')
        (folder / name).chmod(0o755)


def _link_models(cache: Path, blocks: list[Block]) -> None:
    """Fills a hub's cache with the listed models that the blocks name, and no others."""
    cache.mkdir()
    words = {word for block in blocks for word in re.findall(r"[\w./-]+", block.text)}
    words |= {block.after("uses") or "" for block in blocks}
    for name in sorted(words & set(MODELS.values())):
        repository = model_folder(name).parents[1]
        (cache / repository.name).symlink_to(repository)


def _run(command: Sequence[str], folder: Path, environment: dict[str, str]) -> str:
    # A file, since a pipe would stay open for as long as any process that the command left.
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log,
        subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process,
    ):
        try:
            status = process.wait(_TIMEOUT)
        finally:
            process.terminate()
        log.seek(0)
        output = log.read()
    assert status == 0, f"the status is {status}, after:\n{output[-6000:]}"
    return output


class Runner:
    """Runs the examples that belong to one suite. `folder` is empty, and becomes its own."""

    def __init__(self, suite: str, program: str, folder: Path, pages: Sequence[Page] = ()) -> None:
        self._suite, self._folder, self._pages = suite, folder, pages or all_pages()
        self._library = Path(program).parents[1] / "lib/libtreadle.so"
        _write_programs(folder / "bin", suite, program)

    @functools.cached_property
    def _compiled(self) -> dict[str, list[list[str]]]:
        blocks = [block for page in self._pages for block in page.examples(self._suite)]
        compiled = [block for block in blocks if block.is_compiled]
        return build_programs(compiled, self._folder, self._library)

    def run(self, page: Page) -> str:
        """Returns what the examples printed, or raises an AssertionError with it."""
        blocks = page.examples(self._suite)
        if any("curl " in block.text for block in blocks) and not shutil.which("curl"):
            raise MissingResourceError("there is no curl")
        commands = []
        if not all(block.is_compiled for block in blocks):
            child = [sys.executable, "-u", "-m", "support.manual"]
            commands.append([*child, str(page.path), self._suite])
        if any(block.is_compiled for block in blocks):
            commands += self._compiled[str(page)]
        with tempfile.TemporaryDirectory(dir=self._folder) as name:
            work, cache = Path(name, "work"), Path(name, "hub")
            shutil.copytree(ROOT / "samples", work / "samples")
            shutil.copy(ROOT / "README.md", work)
            (work / "run").symlink_to(self._folder / "bin/treadle")
            _link_models(cache, blocks)
            environment = os.environ | {
                "PATH": str(self._folder / "bin"),
                "PYTHONPATH": f"{ROOT / 'tests'}:{os.environ.get('PYTHONPATH', '')}",
                "HF_HUB_CACHE": str(cache),
                "HF_HUB_OFFLINE": "1",
                "PIP_NO_INDEX": "1",
                "no_proxy": "127.0.0.1,localhost",
            }
            return "".join(_run(command, work, environment) for command in commands)
