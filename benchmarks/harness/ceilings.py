"""How close a row comes to what the machine can do, as measured by ceilings.cpp."""

import json
import os
import subprocess
from typing import Any

from harness.cost import Cost
from harness.job import THREADS, Job


def ceiling(kind: str) -> dict[str, Any] | None:
    command = [os.environ["TREADLE_CEILINGS"], kind, str(THREADS)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    return json.loads(done.stdout) if done.returncode == 0 else None


def use_of_ceiling(job: Job, cost: Cost, seconds: float) -> dict[str, Any] | None:
    """Memory bounds the decoding of one stream, and arithmetic all other work.

    The result is None where the processor has none of the instructions that the program knows.
    """
    if job.one_at_a_time and job.task != "prefill":
        kind, unit, amount = "memory", "B", cost.bytes_read
    else:
        kind = "float32" if job.compute_type == "float32" else "int8"
        unit, amount = "OP", cost.operations
    found = ceiling(kind)
    return found and {"kind": kind, "unit": unit, "reached": amount / seconds, **found}
