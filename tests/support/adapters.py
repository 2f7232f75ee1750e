"""Makes, reads and edits LoRA adapters, with NumPy alone."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from support.resources import Floats
from support.tiny.weights import noise, write_safetensors

WEIGHTS = "adapter_model.safetensors"


def read_floats(path: Path) -> dict[str, Floats]:
    """The tensors of a safetensors file that holds only float32."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    values = np.frombuffer(data, np.uint8, offset=start)
    return {
        name: values[slice(*entry["data_offsets"])].copy().view("<f4").reshape(entry["shape"])
        for name, entry in header.items()
    }


def write_adapter(folder: Path, shapes: dict[str, tuple[int, int, int]], **config: Any) -> Path:
    """Random matrices for modules, each with its outputs, inputs and rank."""
    tensors = {}
    for module, (outputs, inputs, rank) in shapes.items():
        for letter, shape in (("A", (rank, inputs)), ("B", (outputs, rank))):
            name = f"base_model.model.{module}.lora_{letter}.weight"
            tensors[name] = noise(name, *shape) * np.float32(0.1)
    folder.mkdir(exist_ok=True)
    write_safetensors(folder / WEIGHTS, tensors)
    defaults = {"peft_type": "LORA", "r": 3, "lora_alpha": 6, "target_modules": list(shapes)}
    (folder / "adapter_config.json").write_text(json.dumps(defaults | config))
    return folder


def randomize(model: Any) -> Any:
    """Gives a LoraModel the parameters of an adapter that changes its logits."""
    import treadle

    with treadle.no_grad():
        for name, parameter in model.named_parameters():
            parameter[...] = noise(name, *parameter.shape) * np.float32(0.1)
    return model
