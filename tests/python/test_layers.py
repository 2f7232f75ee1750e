"""The include rules of docs/architecture.md."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# Lowest first. A folder of src/ includes only itself and the rows before its own.
ROWS = [
    ["core"],
    ["backends", "mpi"],
    ["compiler"],
    ["autograd"],
    ["ops"],
    ["formats"],
    ["nn", "optim", "text", "audio"],
    ["models", "transducer", "fields"],
    ["decoding"],
    ["tasks"],
    ["c_api"],
]
ROW_OF = {layer: index for index, row in enumerate(ROWS) for layer in row}
SYSTEM_HEADER = re.compile(
    r"(sys|linux)/.*|(dirent|dlfcn|fcntl|poll|pthread|pwd|sched|signal|spawn|termios|unistd)\.h"
)
VENDOR_HEADER = re.compile(r"(cuda|cublas|nvrtc).*\.h|hip/.*")
VENDOR_FOLDERS = ("src/backends/gpu/device/", "src/backends/gpu/driver/")


def fault_in(file, header):
    """Why `file` may not include `header`, or None. The first is relative to the root."""
    if ".." in Path(header).parts:
        return "a relative path hides the layer"
    if file.startswith("include/"):
        standard = re.fullmatch(r"[a-z_]+|stddef\.h", header)
        return None if standard or header.startswith("treadle/") else "not a public header"
    if SYSTEM_HEADER.fullmatch(header) and not file.startswith("src/core/platform/"):
        return "system calls belong in core/platform"
    if VENDOR_HEADER.fullmatch(header) and not file.startswith(VENDOR_FOLDERS):
        return "CUDA and HIP belong in backends/gpu/device and backends/gpu/driver"
    if header.endswith(".cuh") and not file.endswith((".cu", ".cuh")):
        return "only a GPU's library can use this header"
    if not file.startswith("src/"):
        return None
    own, other = file.split("/")[1], header.split("/")[0]
    if own not in ROW_OF:
        return "the folder has no row"
    if other != own and ROW_OF.get(other, -1) >= ROW_OF[own]:
        return "not in a lower row"
    return None


def includes():
    for folder in ("include", "src", "apps", "python"):
        for path in sorted((ROOT / folder).rglob("*")):
            if path.suffix in (".h", ".cpp", ".cuh", ".cu"):
                text = path.read_text("utf-8")
                for header in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', text, re.MULTILINE):
                    yield path.relative_to(ROOT).as_posix(), header


def test_every_include_keeps_to_the_layers():
    pairs = list(includes())
    assert ("src/formats/json.cpp", "core/errors.h") in pairs
    assert ("src/backends/gpu/driver/vendor.cuh", "cuda_runtime.h") in pairs
    assert [(*pair, fault) for pair in pairs if (fault := fault_in(*pair))] == []


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("src/core/tensor.cpp", "ops/linear.h"),
        ("src/text/bpe.cpp", "audio/reader.h"),
        ("src/core/tensor.cpp", "../ops/linear.h"),
        ("src/unknown/file.cpp", "vector"),
        ("src/audio/reader.cpp", "unistd.h"),
        ("src/backends/gpu/rows/norm.cu", "cuda_fp16.h"),
        ("src/backends/gpu/rows/norm.cpp", "backends/gpu/device/device.cuh"),
        ("include/treadle/tensor.h", "fmt/core.h"),
        ("include/treadle/tensor.h", "core/storage.h"),
    ],
)
def test_each_kind_of_breach_is_found(file, header):
    assert fault_in(file, header)
