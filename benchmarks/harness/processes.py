"""A process for each side of a comparison, so that its threads and its memory are its alone."""

import ctypes
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


class OwnProcess(ProcessPoolExecutor):
    """One new interpreter, which inherits nothing that the harness has loaded."""

    def __init__(self) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))


def memory_bytes(field: str, process: int | str = "self") -> int:
    """`field` is VmRSS for what is resident now, or VmHWM for its peak."""
    [kilobytes] = re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(kilobytes) * 1024


def peak_megabytes() -> float:
    # getrusage would count the memory that the parent had when it started this process.
    return memory_bytes("VmHWM") / 1e6


def keep_freed_memory() -> None:
    """glibc would give large blocks back to the system, and PyTorch would pay for fresh pages."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, -1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)
