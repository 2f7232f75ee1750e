from collections.abc import Sequence
from typing import Literal, TypeAlias

from treadle._dtypes import DType
from treadle._native.arrays import Array

_Shape: TypeAlias = int | Sequence[int]
_Fan: TypeAlias = Literal["in", "out"]

class State:
    def __init__(self, seed: int) -> None: ...
    def seed(self, seed: int) -> None: ...
    def get_state(self) -> Array: ...
    def set_state(self, saved: Array) -> None: ...

def default_state() -> State: ...
def uniform(
    shape: _Shape,
    low: float = 0.0,
    high: float = 1.0,
    *,
    dtype: DType = ...,
    state: State | None = None,
    device: str | None = None,
) -> Array: ...
def normal(
    shape: _Shape,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    dtype: DType = ...,
    state: State | None = None,
    device: str | None = None,
) -> Array: ...
def randint(
    shape: _Shape,
    low: int,
    high: int,
    *,
    dtype: DType = ...,
    state: State | None = None,
    device: str | None = None,
) -> Array: ...
def bernoulli(
    shape: _Shape, p: float | Array = 0.5, *, state: State | None = None, device: str | None = None
) -> Array: ...
def permutation(
    x: int | Array, /, axis: int = 0, *, state: State | None = None, device: str | None = None
) -> Array: ...
def categorical(logits: Array, axis: int = -1, *, state: State | None = None) -> Array: ...
def kaiming_uniform(
    shape: _Shape,
    *,
    gain: float = ...,
    fan: _Fan = "in",
    dtype: DType = ...,
    state: State | None = None,
    device: str | None = None,
) -> Array: ...
def kaiming_normal(
    shape: _Shape,
    *,
    gain: float = ...,
    fan: _Fan = "in",
    dtype: DType = ...,
    state: State | None = None,
    device: str | None = None,
) -> Array: ...
def xavier_uniform(
    shape: _Shape,
    *,
    gain: float = 1.0,
    dtype: DType = ...,
    state: State | None = None,
    device: str | None = None,
) -> Array: ...
def xavier_normal(
    shape: _Shape,
    *,
    gain: float = 1.0,
    dtype: DType = ...,
    state: State | None = None,
    device: str | None = None,
) -> Array: ...
