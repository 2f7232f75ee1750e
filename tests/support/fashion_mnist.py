"""Runs the two Fashion-MNIST examples, and writes IDX files."""

import gzip
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from support.resources import ROOT, MissingResourceError

FOLDER = Path("/usr/share/datasets/fashion-mnist")
LANGUAGES = ["cpp", "python"]
IDX_CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}


def idx_bytes(values: npt.NDArray[Any]) -> bytes:
    header = bytes([0, 0, IDX_CODES[values.dtype.name], values.ndim])
    sizes = np.array(values.shape, ">u4").tobytes()
    return header + sizes + values.astype(values.dtype.newbyteorder(">")).tobytes()


def whole_folder() -> Path:
    if not FOLDER.is_dir():
        raise MissingResourceError(f"{FOLDER} is absent; install Debian's dataset-fashion-mnist")
    return FOLDER


def write_subset(folder: Path, train: int, test: int) -> Path:
    for split, count in (("train", train), ("t10k", test)):
        for kind, shape in (("images-idx3", (count, 28, 28)), ("labels-idx1", (count,))):
            name = f"{split}-{kind}-ubyte.gz"
            with gzip.open(whole_folder() / name) as file:
                file.read(4 + 4 * len(shape))
                values = np.frombuffer(file.read(int(np.prod(shape))), np.uint8).reshape(shape)
            (folder / name).write_bytes(gzip.compress(idx_bytes(values), 1))
    return folder


def run_example(language: str, program: str, *arguments: object) -> list[tuple[float, float]]:
    """The loss and the percentage of test images labelled rightly, after each epoch."""
    commands: dict[str, list[object]] = {
        "cpp": [Path(program).with_name("fashion_mnist_example")],
        "python": [sys.executable, ROOT / "examples/fashion_mnist.py"],
    }
    command = [str(part) for part in [*commands[language], *arguments]]
    output = subprocess.check_output(command, text=True, timeout=1800)
    print(output)
    found = re.findall(r"loss ([\d.]+), test accuracy ([\d.]+)%", output)
    return [(float(loss), float(accuracy)) for loss, accuracy in found]
