"""The names, dtypes and shapes in each `state_dict`, which a checkpoint must match exactly."""

from collections.abc import Iterator
from typing import Any

import treadle.array as xp
from treadle import data, nn, optim

_OTYPES = "Adam SGD Novograd Shampoo Average EMA Batched Lookahead ExponentialDecay"


def _leaves() -> list[xp.Array]:
    """A matrix, and a vector of 16 bits, which gets a master copy."""
    return [nn.Parameter(xp.ones((2, 3))), nn.Parameter(xp.ones(5, dtype=xp.bfloat16))]


def _owners() -> dict[str, Any]:
    """Each has the options that add to its state."""
    return {
        "optim.SGD": optim.SGD(_leaves(), momentum=0.5, accumulation_steps=2),
        "optim.Adam": optim.Adam(_leaves(), amsgrad=True),
        "optim.AdamW": optim.AdamW(_leaves(), amsgrad=True),
        "optim.RMSprop": optim.RMSprop(_leaves(), momentum=0.5, centered=True),
        **{
            f"the otype {name}": optim.from_config(_leaves(), {"otype": name})
            for name in _OTYPES.split()
        },
        "data.Batches": data.Batches([xp.ones(4)], 2),
        "nn.Linear": nn.Linear(2, 3),
        "nn.Embedding": nn.Embedding(2, 3),
        "nn.Conv2d": nn.Conv2d(2, 3, (4, 5)),
        "nn.ConvTranspose2d": nn.ConvTranspose2d(2, 3, (4, 5)),
        "nn.BatchNorm": nn.BatchNorm(2),
        "nn.LayerNorm": nn.LayerNorm(2),
        "nn.RMSNorm": nn.RMSNorm(2),
        "nn.MultiheadAttention": nn.MultiheadAttention(4, 2),
        "nn.RNN": nn.RNN(2, 3),
        "nn.GRU": nn.GRU(2, 3),
        "nn.LSTM": nn.LSTM(2, 3, bidirectional=True),
    }


def state_facts() -> Iterator[str]:
    for name, owner in _owners().items():
        for key, array in owner.state_dict().items():
            yield f"{name} saves {key} as {array.dtype.name} {list(array.shape)}"
