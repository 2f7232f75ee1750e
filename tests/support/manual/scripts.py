"""Runs a page's blocks of Python and shell in order, in this process and the current folder."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path

from support.manual.pages import Block, Page
from support.server import wait_for

_SERVES = re.compile(r"^[^#\n]*(treadle|\./run) serve\b(?! --help)", re.MULTILINE)
_USUAL_PORT = re.compile(r"(?:(?<=127\.0\.0\.1:)|(?<=localhost:))8000\b")
# The wrapper of curl reads it too.
PORT_VARIABLE = "TREADLE_EXAMPLE_PORT"


def _shell(text: str) -> list[str]:
    return ["bash", "-e", "-o", "pipefail", "-c", text]


@contextlib.contextmanager
def _serving(block: Block) -> Iterator[None]:
    """Runs the block in the background. The wrapper of `treadle` gives it a free port."""
    command = _shell(re.sub(r" --port[ =]\d+", "", block.text))
    with (
        tempfile.NamedTemporaryFile() as file,
        subprocess.Popen(command, stderr=file, start_new_session=True) as process,
    ):
        log = Path(file.name)
        try:
            wait_for(lambda: "listening on" in log.read_text() or process.poll() is not None)
            found = re.search(r"listening on .*:(\d+)", log.read_text())
            assert found, f"{block} started no server: {log.read_text()}"
            os.environ[PORT_VARIABLE] = found[1]
            yield
            assert process.poll() is None, f"the server of {block} ended: {log.read_text()}"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def _with_the_servers_port(block: Block) -> str:
    if not _USUAL_PORT.search(block.text):
        return block.text
    assert PORT_VARIABLE in os.environ, f"{block} calls a server, but no block has started one"
    return _USUAL_PORT.sub(os.environ[PORT_VARIABLE], block.text)


def run_scripts(page: Page, suite: str) -> None:
    # Dataclasses and pickles look for a class's module by its name.
    module = sys.modules["example"] = types.ModuleType("example")
    with contextlib.ExitStack() as server:
        for block in page.examples(suite):
            print(f"== {block}", flush=True)
            if name := block.after("saved as"):
                Path(name).write_text(block.text, "utf-8")
            elif block.language == "sh" and _SERVES.search(block.text):
                server.close()
                server.enter_context(_serving(block))
            elif block.language == "sh":
                status = subprocess.call(_shell(_with_the_servers_port(block)))
                assert status == 0, f"{block} ended with the status {status}"
            elif block.language == "python":
                # So that a traceback has the page's own lines.
                source = "\n" * (block.line - 1) + _with_the_servers_port(block)
                exec(compile(source, page.path, "exec"), vars(module))
