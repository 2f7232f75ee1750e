"""Fine-tuning a language model with LoRA."""

from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from treadle import _checks
from treadle._checks import Location
from treadle._compile import record_again
from treadle._errors import ArgumentError
from treadle._native import lora
from treadle._native.arrays import Array
from treadle._options import LoraOptions, checked

Values: TypeAlias = Array | npt.NDArray[Any]
Tokens: TypeAlias = Values | Sequence[int] | Sequence[Sequence[int]]
Weights: TypeAlias = Values | Sequence[float] | Sequence[Sequence[float]]


def _joined(
    name: str, values: object, check: _checks.Check[list[Any]], dtype: str
) -> tuple[Values, list[int]]:
    """An array as it is; or the numbers of one list or several, and how many each list has."""
    if isinstance(values, Array | np.ndarray):
        return values, []
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise _checks.wrong_type(name, "an array, a list of numbers or a list of lists", values)
    if len(values) > 0 and isinstance(values[0], Iterable):
        lists = [check(f"{name}[{index}]", items) for index, items in enumerate(values)]
    else:
        lists = [check(name, values)]
    joined = np.array([item for items in lists for item in items], dtype)
    return joined, [len(items) for items in lists]


def _row_lengths(values: Values, lengths: list[int]) -> list[int]:
    return [values.shape[1]] * values.shape[0] if values.ndim == 2 else lengths


def _batch(tokens: Tokens, lengths: Iterable[int] | None) -> tuple[Values, list[int]]:
    ids, sizes = _joined("tokens", tokens, _checks.token_ids, "int32")
    if lengths is None:
        return ids, sizes
    if len(sizes) > 1:
        raise ArgumentError("lengths cut one run of tokens, but these are several lists already")
    return ids, _checks.token_ids("lengths", lengths)


class LoraModel:
    """A language model whose weights are frozen, with low-rank updates to train.

        model = treadle.LoraModel("distilbert/distilgpt2", rank=8)
        optimizer = treadle.optim.AdamW(model.parameters(), lr=1e-3)
        model.loss([[464, 3797, 3332], [32, 3290]]).backward()
        optimizer.step()
        model.save("adapter")

    `tokens` are lists of token ids, of any lengths; or one such list; or an integer array
    [batch, length]; or an array [tokens], which `lengths` cuts into sequences. A compiled function
    takes them as an array.
    """

    def __init__(
        self,
        model: Location,
        *,
        rank: int | None = None,
        alpha: float | None = None,
        dropout: float | None = None,
        targets: str | Iterable[str] | None = None,
        adapter: Location | None = None,
        compute_type: str = "auto",
        device: str = "auto",
    ) -> None:
        """Loads a language model, with a new adapter that changes nothing yet.

        model: A folder, or a Hugging Face model as "name" or "name@revision".
        rank, alpha: Both 8 by default. The update is scaled by alpha / rank.
        dropout: Of the update's input, while training. 0 by default.
        targets: Modules such as "q_proj", or "all-linear". By default the family's usual ones.
        adapter: A saved adapter to go on from, which brings its own values for the four above.
        compute_type: Of the frozen weights. Here "auto" is float32, or a converted model's own.
        device: As for Generator. The parameters, logits and losses lie there.
        """
        shape = {"rank": rank, "alpha": alpha, "dropout": dropout, "targets": targets}
        loading = {"adapter": adapter, "compute_type": compute_type, "device": device}
        options = checked(LoraOptions, {**shape, **loading})
        if options.get("targets") == []:
            raise ArgumentError("targets is empty; name a module, or leave it out")
        self._native = lora.LoraModel(_checks.path("model", model), options)
        self._parameters = dict(self._native.named_parameters())

    def parameters(self) -> list[Array]:
        """The adapter's matrices, for an optimizer."""
        return list(self._parameters.values())

    def named_parameters(self) -> list[tuple[str, Array]]:
        """With their names in the adapter's file."""
        return list(self._parameters.items())

    def state_dict(self) -> dict[str, Array]:
        """The parameters themselves, by name, as checkpoints take them."""
        return dict(self._parameters)

    @property
    def training(self) -> bool:
        """Whether dropout is on, as it is at first."""
        return self._native.training()

    def train(self, mode: bool = True) -> Self:
        if _checks.flag("mode", mode) != self.training:
            self._native.train(bool(mode))
            record_again()
        return self

    def eval(self) -> Self:
        return self.train(False)

    def logits(self, tokens: Tokens, *, lengths: Iterable[int] | None = None) -> Array:
        """float32 [tokens, vocabulary], for the sequences one after another."""
        return self._native.logits(*_batch(tokens, lengths))

    def loss(
        self,
        tokens: Tokens,
        weights: Weights | None = None,
        *,
        lengths: Iterable[int] | None = None,
    ) -> Array:
        """The mean cross-entropy, in nats, of every token but each sequence's first.

        weights: One for each token, laid out as `tokens`, for a weighted mean. With zeros for a
            prompt, only the answer is learnt.
        """
        ids, sizes = _batch(tokens, lengths)
        if weights is None:
            return self._native.loss(ids, sizes, None)
        shares, counts = _joined("weights", weights, _checks.number_list, "float32")
        counts, wanted = _row_lengths(shares, counts), _row_lengths(ids, sizes)
        if len(counts) > 1 and wanted and counts != wanted:
            raise ArgumentError(f"the weights have the lengths {counts}, and the tokens {wanted}")
        return self._native.loss(ids, sizes, shares)

    def save(self, folder: Location) -> None:
        """Writes the adapter in PEFT's format, for `adapter=` and `--adapter` to load."""
        self._native.save(_checks.path("folder", folder))
