"""How close a row comes to what the machine can do, as measured by ceilings.cpp."""

import json
import os
import subprocess
from typing import Any

from harness.cost import Cost
from harness.job import THREADS, Job


def use_of_ceiling(job: Job, cost: Cost, seconds: float) -> dict[str, Any] | None:
    """Memory bounds the decoding of one stream, and arithmetic all other work.

    The result is None where the processor has none of the instructions that the program knows.
    """
    if job.one_at_a_time and job.task != "prefill":
        kind, unit, amount = "memory", "B", cost.bytes_read
    else:
        kind = "float32" if job.compute_type == "float32" else "int8"
        unit, amount = "OP", cost.operations
    command = [os.environ["TREADLE_CEILINGS"], kind, str(THREADS)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        return None
    return {"kind": kind, "unit": unit, "reached": amount / seconds, **json.loads(done.stdout)}
