"""Writes pytorch_model.bin through `pickle` and `zipfile`, as torch.save does."""

import collections
import io
import pickle
import sys
import types
import zipfile
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Sizes = tuple[int, ...]

CLASSES = {"float32": "FloatStorage", "float16": "HalfStorage", "int64": "LongStorage"}
MODULES = {name: types.ModuleType(name) for name in ("torch", "torch._utils")}


def named(module: str, name: str) -> Any:
    """What pickles as PyTorch's class or function of that name."""
    return vars(MODULES[module]).setdefault(name, type(name, (), {"__module__": module}))


@dataclass
class Call:
    function: object
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def tensor(
    storage: Array,
    shape: Sizes | None = None,
    strides: Sizes | None = None,
    offset: int = 0,
    *more: object,
) -> Call:
    shape = storage.shape if shape is None else shape
    strides = np.empty(shape, np.uint8).strides if strides is None else strides
    arguments = (storage, offset, shape, strides, False, collections.OrderedDict(), *more)
    return Call(named("torch._utils", "_rebuild_tensor_v2"), arguments)


def pickled(value: object, protocol: int = 2) -> tuple[bytes, dict[str, Array]]:
    """The pickle, and the arrays that it refers to, by key."""
    storages: dict[int, tuple[str, Array]] = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: object) -> object:
            if not isinstance(item, np.ndarray):
                return None
            key, _ = storages.setdefault(id(item), (str(len(storages)), item))
            kind = named("torch", CLASSES.get(item.dtype.name, "ComplexFloatStorage"))
            return "storage", kind, key, "cuda:0", item.size

    file = io.BytesIO()
    with mock.patch.dict(sys.modules, MODULES):
        Pickler(file, protocol).dump(value)
    return file.getvalue(), dict(storages.values())


def archive(members: dict[str, bytes], compression: int = zipfile.ZIP_STORED) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as writer:
        for name, content in members.items():
            writer.writestr(f"model/{name}", content)
    return file.getvalue()


def members_of(value: object, protocol: int = 2) -> dict[str, bytes]:
    main, storages = pickled(value, protocol)
    return {"data.pkl": main} | {f"data/{key}": item.tobytes() for key, item in storages.items()}


def saved(value: object, layout: str = "zip", protocol: int = 2) -> bytes:
    if layout == "zip":
        return archive(members_of(value, protocol))
    main, storages = pickled(value, protocol)
    header = (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True})
    parts = [*(pickle.dumps(part, protocol) for part in header), main]
    parts.append(pickle.dumps(list(storages), protocol))
    parts += [item.size.to_bytes(8, "little") + item.tobytes() for item in storages.values()]
    return b"".join(parts)
