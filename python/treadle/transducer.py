"""Losses, alignment and search for transducers (RNN-T). See docs/transducer.md.

    loss = treadle.transducer.rnnt_loss(logits, targets, logit_lengths, target_lengths)

Targets are integers [batch, labels], and each list of lengths is [batch]. Whatever lies beyond an
utterance's lengths is ignored. The blank is 0 by default, and a negative one counts from the end.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, Unpack

from numpy.typing import NDArray

from treadle import _checks, _trees
from treadle import _transducer_settings as _settings
from treadle._autograd import require_callable
from treadle._native import transducer as _native
from treadle._public import publish
from treadle._transducer_settings import (
    Activation,
    AlignmentOptions,
    JoinerOptions,
    LossOptions,
    Reduction,
    SymbolOptions,
)
from treadle.array import Array, asarray, astype, int64

__all__ = [
    "AlignmentOptions",
    "Hypothesis",
    "JoinerOptions",
    "LossOptions",
    "SymbolOptions",
    "beam_search",
    "forced_align",
    "greedy_search",
    "joiner_loss",
    "prune",
    "prune_ranges",
    "pruned_loss",
    "rnnt_loss",
    "simple_loss",
]

Integers: TypeAlias = Array | NDArray[Any] | Sequence[int] | Sequence[Sequence[int]]
Predict: TypeAlias = Callable[[Array, Any], tuple[Array, Any]]
Join: TypeAlias = Callable[[Array, Array], Array]


def _integers(values: Integers) -> Array:
    array = asarray(values)
    return astype(array, int64) if array.size == 0 else array


def _lists(targets: Integers, frames: Integers, labels: Integers) -> tuple[Array, Array, Array]:
    return _integers(targets), _integers(frames), _integers(labels)


def rnnt_loss(
    logits: Array,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    *,
    blank: int = 0,
    reduction: Reduction = "mean",
    **options: Unpack[LossOptions],
) -> Array:
    """Minus the log-probability of the targets, over all their alignments.

    logits: [batch, frames, labels + 1, columns], or packed as [cells, columns] with each
        utterance's frames × (labels + 1) rows after the last one's.
    reduction: Over the utterances.
    """
    settings = _settings.checked_settings("rnnt_loss", blank, options, _settings.LOSS_NAMES)
    lists = _lists(targets, logit_lengths, target_lengths)
    return _native.rnnt_loss(logits, lists, settings, reduction)


def joiner_loss(
    encoder: Array,
    predictor: Array,
    weight: Array,
    bias: Array | None,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    *,
    activation: Activation = "tanh",
    dropout: float = 0.0,
    blank: int = 0,
    reduction: Reduction = "mean",
    **options: Unpack[JoinerOptions],
) -> Array:
    """`rnnt_loss` of these logits, which are only ever made a few thousand rows at a time:

        linear(dropout(activation(encoder[:, :, None] + predictor[:, None])), weight, bias)

    encoder: [batch, frames, hidden].
    predictor: [batch, labels + 1, hidden].
    weight: [columns, hidden].
    """
    settings = _settings.checked_settings("joiner_loss", blank, options, _settings.JOINER_NAMES)
    lists = _lists(targets, logit_lengths, target_lengths)
    relu = _settings.is_relu(activation)
    return _native.joiner_loss(
        encoder, predictor, weight, bias, relu, dropout, lists, settings, reduction
    )


def simple_loss(
    encoder_logits: Array,
    predictor_logits: Array,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    *,
    blank: int = 0,
    reduction: Reduction = "mean",
    delay_penalty: float = 0.0,
    lm_only_scale: float = 0.0,
    am_only_scale: float = 0.0,
) -> tuple[Array, Array]:
    """`rnnt_loss` of encoder_logits[:, :, None] + predictor_logits[:, None], without those sums.

    Returns the loss, and for `prune_ranges` the occupancy [batch, frames, labels + 1]: the share of
    the paths that pass through each cell. The scales are the shares of the scores that come from
    the predictor alone, and from the encoder alone.
    """
    lists = _lists(targets, logit_lengths, target_lengths)
    scales = (delay_penalty, lm_only_scale, am_only_scale)
    loss, occupancy = _native.simple_loss(
        encoder_logits, predictor_logits, lists, blank, reduction, *scales
    )
    return loss, occupancy


def prune_ranges(
    occupancy: Array, logit_lengths: Integers, target_lengths: Integers, width: int = 5
) -> Array:
    """[batch, frames, width]: for each frame, the consecutive positions among the labels to keep.

    The width grows if some utterance would have no path, and never passes the occupancy's.
    """
    lengths = _integers(logit_lengths), _integers(target_lengths)
    return _native.prune_ranges(occupancy, *lengths, width)


def prune(predictor: Array, ranges: Array) -> Array:
    """[batch, frames, width, hidden]: those rows of predictor [batch, labels + 1, hidden]."""
    return _native.prune(predictor, ranges)


def pruned_loss(
    logits: Array,
    ranges: Array,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    *,
    blank: int = 0,
    reduction: Reduction = "mean",
    **options: Unpack[LossOptions],
) -> Array:
    """`rnnt_loss` over the paths within the ranges, of logits [batch, frames, width, columns]."""
    settings = _settings.checked_settings("pruned_loss", blank, options, _settings.LOSS_NAMES)
    lists = _lists(targets, logit_lengths, target_lengths)
    return _native.pruned_loss(logits, ranges, lists, settings, reduction)


def forced_align(
    logits: Array,
    targets: Integers,
    logit_lengths: Integers,
    target_lengths: Integers,
    *,
    blank: int = 0,
    **options: Unpack[AlignmentOptions],
) -> tuple[Array, Array]:
    """The likeliest path that emits the targets, for logits as `rnnt_loss` takes them.

    Returns the frame of each target, which is -1 in the padding, and each path's log-probability.
    """
    settings = _settings.checked_settings("forced_align", blank, options, _settings.ALIGNMENT_NAMES)
    lists = _lists(targets, logit_lengths, target_lengths)
    frames, scores = _native.forced_align(logits, lists, settings)
    return frames, scores


class Hypothesis(NamedTuple):
    """The tokens, the frame of each, and the log-probability of the paths that were found."""

    tokens: list[int]
    frames: list[int]
    score: float


class _Networks:
    """The user's two functions, on flat lists of arrays."""

    def __init__(self, op: str, predict: Predict, join: Join) -> None:
        require_callable(f"{op}: predict", predict)
        require_callable(f"{op}: join", join)
        self._op, self._predict, self._join = op, predict, join
        self._state: _trees.Structure = _trees.Constant(None)

    def predict(self, tokens: list[Array], state: list[Array]) -> list[Array]:
        result = self._predict(tokens[0], _trees.rebuild(self._state, iter(state)))
        if not isinstance(result, tuple) or len(result) != 2:
            raise _checks.wrong_type(f"{self._op}: predict's result", "(output, state)", result)
        arrays = [self._array("predict's output", result[0])]
        self._state = _trees.flatten(result[1], arrays)
        for leaf in _trees.leaves_of(self._state):
            if leaf is not None and leaf.value is not None:
                raise _checks.wrong_type(f"{self._op}: predict's state", "arrays", leaf.value)
        return arrays

    def join(self, rows: list[Array]) -> list[Array]:
        return [self._array("join's result", self._join(rows[0], rows[1]))]

    def _array(self, role: str, value: object) -> Array:
        if not isinstance(value, Array):
            raise _checks.wrong_type(f"{self._op}: {role}", "an Array", value)
        return value


