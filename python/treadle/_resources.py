"""The devices and the memory behind arrays and models."""

from dataclasses import dataclass

from treadle._native import arrays, devices


@dataclass(frozen=True, slots=True)
class MemoryUsage:
    """Bytes of Treadle's allocator. Mapped files and other libraries' arrays are not counted."""

    in_use: int
    reserved: int  # from the system, including what is in use


def available_devices() -> tuple[str, ...]:
    """The CPU, and then each GPU that can be used. It loads the GPU backends."""
    return tuple(arrays.available_devices())


def memory_usage(device: str = "cpu") -> MemoryUsage:
    """What the process's arrays and models hold on a device now."""
    return MemoryUsage(*devices.memory_usage(device))
