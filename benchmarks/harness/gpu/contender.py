"""The harness's hold on a worker, which may fail or be late without stopping the others."""

import contextlib
import json
import os
import select
import signal
import subprocess
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from harness.gpu.work import Order


class Contender:
    """`facts` gathers the worker's answers, and under "failure" why they ended early."""

    def __init__(self, order: Order, python: str, logs: Path) -> None:
        self.order = order
        self.facts: dict[str, Any] = {"label": order.label}
        self._log = logs / f"{order.row.name} {order.label}.log".replace(",", "").replace(" ", "-")
        environment = os.environ | {"HF_HUB_OFFLINE": "1"}
        # Several compile at once.
        environment.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [python, "-m", "harness.gpu.worker", json.dumps(asdict(order))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                start_new_session=True,
            )

    @property
    def running(self) -> bool:
        return self._process.returncode is None

    def listen(self, deadline: float) -> None:
        """Takes the next answer, or ends the worker if it has none by that monotonic time."""
        answers = self._process.stdout
        assert answers
        if not select.select([answers], [], [], max(0, deadline - time.monotonic()))[0]:
            self.facts["failure"] = "ran out of time"
            self.close()
        elif line := answers.readline():
            self.facts |= json.loads(line)
        else:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            self.close()
            said = self._log.read_text(errors="replace").strip().splitlines()
            errors = [text for text in said if "Error" in text.partition(":")[0]] or said or [""]
            self.facts["failure"] = f"exit {self._process.returncode}: {errors[-1][:200]}"

    def ask(self, request: str, amount: float, deadline: float) -> None:
        if not self.running:
            return
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{request} {amount}\n".encode())
        self.listen(deadline)

    def close(self) -> None:
        """Its compilers end with it."""
        if self.running:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
