"""Models with an encoder alone."""

from collections.abc import Sequence

from treadle.compat.ctranslate2 import _arguments
from treadle.compat.ctranslate2._arguments import Ids
from treadle.compat.ctranslate2._model import WATCH, Model
from treadle.compat.ctranslate2._results import EncoderForwardOutput
from treadle.compat.ctranslate2._sequences import Inputs, unpadded
from treadle.compat.ctranslate2._storage_view import StorageView


class Encoder(Model):
    """Gives the hidden states of lists of tokens."""

    _kind = "encoder"

    @property
    def num_encoders(self) -> int:
        return self._workers

    def forward_batch(
        self,
        inputs: Inputs,
        lengths: StorageView | None = None,
        token_type_ids: Sequence[Ids] | None = None,
    ) -> EncoderForwardOutput:
        """The states are [batch, time, width], with zeros beyond each input's length."""
        sequences, width = unpadded(inputs, lengths)
        types = _arguments.optional(_arguments.id_lists)("token_type_ids", token_type_ids) or []
        model = self._copy()
        states, pooled = self._calls.run(lambda: model.encode(sequences, types, width, WATCH))
        return EncoderForwardOutput(
            StorageView(states), None if pooled is None else StorageView(pooled)
        )
