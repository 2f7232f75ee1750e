"""A field on PyTorch's tensors. Each derivative is a function that has a derivative in turn."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

import treadle
from treadle.array import Array
from treadle.fields import Field
from treadle.nn import Parameter
from treadle.torch._exchange import borrowed, given, on_stream_of

# From its operands and which of its results are wanted, to those results, with None for the rest.
Function: TypeAlias = Callable[[Sequence[Array], Sequence[bool]], Sequence[Array | None]]


class _Outputs:
    def __init__(self, field: Field) -> None:
        self.field = field

    def __call__(self, operands: Sequence[Array], wanted: Sequence[bool]) -> list[Array]:
        return [self.field(*operands)]

    def derivative(
        self, operands: Sequence[Array], wanted: Sequence[bool]
    ) -> Sequence[Array | None]:
        return self.field.gradients(*operands, of_inputs=wanted[0], of_params=wanted[1])


def _derivative_of(function: Function, used: Sequence[bool]) -> Function:
    """It takes the function's operands, and then the gradients of the results that were used."""
    if isinstance(function, _Outputs):
        return function.derivative

    def derivative(arrays: Sequence[Array], wanted: Sequence[bool]) -> list[Array | None]:
        nested = any(x.requires_grad for x in arrays)
        operands = [
            Parameter(x) if wants and not x.requires_grad else x
            for x, wants in zip(arrays, wanted, strict=False)
        ]
        variables = [x for x, wants in zip(operands, wanted, strict=True) if wants]
        with treadle.enable_grad():
            results = [y for y in function(operands, used) if y is not None]
            seeds = list(arrays[len(wanted) :])
            found = iter(treadle.gradients(results, variables, seeds, create_graph=nested))
        return [next(found) if wants else None for wants in wanted]

    return derivative


class _Call(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any, function: Function, wanted: Sequence[bool], *operands: Tensor
    ) -> tuple[Tensor | None, ...]:
        ctx.set_materialize_grads(False)
        ctx.function = function
        ctx.save_for_backward(*operands)
        with on_stream_of(*operands):
            results = function([borrowed(x) for x in operands], wanted)
            return tuple(None if y is None else given(y) for y in results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        seeds = [gradient for gradient in gradients if gradient is not None]
        wanted = ctx.needs_input_grad[2:]
        if not seeds:
            return (None,) * len(ctx.needs_input_grad)
        derivative = _derivative_of(ctx.function, [x is not None for x in gradients])
        return None, None, *_Call.apply(derivative, wanted, *ctx.saved_tensors, *seeds)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def evaluate(field: Field, inputs: Tensor, params: Tensor) -> Tensor:
    """The operands have one dtype, float32 or float64."""
    outputs: Tensor = _Call.apply(_Outputs(field), [True], inputs, params)[0]
    return outputs
