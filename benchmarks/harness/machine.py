"""Describes the machine and the software that figures were measured on."""

import os
import platform
import re
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from harness.engines import engine_named
from harness.job import THREADS, Job


def keep_to_cores() -> None:
    """Holds this process and its children, helper threads included, to as many cores as threads."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])


def processor() -> str:
    text = Path("/proc/cpuinfo").read_text()
    names = re.findall(r"model name\s*: (.*)", text) or [platform.machine()]
    telling = ["avx2", "avx_vnni", "avx512f", "avx512_vnni", "amx_int8", "asimddp", "i8mm"]
    features = [feature for feature in telling if feature in text.split()]
    return f"{names[0]} ({', '.join(features)})" if features else str(names[0])


def release(engine: str, job: Job) -> str:
    package = engine_named(engine).PACKAGES[job.task]
    # Treadle runs from its build folder, where it isn't an installed package.
    number = import_module(package).__version__ if engine == "treadle" else version(package)
    return f"{package} {number}"
