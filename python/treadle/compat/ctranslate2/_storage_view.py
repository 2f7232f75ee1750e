"""The arrays that models take and give."""

import enum
from typing import Any, Self

import numpy as np

import treadle.array as xp
from treadle._checks import wrong_type
from treadle._dtypes import DType
from treadle._errors import ArgumentError
from treadle._native import tokens as native
from treadle._native.arrays import Array
from treadle.compat.ctranslate2._errors import RunError
from treadle.compat.ctranslate2._process import device_named


class _Numbered(enum.Enum):
    """As pybind11's are: `int` takes them, but they equal no integer."""

    def __index__(self) -> int:
        return int(self.value)


class DataType(_Numbered):
    float32 = 0
    int8 = 1
    int16 = 2
    int32 = 3
    float16 = 4
    bfloat16 = 5


class Device(_Numbered):
    cpu = 0
    cuda = 1
    mps = 2


_FLOATS = (DataType.float32, DataType.float16, DataType.bfloat16)


def _check_interface(interface: dict[str, Any]) -> None:
    dtype = np.dtype(interface["typestr"])
    if dtype.name not in DataType.__members__ or not dtype.isnative:
        raise ArgumentError(f"a StorageView can't hold {dtype}")
    if interface.get("strides") is not None:
        raise ArgumentError("a StorageView needs an array that is contiguous")
    if interface["data"][1]:
        raise ArgumentError("a StorageView needs an array that is writable")


class StorageView:
    """A contiguous array, which shares its memory with NumPy's, PyTorch's or CuPy's."""

    def __init__(self, array: Array, /) -> None:
        self._array = array
        # What Whisper has made of these values, which holds until someone else can change them.
        self._derived: dict[int, native.Heard] | None = None

    @classmethod
    def from_array(cls, array: Any) -> Self:
        """Takes an object that has `__array_interface__` or `__cuda_array_interface__`."""
        if isinstance(array, StorageView):
            array._derived = None
            return cls(array._array)
        if hasattr(array, "__array_interface__"):
            _check_interface(array.__array_interface__)
            return cls(xp.asarray(np.asarray(array)))
        if not hasattr(array, "__cuda_array_interface__"):
            raise ArgumentError(f"{type(array).__name__} doesn't have the array interface")
        _check_interface(array.__cuda_array_interface__)
        if not hasattr(array, "__dlpack__"):
            raise ArgumentError(f"{type(array).__name__} is on a GPU, so it needs __dlpack__ too")
        return cls(xp.from_dlpack(array))

    @property
    def dtype(self) -> DataType:
        return DataType[self._array.dtype.name]

    @property
    def shape(self) -> list[int]:
        return list(self._array.shape)

    @property
    def device(self) -> str:
        return "cpu" if self._array.device == "cpu" else "cuda"

    @property
    def device_index(self) -> int:
        return int(self._array.device.partition(":")[2] or 0)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._interface("cpu")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._interface("cuda")

    def _interface(self, device: str) -> dict[str, Any]:
        if self.device != device:
            raise AttributeError(f"the StorageView is on {self.device}, not {device}")
        if self.dtype is DataType.bfloat16:
            raise RunError("the array interface has no bfloat16; use .to(DataType.float32) first")
        self._derived = None
        return {
            "shape": tuple(self._array.shape),
            "typestr": np.dtype(self.dtype.name).str,
            "data": (native.address(self._array), False),
            "version": 3,
        }

    def to(self, dtype: DataType) -> Self:
        """A copy. Only floating-point types convert to each other."""
        if not isinstance(dtype, DataType):
            raise wrong_type("dtype", "a DataType", dtype)
        if dtype is not self.dtype and not (dtype in _FLOATS and self.dtype in _FLOATS):
            raise ArgumentError(f"{self.dtype.name} can't be converted to {dtype.name}")
        return type(self)(self._array.astype(DType[dtype.name]))

    def to_device(self, device: Device) -> Self:
        """A copy."""
        if not isinstance(device, Device):
            raise wrong_type("device", "a Device", device)
        if device.name == self.device:
            return type(self)(self._array.copy())
        return type(self)(self._array.to_device(device_named(device.name, 0)))

    def __repr__(self) -> str:
        flat = self._array.reshape(-1)
        parts = [flat] if flat.size <= 6 else [flat[:3], flat[-3:]]
        values = " ...".join("".join(f" {value:g}" for value in part.tolist()) for part in parts)
        shape = "x".join(map(str, self.shape)) or "scalar"
        place = f"{self.device}:{self.device_index}"
        return f"{values}\n[{place} {self.dtype.name} storage viewed as {shape}]"


def checked_view(name: str, value: object) -> StorageView:
    if not isinstance(value, StorageView):
        raise wrong_type(name, "a StorageView", value)
    return value
