"""warp-transducer's PyTorch package, on Treadle. See docs/warp-transducer.md."""

import torch
from torch import Tensor

import treadle.torch
from treadle._public import publish
from treadle._transducer_settings import Reduction

__all__ = ["RNNTLoss", "rnnt_loss"]


def rnnt_loss(
    acts: Tensor,
    labels: Tensor,
    act_lens: Tensor,
    label_lens: Tensor,
    blank: int = 0,
    reduction: Reduction = "mean",
) -> Tensor:
    """The loss of logits [batch, frames, labels + 1, tokens]. A reduced one has the shape [1]."""
    loss = treadle.torch.rnnt_loss(
        acts, labels, act_lens, label_lens, blank=blank, reduction=reduction
    )
    return loss.reshape(-1)


class RNNTLoss(torch.nn.Module):  # type: ignore[misc]
    """`rnnt_loss` as a module."""

    def __init__(self, blank: int = 0, reduction: Reduction = "mean") -> None:
        super().__init__()
        self.blank = blank
        self.reduction = reduction

    def forward(self, acts: Tensor, labels: Tensor, act_lens: Tensor, label_lens: Tensor) -> Tensor:
        return rnnt_loss(acts, labels, act_lens, label_lens, self.blank, self.reduction)


__dir__ = publish(__name__)
