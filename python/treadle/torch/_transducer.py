"""The functions of treadle.transducer, on PyTorch's tensors. `torch.compile` traces these."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, Unpack

import torch
from torch import Tensor

from treadle import _transducer_settings as _settings
from treadle._errors import ArgumentError, ArgumentTypeError, GradientError
from treadle._transducer_settings import (
    Activation,
    AlignmentOptions,
    JoinerOptions,
    LossOptions,
    Reduction,
    Settings,
)
from treadle.torch import _operators

Integers: TypeAlias = Tensor | Sequence[int] | Sequence[Sequence[int]]


def _on_host(*lists: Integers) -> list[Tensor]:
    """Copies, since a loader may refill its own before the backward pass."""
    if any(each is None for each in lists):
        raise ArgumentTypeError("targets, lengths and ranges must be integers, not None")
    tensors = [torch.as_tensor(each, device="cpu").clone() for each in lists]
    return [each.long() if each.numel() == 0 else each for each in tensors]


def _settings_of(op: str, blank: int, options: Mapping[str, Any], names: Sequence[str]) -> Settings:
    if torch.compiler.is_compiling():
        return _settings.named_settings(op, blank, options, names)
    return _settings.checked_settings(op, blank, options, names)


def _check_tensors(op: str, *operands: Tensor) -> None:
    for each in operands:
        if not isinstance(each, Tensor):
            raise ArgumentTypeError(f"{op} takes PyTorch's tensors, not {type(each).__name__}")


def _may_overwrite() -> bool:
    """The compiler plans its own memory. Under hooks, no op notices a change to what it saved."""
    if torch.compiler.is_compiling():
        return False
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks(""):
            return True
    except RuntimeError:
        return False


def _needs_gradient(op: str, *operands: Tensor) -> bool:
    _check_tensors(op, *operands)
    for each in () if torch.compiler.is_compiling() else operands:
        if torch.autograd.forward_ad.unpack_dual(each).tangent is not None:
            raise GradientError(f"{op} has no forward-mode derivative")
    return torch.is_grad_enabled() and any(each.requires_grad for each in operands)


def _reduced(op: str, losses: Tensor, reduction: str, *operands: Tensor) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ArgumentError(f"{op}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if reduction != "none":
        losses = losses.mean() if reduction == "mean" else losses.sum()
    return losses.to(_operators.loss_dtype(*operands))


def _logits_loss(
    op: str, logits: Tensor, lists: list[Tensor | None], settings: Settings, reduction: str
) -> Tensor:
    weighs = _needs_gradient(op, logits)
    if settings.overwrite_logits and not _may_overwrite():
        settings = Settings(*settings[:-1], overwrite_logits=False)
    losses, _, _ = _operators.logits_forward(weighs, logits.contiguous(), *lists, *settings)
    return _reduced(op, losses, reduction, logits)


def rnnt_loss(
    logits: Tensor,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    *,
    blank: int = 0,
    reduction: Reduction = "mean",
    **options: Unpack[LossOptions],
) -> Tensor:
    """As `treadle.transducer.rnnt_loss`. For torchaudio's default blank, pass `blank=-1`."""
    settings = _settings_of("rnnt_loss", blank, options, _settings.LOSS_NAMES)
    lists = _on_host(targets, logit_lengths, target_lengths)
    return _logits_loss("rnnt_loss", logits, [None, *lists], settings, reduction)


def joiner_loss(
    encoder: Tensor,
    predictor: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    *,
    activation: Activation = "tanh",
    dropout: float = 0.0,
    blank: int = 0,
    reduction: Reduction = "mean",
    **options: Unpack[JoinerOptions],
) -> Tensor:
    """As `treadle.transducer.joiner_loss`. Dropout draws from PyTorch's generator for the CPU.

    Under autocast on a GPU, its products take autocast's dtype, as `linear`'s do.
    """
    settings = _settings_of("joiner_loss", blank, options, _settings.JOINER_NAMES)
    operands = [encoder, predictor, weight] + ([] if bias is None else [bias])
    weighs = _needs_gradient("joiner_loss", *operands)
    factors = operands[:3]
    narrows = _operators.loss_dtype(*operands) != torch.float64
    if encoder.is_cuda and torch.is_autocast_enabled("cuda") and narrows:
        factors = [each.to(torch.get_autocast_dtype("cuda")) for each in factors]
    seed = torch.randint(1 << 62, (), device="cpu") if dropout > 0 else None
    lists = _on_host(targets, logit_lengths, target_lengths)
    losses, _, _ = _operators.joiner_forward(
        weighs, *factors, bias, seed, *lists, _settings.is_relu(activation), dropout, *settings
    )
    return _reduced("joiner_loss", losses, reduction, *operands)


def simple_loss(
    encoder_logits: Tensor,
    predictor_logits: Tensor,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    *,
    blank: int = 0,
    reduction: Reduction = "mean",
    delay_penalty: float = 0.0,
    lm_only_scale: float = 0.0,
    am_only_scale: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """As `treadle.transducer.simple_loss`."""
    sides = (encoder_logits, predictor_logits)
    lists = _on_host(targets, logit_lengths, target_lengths)
    scales = (delay_penalty, lm_only_scale, am_only_scale)
    losses, occupancy, _, _ = _operators.simple_loss(
        _needs_gradient("simple_loss", *sides), *sides, *lists, blank, *scales
    )
    return _reduced("simple_loss", losses, reduction, *sides), occupancy


def prune_ranges(
    occupancy: Tensor, logit_lengths: Integers, target_lengths: Integers, width: int = 5
) -> Tensor:
    """As `treadle.transducer.prune_ranges`."""
    _check_tensors("prune_ranges", occupancy)
    lengths = _on_host(logit_lengths, target_lengths)
    return _operators.prune_ranges(occupancy.detach(), *lengths, width)


def prune(predictor: Tensor, ranges: Tensor) -> Tensor:
    """As `treadle.transducer.prune`."""
    _check_tensors("prune", predictor, ranges)
    if predictor.ndim != 3 or ranges.ndim != 3 or ranges.shape[0] != predictor.shape[0]:
        raise ArgumentError(
            "prune: the predictor's output must be [batch, labels + 1, hidden] and the ranges "
            f"[batch, frames, width], not {list(predictor.shape)} and {list(ranges.shape)}"
        )
    return predictor[torch.arange(ranges.shape[0], device=ranges.device)[:, None, None], ranges]


def pruned_loss(
    logits: Tensor,
    ranges: Tensor,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    *,
    blank: int = 0,
    reduction: Reduction = "mean",
    **options: Unpack[LossOptions],
) -> Tensor:
    """As `treadle.transducer.pruned_loss`."""
    settings = _settings_of("pruned_loss", blank, options, _settings.LOSS_NAMES)
    lists = _on_host(ranges, targets, logit_lengths, target_lengths)
    return _logits_loss("pruned_loss", logits, [*lists], settings, reduction)


def forced_align(
    logits: Tensor,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    *,
    blank: int = 0,
    **options: Unpack[AlignmentOptions],
) -> tuple[Tensor, Tensor]:
    """As `treadle.transducer.forced_align`."""
    _check_tensors("forced_align", logits)
    settings = _settings_of("forced_align", blank, options, _settings.ALIGNMENT_NAMES)
    lists = _on_host(targets, logit_lengths, target_lengths)
    frames, scores = _operators.forced_align(logits.detach(), *lists, *settings)
    return frames, scores
