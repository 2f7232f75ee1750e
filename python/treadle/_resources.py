"""The memory behind arrays and models."""

from dataclasses import dataclass

from treadle._native import arrays


@dataclass(frozen=True)
class MemoryUsage:
    """Bytes of Treadle's allocator. Mapped files and other libraries' arrays are not counted."""

    in_use: int
    reserved: int  # from the system, including what is in use


def memory_usage() -> MemoryUsage:
    """What the process's arrays and models hold now."""
    return MemoryUsage(*arrays.allocator_usage())
