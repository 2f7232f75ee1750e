"""tiny-cuda-nn's PyTorch modules, on the CPU or a GPU. See docs/tiny-cuda-nn.md."""

from treadle._public import publish
from treadle.compat.tinycudann.modules import (
    Encoding,
    Network,
    NetworkWithInputEncoding,
    free_temporary_memory,
    supports_jit_fusion,
)

__all__ = [
    "Encoding",
    "Network",
    "NetworkWithInputEncoding",
    "free_temporary_memory",
    "supports_jit_fusion",
]

__dir__ = publish(__name__, "modules")
