"""Descriptions of this installation and of a model."""

import os
from dataclasses import dataclass

from treadle import _checks, _native
from treadle._checks import Location


@dataclass(frozen=True, slots=True)
class SystemInfo:
    """`cpu_isa` is the instruction set in use, and `threads` the default count.

    `devices` can be used. `gpus` says what each GPU is, or why a GPU backend can't be used.
    """

    version: str
    cpu_isa: str
    cpu_isas: list[str]
    threads: int
    devices: list[str]
    compute_types: list[str]
    gpus: list[str]


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """`family` is the config's model type; `task` is translate, generate, transcribe or embed.

    `converted_to` is the compute type of a folder that `convert` saved, and None for any other.
    """

    folder: str
    family: str
    task: str
    parameters: int
    weight_bytes: int
    stored_dtypes: list[str]
    width: int
    heads: int
    encoder_layers: int
    decoder_layers: int
    vocabulary_size: int
    max_positions: int
    converted_to: str | None = None


def info() -> SystemInfo:
    """Treadle's version, and what it can use on this machine. It loads the GPU backends."""
    return SystemInfo(**_native.system_info())


def inspect(model: Location) -> ModelInfo:
    """Describes a model from its config and its checkpoint's header, without loading it."""
    fields = _native.inspect(_checks.path("model", model))
    return ModelInfo(folder=os.fsdecode(fields.pop("folder")), **fields)
