"""The dtypes of arrays."""

import enum
from typing import Any

import numpy as np


class DType(enum.Enum):
    """The type of an array's elements."""

    # Numbered as in treadle/dtype.h.
    bool = 0
    int8 = 1
    int16 = 2
    int32 = 3
    int64 = 4
    uint8 = 5
    uint16 = 6
    uint32 = 7
    uint64 = 8
    float16 = 9
    bfloat16 = 10
    float32 = 11
    float64 = 12

    def __repr__(self) -> str:
        return f"treadle.array.{self.name}"

    def __str__(self) -> str:
        return self.name

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return 1 if self is DType.bool else int("".join(filter(str.isdigit, self.name))) // 8


def find(given: Any) -> DType | None:
    """The dtype that a name, a NumPy dtype or a Python type stands for, if any."""
    if isinstance(given, DType):
        return given
    if given is float:
        return DType.float32
    if given is int:
        return DType.int64
    if isinstance(given, type | np.dtype):
        try:
            given = np.dtype(given).name
        except (TypeError, ValueError):
            return None
    return DType.__members__.get(given) if isinstance(given, str) else None
