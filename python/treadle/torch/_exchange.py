"""Lends PyTorch's tensors to Treadle for one call, on PyTorch's stream, with no waiting."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import overload

import torch
from torch import Tensor

from treadle._errors import ArgumentError, UnsupportedError
from treadle._native import arrays as native
from treadle.array import Array
from treadle.gpu import Stream


@contextmanager
def on_stream_of(first: Tensor, *others: Tensor | None) -> Iterator[None]:
    """The block's work goes where PyTorch's next would. Borrowed arrays must not outlive it."""
    device = first.device
    if device.type not in ("cpu", "cuda"):
        raise UnsupportedError(f"Treadle runs on the CPU, CUDA and HIP, not on {device}")
    for other in others:
        if other is not None and other.device != device:
            raise ArgumentError(f"the tensors are on {device} and on {other.device}")
    if device.type == "cpu":
        yield
        return
    name = f"{'hip' if torch.version.hip else 'cuda'}:{device.index}"
    with Stream.adopt(name, torch.cuda.current_stream(device).cuda_stream):
        yield


@overload
def borrowed(tensor: None) -> None: ...
@overload
def borrowed(tensor: Tensor) -> Array: ...
def borrowed(tensor: Tensor | None) -> Array | None:
    if tensor is None:
        return None
    return native.borrow(torch.utils.dlpack.to_dlpack(tensor.detach().resolve_neg()))


def given(array: Array) -> Tensor:
    """A contiguous tensor of an array that was made in the block, which it keeps alive."""
    capsule = array.detach().__dlpack__(stream=None if array.device == "cpu" else -1)
    return torch.from_dlpack(capsule).contiguous()
