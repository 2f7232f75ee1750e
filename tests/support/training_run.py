"""A small training run in which every kind of state matters."""

from typing import Any

import numpy as np

import treadle
import treadle.array as xp
from treadle import data, nn, optim


class Run:
    def __init__(self, seed: int, compiled: bool = False, dtype: str = "float32") -> None:
        """The seed chooses the weights, the dropout and the order, but not the examples."""
        treadle.random.seed(seed)
        self.model = nn.Sequential(
            nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(0.25), nn.Linear(4, 2)
        )
        self.model.to(getattr(xp, dtype))
        self.optimizer = optim.AdamW(
            self.model.parameters(), 0.05, schedule=optim.warmup_cosine(2, 20), accumulation_steps=2
        )
        x = np.sin(np.arange(66.0) ** 2).reshape(22, 3)
        examples = (xp.astype(xp.asarray(x), getattr(xp, dtype)), (x[:, 0] > 0).astype(np.int64))
        self.batches = data.Batches(examples, 6, seed=seed)
        self.parts: dict[str, Any] = {
            "model": self.model,
            "optimizer": self.optimizer,
            "batches": self.batches,
        }
        self.step = treadle.compile(self._step) if compiled else self._step

    def _step(self, x: xp.Array, labels: xp.Array) -> xp.Array:
        self.optimizer.zero_grad()
        loss = nn.functional.cross_entropy(self.model(x), labels)
        loss.backward()
        self.optimizer.step()
        return treadle.stop_gradient(loss)

    def train(self, steps: int) -> list[float]:
        return [float(self.step(*self.batches.next())) for _ in range(steps)]

    def state(self) -> dict[str, bytes]:
        return {
            f"{part}/{name}": np.asarray(array).tobytes()
            for part, owner in self.parts.items()
            for name, array in owner.state_dict().items()
        }
