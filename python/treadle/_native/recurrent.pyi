from collections.abc import Sequence
from typing import Protocol

from treadle._native.arrays import Array

class _Layers(Protocol):
    # Gives the output, h and c. The last is None but for an LSTM.
    def __call__(
        self,
        x: Array,
        weights: Sequence[Sequence[Array | None]],
        h: Array | None,
        c: Array | None,
        lengths: Array | None,
        *,
        bidirectional: bool,
        batch_first: bool,
        dropout: float,
    ) -> list[Array]: ...

rnn_tanh: _Layers
rnn_relu: _Layers
gru: _Layers
lstm: _Layers

def lstm_cell(c: Array, gates: Array) -> list[Array]: ...
def tree_lstm(children: Sequence[Array], gates: Array) -> list[Array]: ...
def slstm(left_c: Array, right_c: Array, left_gates: Array, right_gates: Array) -> list[Array]: ...
