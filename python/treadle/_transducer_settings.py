"""The options that treadle.transducer and treadle.torch share."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

from treadle import _checks
from treadle._errors import ArgumentError, ArgumentTypeError

Reduction: TypeAlias = Literal["mean", "sum", "none"]
Activation: TypeAlias = Literal["tanh", "relu"]


class SymbolOptions(TypedDict, total=False):
    """What a row of logits scores, beyond tokens of which the blank takes one frame.

    big_blank_durations: Multi-blank. Token `blank - 1 - i` is a blank that takes the ith count of
        frames.
    durations: TDT. A row ends with a logit for each of these counts of frames.
    """

    big_blank_durations: Sequence[int]
    durations: Sequence[int]


class AlignmentOptions(SymbolOptions, total=False):
    """fused_log_softmax: False if the logits are log-probabilities."""

    fused_log_softmax: bool


class JoinerOptions(SymbolOptions, total=False):
    """Each is 0 by default.

    fastemit_lambda: The gradient from emitting labels is multiplied by 1 + this. The loss stays.
    delay_penalty: This × ((frames - 1) / 2 - frame) is added to a label's log-probability.
    sigma: Is taken off the log-probability of each step, which favours long ones.
    clamp: If positive, the limit of each element of the gradient of an utterance's own loss.
    """

    fastemit_lambda: float
    delay_penalty: float
    sigma: float
    clamp: float


class LossOptions(JoinerOptions, AlignmentOptions, total=False):
    """overwrite_logits: The backward pass writes the gradient over contiguous logits."""

    overwrite_logits: bool


SYMBOL_NAMES = tuple(SymbolOptions.__annotations__)
ALIGNMENT_NAMES = tuple(AlignmentOptions.__annotations__)
JOINER_NAMES = tuple(JoinerOptions.__annotations__)
LOSS_NAMES = tuple(LossOptions.__annotations__)


class Settings(NamedTuple):
    """In the order of the extension's tuple, and of SCHEMA."""

    blank: int
    big_blank_durations: Sequence[int] = ()
    durations: Sequence[int] = ()
    fastemit_lambda: float = 0.0
    delay_penalty: float = 0.0
    sigma: float = 0.0
    clamp: float = 0.0
    fused_log_softmax: bool = True
    overwrite_logits: bool = False


# As PyTorch's operators declare them.
SCHEMA = (
    "int blank, int[] big_blank_durations, int[] durations, float fastemit_lambda, "
    "float delay_penalty, float sigma, float clamp, bool fused_log_softmax, bool overwrite_logits"
)

_CHECKS = (
    _checks.integer,
    *[_checks.token_ids] * 2,
    *[_checks.number] * 4,
    *[_checks.flag] * 2,
)


def named_settings(
    op: str, blank: int, options: Mapping[str, Any], names: Sequence[str]
) -> Settings:
    """Checks only the options' names, which `torch.compile` can follow."""
    for name in options:
        if name not in names:
            raise ArgumentTypeError(f"{op} has no option {name}; it has {', '.join(names)}")
    return Settings(blank, **options)


def checked_settings(
    op: str, blank: int, options: Mapping[str, Any], names: Sequence[str]
) -> Settings:
    given = zip(_CHECKS, Settings._fields, named_settings(op, blank, options, names), strict=True)
    return Settings._make(check(f"{op}: {name}", value) for check, name, value in given)


def is_relu(activation: str) -> bool:
    if activation not in ("tanh", "relu"):
        raise ArgumentError(f"joiner_loss: activation must be 'tanh' or 'relu', not {activation!r}")
    return activation == "relu"
