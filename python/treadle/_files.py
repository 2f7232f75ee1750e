"""Named arrays and checkpoints, in safetensors files. See docs/checkpoints.md."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np

from treadle import _checks
from treadle._checks import Location
from treadle._errors import ArgumentError
from treadle._native import training as _native
from treadle._native.arrays import Array


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Array]: ...


Parts: TypeAlias = Mapping[str, Stateful | Mapping[str, Array]]


def _named(name: str, values: Any, check: _checks.Check[Any]) -> dict[str, Any]:
    return _checks.mapping(_checks.text, check, "a dict")(name, values)


def _array(name: str, value: object) -> object:
    if not hasattr(value, "__dlpack__"):
        raise _checks.wrong_type(name, "an array", value)
    return value


def _part(name: str, part: Any) -> dict[str, Any]:
    return _named(name, part.state_dict() if hasattr(part, "state_dict") else part, _array)


def _restorable_part(name: str, part: Any) -> dict[str, Any]:
    """Refuses the NumPy arrays that would be copied, since the values would go into the copy."""
    arrays = _part(name, part)
    for key, x in arrays.items():
        if isinstance(x, np.ndarray) and not (x.flags.aligned and x.dtype.isnative):
            raise ArgumentError(
                f"{name}[{key!r}] can't be restored: it is unaligned, or in another byte order"
            )
    return arrays


def checked_metadata(metadata: Mapping[str, str] | None) -> dict[str, str]:
    return {} if metadata is None else _named("metadata", metadata, _checks.text)


def save(
    path: Location, arrays: Mapping[str, Any], metadata: Mapping[str, str] | None = None
) -> None:
    """Writes Treadle's or NumPy's arrays as safetensors. `path` never holds half a file."""
    _native.save(
        _checks.path("path", path), _named("arrays", arrays, _array), checked_metadata(metadata)
    )


def load(path: Location, *, device: str = "cpu") -> dict[str, Array]:
    """Reads a safetensors file, the `.json` index of several, or a model's folder."""
    return _native.load(_checks.path("path", path), device)


def load_metadata(path: Location) -> dict[str, str]:
    """Reads the metadata of one safetensors file, and none of its arrays."""
    return _native.load_metadata(_checks.path("path", path))


def save_checkpoint(
    path: Location, parts: Parts, metadata: Mapping[str, str] | None = None
) -> None:
    """Saves all that training changes, the default random state included.

    Each part has a `state_dict()`, or is a dict of arrays:
    `{"model": model, "optimizer": optimizer, "batches": batches}`.
    """
    named = _named("parts", parts, _part)
    _native.save_checkpoint(_checks.path("path", path), named, checked_metadata(metadata))


def load_checkpoint(path: Location, parts: Parts) -> dict[str, str]:
    """Restores `parts` and the default random state in place, and returns the metadata.

    If a part differs from the file's in a name, a shape or a dtype, nothing is changed. The file's
    other parts are passed over.
    """
    named = _named("parts", parts, _restorable_part)
    return _native.load_checkpoint(_checks.path("path", path), named)
