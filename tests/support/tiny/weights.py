"""Random tensors that are the same on every platform, and a safetensors writer for them."""

import json
import math
import zlib
from pathlib import Path

import numpy as np

from support.resources import Floats


def noise(name: str, *shape: int) -> Floats:
    """Uniform numbers of mean 0 and variance 1, which depend only on `name`.

    They are SplitMix64's, because NumPy doesn't promise to keep its generators' streams.
    """
    state = np.arange(1, math.prod(shape) + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state += np.uint64(zlib.crc32(name.encode()))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    unit = (state >> np.uint64(40)).astype(np.float64) / 2**23 - 1
    values: Floats = (unit * math.sqrt(3)).astype(np.float32)
    return values.reshape(shape)


class Weights(dict[str, Floats]):
    """A checkpoint. Its tensors are large enough that leaving out any one changes the output."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed

    def add(self, name: str, *shape: int, scale: float) -> None:
        self[name] = noise(f"{self.seed} {name}", *shape) * np.float32(scale)

    def linear(
        self, name: str, outputs: int, inputs: int, *, bias: bool = True, gain: float = 1.3
    ) -> None:
        self.add(f"{name}.weight", outputs, inputs, scale=gain / math.sqrt(inputs))
        if bias:
            self.add(f"{name}.bias", outputs, scale=0.1)

    def norm(self, name: str, width: int, *, bias: bool = True) -> None:
        # With gains of both signs, a model with tied embeddings doesn't just repeat its input.
        self.add(f"{name}.weight", width, scale=1)
        if bias:
            self.add(f"{name}.bias", width, scale=0.1)

    def table(self, name: str, rows: int, width: int, *, scale: float = 0.4) -> None:
        self.add(f"{name}.weight", rows, width, scale=scale)


def _encode(tensor: Floats, dtype: str) -> tuple[str, bytes]:
    if tensor.dtype == np.int32:
        return "I32", tensor.tobytes()
    if dtype == "bfloat16":
        return "BF16", (tensor.view(np.uint32) >> 16).astype("<u2").tobytes()
    label, code = {"float32": ("F32", "<f4"), "float16": ("F16", "<f2")}[dtype]
    return label, tensor.astype(code).tobytes()


def write_safetensors(path: Path, tensors: dict[str, Floats], dtype: str = "float32") -> None:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    body = bytearray()
    for name, tensor in tensors.items():
        label, data = _encode(tensor, dtype)
        offsets = [len(body), len(body) + len(data)]
        header[name] = {"dtype": label, "shape": tensor.shape, "data_offsets": offsets}
        body += data
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.writelines([len(text).to_bytes(8, "little"), text, body])


def write_checkpoint(folder: Path, tensors: dict[str, Floats], dtype: str, shards: int) -> None:
    if shards == 1:
        write_safetensors(folder / "model.safetensors", tensors, dtype)
        return
    files = [f"model-{number:05}-of-{shards:05}.safetensors" for number in range(1, shards + 1)]
    weight_map = {name: files[index % shards] for index, name in enumerate(tensors)}
    for file in files:
        shard = {name: tensor for name, tensor in tensors.items() if weight_map[name] == file}
        write_safetensors(folder / file, shard, dtype)
    index = {"metadata": {}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
