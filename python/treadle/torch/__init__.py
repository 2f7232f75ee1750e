"""Treadle's transducer losses on PyTorch's tensors, with PyTorch's autograd.

    loss = treadle.torch.rnnt_loss(logits, targets, logit_lengths, target_lengths, blank=-1)

The functions are those of treadle.transducer. The blank is 0 by default, where torchaudio's is -1.
"""

from treadle._public import publish
from treadle.torch._transducer import (
    forced_align,
    joiner_loss,
    prune,
    prune_ranges,
    pruned_loss,
    rnnt_loss,
    simple_loss,
)

__all__ = [
    "forced_align",
    "joiner_loss",
    "prune",
    "prune_ranges",
    "pruned_loss",
    "rnnt_loss",
    "simple_loss",
]

__dir__ = publish(__name__)
