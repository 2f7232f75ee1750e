from collections.abc import Callable
from typing import TypeAlias

from treadle._native.arrays import Array
from treadle._transducer_settings import Settings

Lists: TypeAlias = tuple[Array, Array, Array]

def rnnt_loss(logits: Array, lists: Lists, settings: Settings, reduction: str, /) -> Array: ...
def pruned_loss(
    logits: Array, ranges: Array, lists: Lists, settings: Settings, reduction: str, /
) -> Array: ...
def joiner_loss(
    encoder: Array,
    predictor: Array,
    weight: Array,
    bias: Array | None,
    relu: bool,
    dropout: float,
    lists: Lists,
    settings: Settings,
    reduction: str,
) -> Array: ...
def simple_loss(
    encoder_logits: Array,
    predictor_logits: Array,
    lists: Lists,
    blank: int,
    reduction: str,
    delay_penalty: float,
    lm_only_scale: float,
    am_only_scale: float,
    /,
) -> list[Array]: ...
def prune_ranges(
    occupancy: Array, logit_lengths: Array, target_lengths: Array, width: int, /
) -> Array: ...
def prune(predictor: Array, ranges: Array, /) -> Array: ...
def forced_align(logits: Array, lists: Lists, settings: Settings, /) -> list[Array]: ...
def logits_forward(
    logits: Array, ranges: Array | None, lists: Lists, settings: Settings, weighs: bool, /
) -> list[Array]: ...
def logits_backward(
    logits: Array,
    ranges: Array | None,
    lists: Lists,
    settings: Settings,
    weights: Array,
    normalizers: Array,
    gradients: Array,
    target: Array | None,
) -> Array: ...
def joiner_forward(
    encoder: Array,
    predictor: Array,
    weight: Array,
    bias: Array | None,
    relu: bool,
    dropout: float,
    seed: Array | None,
    lists: Lists,
    settings: Settings,
    weighs: bool,
    /,
) -> list[Array]: ...
def joiner_backward(
    encoder: Array,
    predictor: Array,
    weight: Array,
    bias: Array | None,
    relu: bool,
    dropout: float,
    seed: Array | None,
    lists: Lists,
    settings: Settings,
    weights: Array,
    normalizers: Array,
    gradients: Array,
    /,
) -> list[Array]: ...
def search(
    encoder: Array,
    lengths: Array,
    predict: Callable[[list[Array], list[Array]], list[Array]],
    join: Callable[[list[Array]], list[Array]],
    beam_size: int | None,
    max_labels_per_frame: int,
    settings: Settings,
    /,
) -> list[list[tuple[list[int], list[int], float]]]: ...
