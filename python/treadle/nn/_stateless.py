"""Modules with no parameters."""

from dataclasses import dataclass, field
from typing import Literal

from treadle._native.arrays import Array, flatten
from treadle.nn import functional
from treadle.nn._module import Module
from treadle.nn._windows import Shape

_MAX_POOLS = (functional.max_pool1d, functional.max_pool2d, functional.max_pool3d)
_AVG_POOLS = (functional.avg_pool1d, functional.avg_pool2d, functional.avg_pool3d)


@dataclass(eq=False)
class _MaxPool(Module):
    _axes = 0
    kernel_size: Shape
    stride: Shape | None = None
    padding: Shape = 0
    dilation: Shape = 1
    ceil_mode: bool = field(default=False, kw_only=True)  # PyTorch has another in this place

    def forward(self, x: Array) -> Array:
        pool = _MAX_POOLS[self._axes - 1]
        return pool(x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)


@dataclass(eq=False)
class _AvgPool(Module):
    _axes = 0
    kernel_size: Shape
    stride: Shape | None = None
    padding: Shape = 0
    ceil_mode: bool = False
    count_include_pad: bool = True

    def forward(self, x: Array) -> Array:
        return _AVG_POOLS[self._axes - 1](
            x, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


class MaxPool1d(_MaxPool):
    """The largest element of each window of [batch, channels, length]."""

    _axes = 1


class MaxPool2d(_MaxPool):
    """The largest element of each window of [batch, channels, height, width]."""

    _axes = 2


class MaxPool3d(_MaxPool):
    """The largest element of each window of [batch, channels, depth, height, width]."""

    _axes = 3


class AvgPool1d(_AvgPool):
    """The mean of each window of [batch, channels, length]."""

    _axes = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of [batch, channels, height, width]."""

    _axes = 2


class AvgPool3d(_AvgPool):
    """The mean of each window of [batch, channels, depth, height, width]."""

    _axes = 3


@dataclass(eq=False)
class Dropout(Module):
    """While training, zeroes each element with probability p, and divides the rest by 1 - p."""

    p: float = 0.5

    def forward(self, x: Array) -> Array:
        return functional.dropout(x, self.p, self.training)


@dataclass(eq=False)
class Flatten(Module):
    """Merges the axes from `start_axis` to `end_axis`, both included."""

    start_axis: int = 1
    end_axis: int = -1

    def forward(self, x: Array) -> Array:
        return flatten(x, self.start_axis, self.end_axis)


class Identity(Module):
    def forward(self, x: Array) -> Array:
        return x


class ReLU(Module):
    def forward(self, x: Array) -> Array:
        return functional.relu(x)


@dataclass(eq=False)
class LeakyReLU(Module):
    negative_slope: float = 0.01

    def forward(self, x: Array) -> Array:
        return functional.leaky_relu(x, self.negative_slope)


@dataclass(eq=False)
class ELU(Module):
    alpha: float = 1.0

    def forward(self, x: Array) -> Array:
        return functional.elu(x, self.alpha)


@dataclass(eq=False)
class GELU(Module):
    approximate: Literal["none", "tanh"] = "none"

    def forward(self, x: Array) -> Array:
        return functional.gelu(x, self.approximate)


class SiLU(Module):
    def forward(self, x: Array) -> Array:
        return functional.silu(x)


@dataclass(eq=False)
class Softplus(Module):
    beta: float = 1.0

    def forward(self, x: Array) -> Array:
        return functional.softplus(x, self.beta)


class Sigmoid(Module):
    def forward(self, x: Array) -> Array:
        return functional.sigmoid(x)


class Tanh(Module):
    def forward(self, x: Array) -> Array:
        return functional.tanh(x)


@dataclass(eq=False)
class Softmax(Module):
    axis: int = -1

    def forward(self, x: Array) -> Array:
        return functional.softmax(x, self.axis)


@dataclass(eq=False)
class LogSoftmax(Module):
    axis: int = -1

    def forward(self, x: Array) -> Array:
        return functional.log_softmax(x, self.axis)