def greedy_search(
    encoder: Array,
    lengths: Integers,
    predict: Predict,
    join: Join,
    *,
    blank: int = 0,
    max_labels_per_frame: int = 10,
    **options: Unpack[SymbolOptions],
) -> list[Hypothesis]:
    """Takes the likeliest token at each step, for each utterance of encoder [batch, frames, ...].

    The two functions get many hypotheses at once, each a row along every array's first axis.

    predict: From tokens and a state, to (output, state). The first call has a blank and None. A
        state is None, or arrays, which may be nested.
    join: From rows of the encoder's and the predictor's outputs, to logits [rows, columns].
    """
    settings = _settings.checked_settings("greedy_search", blank, options, _settings.SYMBOL_NAMES)
    own = _Networks("greedy_search", predict, join)
    limit = _checks.integer("greedy_search: max_labels_per_frame", max_labels_per_frame)
    (found,) = _native.search(
        encoder, _integers(lengths), own.predict, own.join, None, limit, settings
    )
    return [Hypothesis(*each) for each in found]


def beam_search(
    encoder: Array,
    lengths: Integers,
    predict: Predict,
    join: Join,
    *,
    beam_size: int = 4,
    blank: int = 0,
    max_labels_per_frame: int = 10,
    **options: Unpack[SymbolOptions],
) -> list[list[Hypothesis]]:
    """As `greedy_search`, with up to `beam_size` different hypotheses each, the best first."""
    settings = _settings.checked_settings("beam_search", blank, options, _settings.SYMBOL_NAMES)
    own = _Networks("beam_search", predict, join)
    size = _checks.integer("beam_search: beam_size", beam_size)
    limit = _checks.integer("beam_search: max_labels_per_frame", max_labels_per_frame)
    found = _native.search(
        encoder, _integers(lengths), own.predict, own.join, size, limit, settings
    )
    return [[Hypothesis(*each) for each in group] for group in found]


__dir__ = publish(__name__)
