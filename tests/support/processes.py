"""Runs the `treadle` program, and Python scripts that must have an interpreter to themselves."""

import contextlib
import os
import select
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

# Only a hang reaches it.
TIMEOUT = 60


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str
    errors: str

    @property
    def lines(self) -> list[str]:
        """The output of a run that must have succeeded."""
        assert self.status == 0, self.errors
        return self.output.splitlines()


def run(*command: object, stdin: str | bytes = b"", **options: Any) -> Outcome:
    """Both streams must be valid UTF-8."""
    done = subprocess.run(
        [str(part) for part in command],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        timeout=TIMEOUT,
        **options,
    )
    return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())


@contextlib.contextmanager
def started(*command: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process whose three streams are unbuffered pipes. It is killed at the end of the block."""
    pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([str(part) for part in command], bufsize=0, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(stream: IO[bytes], ending: bytes) -> bytes:
    text = b""
    while not text.endswith(ending):
        assert select.select([stream], [], [], TIMEOUT)[0], f"no more came after {text!r}"
        byte = os.read(stream.fileno(), 1)
        assert byte, f"the stream ended after {text!r}"
        text += byte
    return text


def python(script: str, *arguments: object) -> list[object]:
    """The command that runs `script`, with `sys` and `treadle` imported."""
    return [sys.executable, "-c", "import sys, treadle\n" + textwrap.dedent(script), *arguments]
