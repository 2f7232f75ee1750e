"""Transducer losses by listing every alignment, in float64, and small batches to try them on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from support.measures import log_softmax

Floats = NDArray[np.float64]


class Step(NamedTuple):
    frame: int
    label: int
    columns: tuple[int, ...]  # whose log-probabilities add up to the step's
    emits: bool


@dataclass(frozen=True)
class Reference:
    """Takes the options of `rnnt_loss`. Its methods take one utterance, with no padding."""

    blank: int = 0
    big_blank_durations: Sequence[int] = ()
    durations: Sequence[int] = ()
    fastemit_lambda: float = 0
    delay_penalty: float = 0
    sigma: float = 0
    clamp: float = 0
    fused_log_softmax: bool = True

    def parts(self, columns: int) -> list[slice]:
        tokens = columns - len(self.durations)
        return [slice(0, tokens), slice(tokens, columns)][: 1 + bool(self.durations)]

    def log_probs(self, logits: Floats) -> Floats:
        if not self.fused_log_softmax:
            return logits
        parts = self.parts(logits.shape[-1])
        return np.concatenate([log_softmax(logits[..., part]) for part in parts], -1)

    def moves(self, columns: int, target: int) -> Iterator[tuple[int, tuple[int, ...], bool]]:
        """The frames that each takes, its columns, and whether it emits the target."""
        tokens = columns - len(self.durations)
        blank = self.blank % tokens
        for index, frames in enumerate(self.durations):
            yield frames, (target, tokens + index), True
            if frames:
                yield frames, (blank, tokens + index), False
        if not self.durations:
            yield 0, (target,), True
            for index, frames in enumerate([1, *self.big_blank_durations]):
                yield frames, (blank - index,), False

    def alignments(
        self, shape: Sequence[int], targets: Sequence[int], frame: int = 0, label: int = 0
    ) -> Iterator[list[Step]]:
        if (frame, label) == (shape[0], len(targets)):
            yield []
        if frame >= shape[0] or label > len(targets):
            return
        for frames, columns, emits in self.moves(shape[-1], [*targets, 0][label]):
            if not emits or frame + frames < shape[0]:
                for rest in self.alignments(shape, targets, frame + frames, label + emits):
                    yield [Step(frame, label, columns, emits), *rest]

    def scored(
        self, logits: Floats, targets: Sequence[int], kept: Any = None
    ) -> list[tuple[float, list[Step]]]:
        """`kept[frame]` lists the labels that pruning has left."""
        log_probs, middle = self.log_probs(logits), (len(logits) - 1) / 2

        def score(step: Step) -> float:
            own = sum(log_probs[step.frame, step.label, column] for column in step.columns)
            return float(own - self.sigma + step.emits * self.delay_penalty * (middle - step.frame))

        return [
            (sum(map(score, path)), path)
            for path in self.alignments(logits.shape, targets)
            if kept is None or all(step.label in kept[step.frame] for step in path)
        ]

    def loss_and_gradient(
        self, logits: Floats, targets: Sequence[int], kept: Any = None
    ) -> tuple[float, Floats]:
        paths = self.scored(logits, targets, kept)
        total = np.logaddexp.reduce([-np.inf] + [score for score, _ in paths])
        gradient = np.zeros_like(logits)
        for score, path in paths:
            for frame, label, columns, emits in path:
                share = np.exp(score - total) * (1 + emits * self.fastemit_lambda)
                gradient[frame, label, list(columns)] -= share
        for part in self.parts(logits.shape[-1]) if self.fused_log_softmax else ():
            own = gradient[..., part]
            own -= np.exp(log_softmax(logits[..., part])) * own.sum(-1, keepdims=True)
        return -total, np.clip(gradient, -self.clamp, self.clamp) if self.clamp > 0 else gradient

    def of_batch(self, logits: Floats, *lists: Any, ranges: Any = None) -> tuple[Floats, Floats]:
        """Each loss of padded logits, and the gradient of their sum."""
        losses, gradient = np.zeros(len(logits)), np.zeros_like(logits)
        for index, (targets, frames, labels) in enumerate(zip(*lists, strict=True)):
            cells = np.s_[index, :frames, : labels + 1]
            kept = None if ranges is None else ranges[index]
            losses[index], gradient[cells] = self.loss_and_gradient(
                logits[cells], targets[:labels], kept
            )
        return losses, gradient


FRAMES, LABELS = (5, 2, 3, 1), (2, 3, 0, 1)


def small_batch(columns: int = 9, seed: int = 0) -> tuple[Floats, tuple[NDArray[np.int64], ...]]:
    """Logits with spare padding, and their lists. The targets are 1 and 2."""
    generator = np.random.default_rng(seed)
    logits = generator.normal(0, 2, (len(FRAMES), 6, 5, columns))
    targets = generator.integers(1, 3, (len(FRAMES), 3))
    return logits, (targets, np.array(FRAMES), np.array(LABELS))


def recorded_batch() -> tuple[Floats, tuple[list[Any], ...]]:
    """What torchaudio's answers were recorded for. It allows no spare padding."""
    logits = 3 * np.sin(np.arange(3 * 9 * 5 * 5) ** 2).reshape(3, 9, 5, 5)
    return logits, ([[1, 2, 2, 3], [3, 1, 0, 0], [2, 3, 1, 0]], [7, 9, 2], [4, 2, 3])


def joined(encoder: Any, predictor: Any, weight: Any, bias: Any, activation: Any) -> Any:
    """The joiner's logits, of any library's arrays."""
    return activation(encoder[:, :, None] + predictor[:, None]) @ weight.T + bias


OPTION_SETS: list[dict[str, Any]] = [
    {},
    {"blank": -1},
    {"blank": 4, "fastemit_lambda": 0.3},
    {"delay_penalty": 0.2, "sigma": 0.05},
    {"clamp": 0.1, "fastemit_lambda": 0.1},
    {"fused_log_softmax": False},
    {"blank": -1, "big_blank_durations": [2, 4], "sigma": 0.05},
    {"blank": -1, "durations": [0, 1, 2, 4], "sigma": 0.02, "fastemit_lambda": 0.2},
    {"durations": [1, 0], "fused_log_softmax": False, "delay_penalty": 0.1, "clamp": 0.4},
]
