"""Recurrent layers, with PyTorch's formulas, weight names and gate orders."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from treadle import _checks
from treadle._errors import ArgumentError
from treadle._native import recurrent as _native
from treadle._native.arrays import Array
from treadle._native.layers import fan_in_parameter
from treadle.array import asarray
from treadle.nn._module import Module

# For each layer and direction: weight_ih and weight_hh, and then bias_ih and bias_hh if it has any.
Weights: TypeAlias = Sequence[Sequence[Array | None]]
Lengths: TypeAlias = Array | Sequence[int] | None
Pair: TypeAlias = tuple[Array, Array]

_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_check_nonlinearity = _checks.one_of("tanh", "relu")


class RecurrentOptions(TypedDict, total=False):
    """`batch_first` is of the input and the output, and `dropout` lies between layers."""

    bidirectional: bool
    batch_first: bool
    dropout: float


class ModuleOptions(RecurrentOptions, total=False):
    bias: bool


def _run(
    function: Callable[..., list[Array]],
    x: Array,
    weights: Weights,
    state: Sequence[Array | None],
    lengths: Lengths,
    options: RecurrentOptions,
) -> list[Array]:
    padded = [(*each, None, None) if len(each) == 2 else each for each in weights]
    chosen = {"bidirectional": False, "batch_first": False, "dropout": 0, **options}
    return function(x, padded, *state, None if lengths is None else asarray(lengths), **chosen)


def rnn(
    x: Array,
    weights: Weights,
    state: Array | None = None,
    lengths: Lengths = None,
    *,
    nonlinearity: Literal["tanh", "relu"] = "tanh",
    **options: Unpack[RecurrentOptions],
) -> Pair:
    """Runs plain layers over `x` [steps, batch, inputs]. Returns the output and the state.

    The state is [layers × directions, batch, hidden], and zeros by default. With `lengths`, a
    sequence's later steps are ignored and give zeros, and its reverse direction starts at its end.
    """
    is_tanh = _check_nonlinearity("nonlinearity", nonlinearity) == "tanh"
    function = _native.rnn_tanh if is_tanh else _native.rnn_relu
    output, h, _ = _run(function, x, weights, (state, None), lengths, options)
    return output, h


def gru(
    x: Array,
    weights: Weights,
    state: Array | None = None,
    lengths: Lengths = None,
    **options: Unpack[RecurrentOptions],
) -> Pair:
    """As `rnn`, with the gates reset, update and new."""
    output, h, _ = _run(_native.gru, x, weights, (state, None), lengths, options)
    return output, h


def lstm(
    x: Array,
    weights: Weights,
    state: Pair | None = None,
    lengths: Lengths = None,
    **options: Unpack[RecurrentOptions],
) -> tuple[Array, Pair]:
    """As `rnn`, with the gates input, forget, cell and output. The state is (h, c)."""
    if state is not None and not (isinstance(state, Sequence) and len(state) == 2):
        raise _checks.wrong_type("lstm: state", "a pair (h, c)", state)
    output, h, c = _run(_native.lstm, x, weights, state or (None, None), lengths, options)
    return output, (h, c)


def lstm_cell(c: Array, gates: Array) -> Pair:
    """One step from c [batch, hidden, ...] to (h, c).

    The gates, before their activations, lie in blocks along axis 1: input, forget, cell, output.
    """
    h, c = _native.lstm_cell(c, gates)
    return h, c


def tree_lstm(children: Sequence[Array], gates: Array) -> Pair:
    """As `lstm_cell`, from the cells of any number of children, with a forget gate for each."""
    h, c = _native.tree_lstm(children, gates)
    return h, c


def slstm(left_c: Array, right_c: Array, left_gates: Array, right_gates: Array) -> Pair:
    """As `lstm_cell`, from two children with four gates each. The output gates are added."""
    h, c = _native.slstm(left_c, right_c, left_gates, right_gates)
    return h, c


class _Recurrent(Module):
    _gates: int

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0,
        bidirectional: bool = False,
    ) -> None:
        sizes = {"input_size": input_size, "hidden_size": hidden_size, "num_layers": num_layers}
        for name, size in sizes.items():
            if _checks.integer(name, size) < 1:
                raise ArgumentError(f"{type(self).__name__}: {name} must be at least 1, not {size}")
        if not 0 <= _checks.number("dropout", dropout) <= 1:
            raise ArgumentError(f"dropout must lie between 0 and 1, not {dropout}")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.batch_first, self.dropout, self.bidirectional = batch_first, dropout, bidirectional

        directions = ["", "_reverse"] if bidirectional else [""]
        rows = self._gates * hidden_size
        self._weight_names: list[list[str]] = []
        for layer in range(num_layers):
            columns = len(directions) * hidden_size if layer else input_size
            shapes = [(rows, columns), (rows, hidden_size), (rows,), (rows,)][: 4 if bias else 2]
            for direction in directions:
                names = [f"{name}_l{layer}{direction}" for name in _NAMES[: len(shapes)]]
                self._weight_names.append(names)
                for name, shape in zip(names, shapes, strict=True):
                    setattr(self, name, fan_in_parameter(shape, hidden_size))

    def _arguments(self) -> dict[str, Any]:
        return {
            "weights": [[getattr(self, name) for name in names] for names in self._weight_names],
            "bidirectional": self.bidirectional,
            "batch_first": self.batch_first,
            "dropout": self.dropout if self.training else 0,
        }


class RNN(_Recurrent):
    """`functional.rnn` with its weights."""

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        nonlinearity: Literal["tanh", "relu"] = "tanh",
        **options: Unpack[ModuleOptions],
    ) -> None:
        _check_nonlinearity("nonlinearity", nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, **options)
        self.nonlinearity = nonlinearity

    def forward(self, x: Array, state: Array | None = None, lengths: Lengths = None) -> Pair:
        arguments = self._arguments()
        return rnn(x, state=state, lengths=lengths, nonlinearity=self.nonlinearity, **arguments)


class GRU(_Recurrent):
    """`functional.gru` with its weights."""

    _gates = 3

    def forward(self, x: Array, state: Array | None = None, lengths: Lengths = None) -> Pair:
        return gru(x, state=state, lengths=lengths, **self._arguments())


class LSTM(_Recurrent):
    """`functional.lstm` with its weights."""

    _gates = 4

    def forward(
        self, x: Array, state: Pair | None = None, lengths: Lengths = None
    ) -> tuple[Array, Pair]:
        return lstm(x, state=state, lengths=lengths, **self._arguments())
