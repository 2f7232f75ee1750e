"""A field with its parameters, a loss and an optimizer."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self, Unpack

from treadle import _checks, _configs
from treadle._checks import Location
from treadle._configs import Config
from treadle._files import checked_metadata
from treadle._native import fields as _native
from treadle._native.arrays import Array
from treadle.fields._field import DEFAULT_SEED, Data, Field, Options, choices_of


class BatchResult(NamedTuple):
    loss: Array | None
    input_gradients: Array | None


class Trainer:
    """Trains a field from a config with the keys "encoding", "network", "loss" and "optimizer".

    Batches are [..., dims], of any size, and are moved to the trainer's device.
    """

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        config: Config,
        *,
        seed: int = DEFAULT_SEED,
        device: str = "cpu",
        **options: Unpack[Options],
    ) -> None:
        text = _configs.text_of("config", config)
        choices = choices_of(options)
        self._native = _native.trainer(n_input_dims, n_output_dims, text, choices, seed, device)

    @classmethod
    def _of(cls, native: _native.Trainer) -> Self:
        trainer = cls.__new__(cls)
        trainer._native = native
        return trainer

    @classmethod
    def load(cls, path: Location, *, device: str = "cpu", **options: Unpack[Options]) -> Self:
        """Reads what `save` or `treadle fit` wrote."""
        return cls._of(_native.load(_checks.path("path", path), choices_of(options), device))

    def step(self, inputs: Data, targets: Data, pdf: Data | None = None) -> Array:
        """Updates the parameters from one batch, and returns its loss before that."""
        loss: Array = self._native.step(inputs, targets, pdf, None, False)[0]
        return loss

    def accumulate(
        self,
        inputs: Data,
        targets: Data | None = None,
        pdf: Data | None = None,
        *,
        output_gradients: Data | None = None,
        input_gradients: bool = False,
    ) -> BatchResult:
        """Adds a batch's gradients to those that the next `update` takes.

        For a loss of your own, give `output_gradients` in place of the targets.
        """
        found = self._native.accumulate(inputs, targets, pdf, output_gradients, input_gradients)
        return BatchResult(*found)

    def update(self) -> None:
        self._native.update()

    def __call__(self, inputs: Data) -> Array:
        """The outputs with `inference_params`. Gradients flow to the inputs."""
        return self._native.evaluate(inputs)

    @property
    def field(self) -> Field:
        return Field._of(self._native.field())

    @property
    def config(self) -> dict[str, Any]:
        return json.loads(self._native.config()) or {}

    @property
    def params(self) -> Array:
        """The trainer's own memory, which may be written."""
        return self._native.parameters()

    @property
    def inference_params(self) -> Array:
        """`params`, or their average, under an optimizer that keeps one."""
        return self._native.inference_parameters()

    def update_count(self) -> int:
        return self._native.update_count()

    def set_learning_rate(self, rate: float) -> None:
        self._native.set_learning_rate(rate)

    def set_max_level(self, share: float) -> None:
        """See `Field.with_max_level`. 1 brings all levels back."""
        self._native.set_max_level(share)

    def save(
        self,
        path: Location,
        *,
        with_optimizer: bool = False,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        """Writes a safetensors file. With the optimizer's state, training goes on exactly."""
        self._native.save(_checks.path("path", path), with_optimizer, checked_metadata(metadata))

    def import_snapshot(self, path: Location) -> None:
        """Takes the parameters of a tiny-cuda-nn snapshot, and Adam's state if it has that."""
        self._native.import_snapshot(_checks.path("path", path))
