"""Convolution and pooling over a fixed number of spatial axes, under PyTorch's names."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Literal, ParamSpec, TypeAlias

import numpy as np
import numpy.typing as npt

from treadle import _checks
from treadle._errors import ArgumentError
from treadle._native import layers
from treadle._native.arrays import Array

Values: TypeAlias = Array | npt.NDArray[Any]
Shape: TypeAlias = int | Sequence[int]
Padding: TypeAlias = Shape | Literal["same", "valid"]
Options = ParamSpec("Options")


def per_axis(name: str, value: Shape, axes: int) -> tuple[int, ...]:
    """A number for each axis, from that or from one for all."""
    values = value if isinstance(value, Sequence) else [value]
    if len(values) not in (1, axes):
        raise ArgumentError(f"{name} must be one number or {axes}, not {value}")
    return tuple(_checks.integer(name, each) for each in values) * (axes // max(len(values), 1))


def conv(
    x: Values,
    /,
    weight: Values,
    bias: Values | None = None,
    stride: Shape = 1,
    padding: Padding = 0,
    dilation: Shape = 1,
    groups: int = 1,
    *,
    end_padding: Shape = 0,
) -> Array:
    """Convolves [batch, inputs, spatial...] with [outputs, inputs / groups, kernel...].

    `padding` is zeros at both ends, and `end_padding` more at the end alone. "valid" is none, and
    "same" keeps the input's sizes.
    """
    if not isinstance(padding, str):
        return layers.conv(x, weight, bias, stride, padding, dilation, groups, end_padding)
    if _checks.one_of("same", "valid")("conv: padding", padding) == "valid":
        return layers.conv(x, weight, bias, stride, 0, dilation, groups, end_padding)
    kernel = getattr(weight, "shape", ())[2:]
    if any(step != 1 for step in per_axis("conv: stride", stride, len(kernel))) or end_padding:
        raise ArgumentError(f"conv: padding 'same' needs stride 1 and no end_padding, not {stride}")
    steps = per_axis("conv: dilation", dilation, len(kernel))
    totals = [(size - 1) * step for size, step in zip(kernel, steps, strict=True)]
    both, end = [total // 2 for total in totals], [total % 2 for total in totals]
    return layers.conv(x, weight, bias, 1, both, dilation, groups, end)


def with_axes(
    function: Callable[Concatenate[Values, Options], Array], axes: int
) -> Callable[Concatenate[Values, Options], Array]:
    """`function` for that many spatial axes, where the batch's axis may then be left out."""
    name = f"{function.__name__}{axes}d"

    def fixed(x: Values, /, *arguments: Options.args, **keywords: Options.kwargs) -> Array:
        if not isinstance(x, Array | np.ndarray) or x.ndim == axes + 2:
            return function(x, *arguments, **keywords)
        if x.ndim != axes + 1:
            raise ArgumentError(
                f"{name}: the input must have {axes + 2} axes, or {axes + 1} with no batch, "
                f"but its shape is {list(x.shape)}"
            )
        return function(x[None], *arguments, **keywords)[0]

    fixed.__name__ = fixed.__qualname__ = name
    fixed.__doc__ = f"`{function.__name__}` of a {axes}-D input, with or without a batch axis."
    fixed.__dict__["__wrapped__"] = function  # for inspect.signature
    return fixed
