"""The losses' passes as PyTorch's custom operators, which `torch.compile` takes as they are.

A forward operator also returns what its backward one needs. Targets, lengths and ranges have been
moved to the CPU, where Treadle checks them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import torch
from torch import Tensor

import treadle
from treadle import transducer
from treadle._native import transducer as native
from treadle._transducer_settings import SCHEMA, Settings
from treadle.array import Array
from treadle.torch._exchange import borrowed, given, on_stream_of

_LISTS = "Tensor targets, Tensor logit_lengths, Tensor target_lengths"
_LOGITS = f"Tensor logits, Tensor? ranges, {_LISTS}, {SCHEMA}"
_JOINER = (
    "Tensor encoder, Tensor predictor, Tensor weight, Tensor? bias, Tensor? seed, "
    f"{_LISTS}, bool relu, float dropout, {SCHEMA}"
)
_PASS = "(Tensor, Tensor, Tensor)"  # the losses, the weights and the normalizers
_SAVED = "Tensor gradients, Tensor weights, Tensor normalizers"
_SETTINGS = len(Settings._fields)
_Lists: TypeAlias = tuple[Array, Array, Array]


def _operator(
    schema: str, fake: Callable[..., Any], mutates: Sequence[str] = ()
) -> Callable[[Callable[..., Any]], Any]:
    """`fake` gives results of the right shapes and dtypes."""

    def define(function: Callable[..., Any]) -> Any:
        name = f"treadle::{function.__name__}"
        operator = torch.library.custom_op(name, function, mutates_args=mutates, schema=schema)
        operator.register_fake(fake)
        return operator

    return define


def _lists(tensors: Sequence[Tensor]) -> _Lists:
    return borrowed(tensors[0]), borrowed(tensors[1]), borrowed(tensors[2])


def loss_dtype(*operands: Tensor | None) -> torch.dtype:
    wide = any(each is not None and each.dtype == torch.float64 for each in operands)
    return torch.float64 if wide else torch.float32


def _fake_pass(
    like: Tensor, cells: Sequence[int], batch: int, weighs: bool, settings: Settings
) -> tuple[Tensor, ...]:
    durations = settings.durations
    arcs = 2 * len(durations) - (0 in durations) or 2 + len(settings.big_blank_durations)
    softmaxes = (2 if durations else 1) * settings.fused_log_softmax
    shapes = [(batch,), (*cells, arcs * weighs), (*cells, softmaxes)]
    return tuple(like.new_empty(shape, dtype=torch.float64) for shape in shapes)


def _save_pass(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    """For a forward operator, whose arguments are `weighs`, its tensors, and the rest."""
    tensors = [each for each in inputs if each is None or isinstance(each, Tensor)]
    ctx.save_for_backward(*output[1:], *tensors)
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.rest = inputs[1 + len(tensors) :]


def _input_gradients(ctx: Any, *first: Tensor | None) -> tuple[Tensor | None, ...]:
    return (None, *first, *[None] * (len(ctx.needs_input_grad) - 1 - len(first)))


def _refuse_second_order(*_: Any) -> NoReturn:
    raise treadle.GradientError("treadle.torch's losses have no gradients of their gradients")


def _fake_logits_forward(weighs: bool, logits: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    settings = Settings(*rest[-_SETTINGS:])
    return _fake_pass(logits, logits.shape[:-1], rest[1].shape[0], weighs, settings)


def _logits_arguments(
    logits: Tensor, ranges: Tensor | None, *rest: Any
) -> tuple[Array, Array | None, _Lists, Settings]:
    return borrowed(logits), borrowed(ranges), _lists(rest), Settings(*rest[3:])


@_operator(f"(bool weighs, {_LOGITS}) -> {_PASS}", _fake_logits_forward)
def logits_forward(weighs: bool, logits: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    with on_stream_of(logits):
        return tuple(map(given, native.logits_forward(*_logits_arguments(logits, *rest), weighs)))


def _write_gradient(target: Tensor | None, *arguments: Any) -> Array:
    gradients, weights, normalizers = (borrowed(each) for each in arguments[:3])
    own = _logits_arguments(*arguments[3:])
    return native.logits_backward(*own, weights, normalizers, gradients, borrowed(target))


def _fake_logits_backward(*arguments: Any) -> Tensor:
    return arguments[3].new_empty(arguments[3].shape)


@_operator(f"({_SAVED}, {_LOGITS}) -> Tensor", _fake_logits_backward)
def logits_backward(*arguments: Any) -> Tensor:
    logits = arguments[3]
    with on_stream_of(logits):
        if logits.is_cpu:  # where Treadle's memory has fewer pages to fault in
            return given(_write_gradient(None, *arguments))
        target = logits.new_empty(logits.shape)
        _write_gradient(target, *arguments)
        return target


@_operator(
    f"({_SAVED}, {_LOGITS.replace('Tensor', 'Tensor(a!)', 1)}) -> ()", lambda *_: None, ["logits"]
)
def overwrite_logits(*arguments: Any) -> None:
    with on_stream_of(arguments[3]):
        _write_gradient(arguments[3], *arguments)


def _logits_gradient(ctx: Any, gradients: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    if gradients is None:
        return _input_gradients(ctx)
    arguments = (gradients, *ctx.saved_tensors, *ctx.rest)
    if not Settings(*ctx.rest).overwrite_logits or torch.is_grad_enabled():
        return _input_gradients(ctx, logits_backward(*arguments))
    overwrite_logits(*arguments)
    return _input_gradients(ctx, arguments[3].detach())


logits_forward.register_autograd(_logits_gradient, setup_context=_save_pass)
logits_backward.register_autograd(_refuse_second_order)


def _fake_joiner_forward(
    weighs: bool, encoder: Tensor, predictor: Tensor, *rest: Any
) -> tuple[Tensor, ...]:
    cells = (*encoder.shape[:2], predictor.shape[1])
    return _fake_pass(encoder, cells, cells[0], weighs, Settings(*rest[-_SETTINGS:]))


def _joiner_arguments(
    arguments: Sequence[Any],
) -> tuple[Array, Array, Array, Array | None, bool, float, Array | None, _Lists, Settings]:
    encoder, predictor, weight, bias, seed = (borrowed(each) for each in arguments[:5])
    relu, dropout, *settings = arguments[8:]
    lists = _lists(arguments[5:])
    return encoder, predictor, weight, bias, relu, dropout, seed, lists, Settings(*settings)


@_operator(f"(bool weighs, {_JOINER}) -> {_PASS}", _fake_joiner_forward)
def joiner_forward(weighs: bool, *arguments: Any) -> tuple[Tensor, ...]:
    with on_stream_of(*arguments[:4]):
        return tuple(map(given, native.joiner_forward(*_joiner_arguments(arguments), weighs)))


def _fake_joiner_backward(*arguments: Any) -> tuple[Tensor, ...]:
    encoder, predictor, weight, bias = arguments[3:7]
    shapes = [encoder.shape, predictor.shape, weight.shape, weight.shape[:1]]
    dtype = loss_dtype(encoder, predictor, weight, bias)
    return tuple(encoder.new_empty(shape, dtype=dtype) for shape in shapes)


@_operator(f"({_SAVED}, {_JOINER}) -> (Tensor, Tensor, Tensor, Tensor)", _fake_joiner_backward)
def joiner_backward(*arguments: Any) -> tuple[Tensor, ...]:
    with on_stream_of(arguments[3]):
        gradients, weights, normalizers = (borrowed(each) for each in arguments[:3])
        own = _joiner_arguments(arguments[3:])
        return tuple(map(given, native.joiner_backward(*own, weights, normalizers, gradients)))


def _joiner_gradients(ctx: Any, gradients: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    if gradients is None:
        return _input_gradients(ctx)
    found = joiner_backward(gradients, *ctx.saved_tensors, *ctx.rest)
    wanted = zip(found, ctx.needs_input_grad[1:], strict=False)
    return _input_gradients(ctx, *(each if needed else None for each, needed in wanted))


joiner_forward.register_autograd(_joiner_gradients, setup_context=_save_pass)
joiner_backward.register_autograd(_refuse_second_order)


def _fake_simple_loss(
    differentiates: bool, encoder: Tensor, predictor: Tensor, *_: Any
) -> tuple[Tensor, ...]:
    dtype = loss_dtype(encoder, predictor)
    shapes = [encoder.shape[:1], (*encoder.shape[:2], predictor.shape[1])]
    shapes += [side.shape if differentiates else (0,) for side in (encoder, predictor)]
    return tuple(encoder.new_empty(shape, dtype=dtype) for shape in shapes)


@_operator(
    f"(bool differentiates, Tensor encoder, Tensor predictor, {_LISTS}, int blank, "
    "float delay_penalty, float lm_only_scale, float am_only_scale)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    _fake_simple_loss,
)
def simple_loss(
    differentiates: bool, encoder: Tensor, predictor: Tensor, *rest: Any
) -> tuple[Tensor, ...]:
    """The losses and the occupancy, and the gradients that each loss has by itself."""
    dtype = loss_dtype(encoder, predictor)
    with on_stream_of(encoder, predictor), treadle.enable_grad():
        wide = [
            side.to(dtype) if side.is_floating_point() else side for side in (encoder, predictor)
        ]
        sides = [borrowed(side) for side in wide]
        for side in sides if differentiates else ():
            side.requires_grad = True
        found = native.simple_loss(sides[0], sides[1], _lists(rest), rest[3], "none", *rest[4:])
        if not differentiates:
            return *map(given, found), *(encoder.new_empty(0, dtype=dtype) for _ in sides)
        return tuple(map(given, found + treadle.gradients(treadle.array.sum(found[0]), sides)))


def _save_gradients(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*output[2:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _simple_gradients(ctx: Any, gradients: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    if gradients is None:
        return _input_gradients(ctx)
    if torch.is_grad_enabled():
        _refuse_second_order()
    scale = gradients[:, None, None]
    scaled = (torch.where(scale == 0, 0, each * scale) for each in ctx.saved_tensors)
    return _input_gradients(ctx, *scaled)


simple_loss.register_autograd(_simple_gradients, setup_context=_save_gradients)


def _fake_prune_ranges(occupancy: Tensor, *_: Any) -> Tensor:
    width = torch.library.get_ctx().new_dynamic_size(min=1)
    return occupancy.new_empty((*occupancy.shape[:2], width), dtype=torch.int64)


@_operator(
    "(Tensor occupancy, Tensor logit_lengths, Tensor target_lengths, int width) -> Tensor",
    _fake_prune_ranges,
)
def prune_ranges(occupancy: Tensor, frames: Tensor, labels: Tensor, width: int) -> Tensor:
    with on_stream_of(occupancy):
        lengths = borrowed(frames), borrowed(labels)
        return given(transducer.prune_ranges(borrowed(occupancy), *lengths, width))


def _fake_forced_align(logits: Tensor, targets: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    frames = logits.new_empty(targets.shape, dtype=torch.int64)
    return frames, logits.new_empty(targets.shape[:1], dtype=loss_dtype(logits))


@_operator(f"(Tensor logits, {_LISTS}, {SCHEMA}) -> (Tensor, Tensor)", _fake_forced_align)
def forced_align(logits: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    with on_stream_of(logits):
        found = native.forced_align(borrowed(logits), _lists(rest), Settings(*rest[3:]))
        return tuple(map(given, found))
