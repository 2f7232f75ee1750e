"""libwarprnnt through ctypes, declared from warp-transducer's layout, not from our header."""

import ctypes
from pathlib import Path
from typing import Any

from support.resources import MissingResourceError

CPU, GPU = 0, 1
SUCCESS, INVALID_VALUE, EXECUTION_FAILED = 0, 2, 3


class Options(ctypes.Structure):
    _fields_ = (
        ("loc", ctypes.c_int),
        ("num_threads", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("blank_label", ctypes.c_int),
        ("maxT", ctypes.c_int),
        ("maxU", ctypes.c_int),
        ("batch_first", ctypes.c_bool),
    )


def library_beside(program: str) -> Path:
    path = Path(program).parents[1] / "lib/libwarprnnt.so"
    if not path.exists():
        raise MissingResourceError(f"{path} hasn't been built")
    return path


def loss_function(program: str, wide: bool) -> Any:
    """It takes addresses."""
    library = ctypes.CDLL(str(library_beside(program)))
    function = library.compute_rnnt_loss_fp64 if wide else library.compute_rnnt_loss
    address, integer = ctypes.c_void_p, ctypes.c_int
    function.argtypes = [*[address] * 5, integer, integer, address, address, Options]
    return function
