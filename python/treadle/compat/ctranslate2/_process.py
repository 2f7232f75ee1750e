"""The functions and settings that belong to no model."""

import logging
import os
import random
from pathlib import Path

from treadle import _checks, available_devices, release_cached_memory
from treadle._errors import ArgumentError, UnsupportedError
from treadle._native import tokens as native
from treadle.compat.ctranslate2 import _arguments

# In the order of CT2_VERBOSE, from -3.
_LEVELS = [logging.CRITICAL, logging.CRITICAL, logging.ERROR, logging.WARNING]
_LEVELS += [logging.INFO, logging.DEBUG, logging.NOTSET]
_COMPUTE_TYPES = {"float32", "float16", "bfloat16", "int16", "int8"}
_COMPUTE_TYPES |= {"int8_float32", "int8_float16", "int8_bfloat16"}

_by_verbosity = {str(verbosity): level for verbosity, level in enumerate(_LEVELS, -3)}
_log_level = _by_verbosity.get(os.environ.get("CT2_VERBOSE", ""), logging.WARNING)
_seeds: random.Random | None = None


def set_random_seed(seed: int) -> None:
    """From now on, the same calls in the same order draw the same samples."""
    global _seeds
    _seeds = random.Random(_checks.unsigned_64("seed", seed))


def next_seed() -> int | None:
    return None if _seeds is None else _seeds.getrandbits(64)


def set_log_level(level: int) -> None:
    """Takes a level of `logging`. Above WARNING, the models warn of nothing."""
    global _log_level
    if level not in _LEVELS:
        raise ArgumentError(f"{level!r} is not one of the levels of the module logging")
    _log_level = level


def get_log_level() -> int:
    return _log_level


def shows_warnings() -> bool:
    return _log_level <= logging.WARNING


def contains_model(path: _checks.Location) -> bool:
    """Whether a folder has a model.bin."""
    return Path(os.fsdecode(_checks.path("path", path)), "model.bin").is_file()


def clear_cpu_allocator_cache() -> None:
    release_cached_memory("cpu")


def get_mps_device_count() -> int:
    """Treadle has no backend for Apple's GPUs."""
    return 0


def _gpus() -> list[str]:
    """As in CTranslate2's builds for ROCm, AMD's count as "cuda" where there are no others."""
    devices = available_devices()
    return [name for name in devices if name.startswith("cuda")] or list(devices[1:])


def get_cuda_device_count() -> int:
    return len(_gpus())


def device_named(device: str, index: int) -> str:
    """Treadle's name for one of CTranslate2's devices. Raises if it can't be used."""
    kind = _checks.text("device", device).lower()
    if kind == "auto":
        kind = native.choose_device(kind).partition(":")[0]
        if kind == "cpu":
            return kind
    elif kind == "cpu":
        if index != 0:
            raise ArgumentError(f"the CPU's device_index is 0, not {index}")
        return kind
    elif kind != "cuda":
        raise ArgumentError(f"device must be cpu, cuda or auto, not {device!r}")
    gpus = _gpus()
    if gpus and index >= len(gpus):
        raise UnsupportedError(f"device_index is {index}, but the GPUs are 0 to {len(gpus) - 1}")
    return gpus[index] if gpus else native.choose_device(f"cuda:{index}")


def get_supported_compute_types(device: str, device_index: int = 0) -> set[str]:
    """Every device runs every type."""
    device_named(device, _arguments.count("device_index", device_index))
    return set(_COMPUTE_TYPES)


class MpiInfo:
    """A model is never split over processes, so this one is the only rank."""

    @staticmethod
    def getNRanks() -> int:
        return 1

    @staticmethod
    def getCurRank() -> int:
        return 0

    @staticmethod
    def getLocalRank() -> int:
        return 0
