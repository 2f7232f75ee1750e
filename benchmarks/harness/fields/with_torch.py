"""The same field in plain PyTorch, in several ways, of which the fastest counts."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from harness.fields.work import ADAM, Floats, Side

_HASH_SIZE = 2**15
_PRIME = 2654435761 % _HASH_SIZE  # the only bits that count, so that int32 is enough


@dataclass(frozen=True)
class Way:
    lookup: str  # "select", "bag" or "planes"
    chunk: int  # samples at a time, which keeps them in the cache
    compiled: bool = False


EAGER = [Way(*way) for way in itertools.product(("select", "bag", "planes"), (4096, 16384, 65536))]
COMPILED = [Way("select", 65536, True), Way("planes", 65536, True), Way("planes", 8192, True)]


class _Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, params: Tensor, lookup: str) -> None:
        super().__init__()
        self.lookup = lookup
        self.scales = [16 * 1.5**level - 1 for level in range(16)]
        self.resolutions = [math.ceil(scale) + 1 for scale in self.scales]
        sizes = [min(-(-(r * r) // 8) * 8, _HASH_SIZE) for r in self.resolutions]
        pieces = params.split([64 * 32, 64 * 64, 16 * 64, *(2 * size for size in sizes)])
        matrices = [pieces[0].view(64, 32), pieces[1].view(64, 64), pieces[2].view(16, 64)[:3]]
        tables = [piece.view(-1, 2) for piece in pieces[3:]]
        if lookup == "planes":
            tables = [table.T for table in tables]
        self.matrices = torch.nn.ParameterList(x.clone() for x in matrices)
        self.tables = torch.nn.ParameterList(x.contiguous().clone() for x in tables)

    def corners(self, level: int, points: Tensor) -> tuple[Tensor, Tensor]:
        """From [2, samples] to the entries and their weights, both [4, samples]."""
        place = points * self.scales[level] + 0.5
        cell = place.int()
        upper = place - cell
        sides = torch.stack([cell, cell + 1], 1)
        shares = torch.stack([1 - upper, upper], 1)
        resolution = self.resolutions[level]
        if resolution**2 > _HASH_SIZE:
            entries = (sides[0] ^ (sides[1] * _PRIME)[:, None]) & (_HASH_SIZE - 1)
        else:
            size = self.tables[level].numel() // 2
            entries = sides[0] + (sides[1] * resolution)[:, None]
            entries = torch.where(entries < size, entries, entries - size)
        return entries.flatten(0, 1), (shares[0] * shares[1][:, None]).flatten(0, 1)

    def features(self, level: int, points: Tensor) -> Tensor:
        table = self.tables[level]
        entries, weights = self.corners(level, points)
        if self.lookup == "bag":
            return functional.embedding_bag(
                entries.T.contiguous(), table, per_sample_weights=weights.T.contiguous(), mode="sum"
            )
        if self.lookup == "select":
            values = table.index_select(0, entries.flatten()).view(4, -1, 2)
            return (values * weights[..., None]).sum(0)
        values = table.gather(1, entries.view(1, -1).long().expand(2, -1))
        return (values.view(2, 4, -1) * weights).sum(1)

    def forward(self, points: Tensor) -> Tensor:
        points = points.T.contiguous()
        levels = [self.features(level, points) for level in range(16)]
        x = torch.cat(levels).T if self.lookup == "planes" else torch.cat(levels, 1)
        x = functional.linear(x, self.matrices[0]).relu_()
        return functional.linear(functional.linear(x, self.matrices[1]).relu_(), self.matrices[2])


def side(params: Floats, way: Way) -> Side:
    model = _Model(torch.tensor(params), way.lookup)
    optimizer = torch.optim.Adam(
        [{"params": model.matrices, "weight_decay": ADAM["l2_reg"]}, {"params": model.tables}],
        ADAM["learning_rate"],
        (ADAM["beta1"], ADAM["beta2"]),
        ADAM["epsilon"],
        fused=True,
    )

    def total_loss(points: Tensor, colours: Tensor) -> Tensor:
        outputs: Tensor = model(points)
        return ((outputs - colours).square() / (outputs.detach().square() + 0.01)).sum()

    forward: Callable[..., Tensor] = model
    loss: Callable[..., Tensor] = total_loss
    if way.compiled:
        forward, loss = (torch.compile(f, dynamic=False, fullgraph=True) for f in (forward, loss))

    def train(points: Floats, colours: Floats) -> None:
        optimizer.zero_grad()
        chunks = (torch.from_numpy(x).split(way.chunk) for x in (points, colours))
        for chunk in zip(*chunks, strict=True):
            (loss(*chunk) / colours.size).backward()
        optimizer.step()

    def infer(points: Floats) -> Tensor:
        with torch.no_grad():
            return torch.cat([forward(x) for x in torch.from_numpy(points).split(way.chunk)])

    return Side(train, infer)
