"""The recurrent modules. The table of op cases has their values and gradients."""

import numpy as np
import pytest

import treadle
import treadle.array as xp
from treadle import nn, optim
from treadle.nn import functional


def test_weights_have_pytorchs_names_and_shapes():
    layers = nn.GRU(3, 5, 2, bias=False, bidirectional=True)
    assert [(name, weight.shape) for name, weight in layers.named_parameters()] == [
        (f"weight_{kind}_l{layer}{direction}", (15, 5 if kind == "hh" else (3, 10)[layer]))
        for layer in range(2)
        for direction in ("", "_reverse")
        for kind in ("ih", "hh")
    ]


def test_dropout_lies_between_layers_and_only_while_training():
    layers = nn.RNN(3, 40, 2, dropout=0.5, nonlinearity="relu")
    first, second = (list(layers.parameters())[start : start + 4] for start in (0, 4))
    x = treadle.random.normal((4, 2, 3))
    for training in (True, False):
        layers.train(training)
        treadle.random.seed(0)
        between = functional.dropout(
            functional.rnn(x, [first], nonlinearity="relu")[0], 0.5, training
        )
        expected, _ = functional.rnn(between, [second], nonlinearity="relu")
        treadle.random.seed(0)
        np.testing.assert_array_equal(np.asarray(layers(x)[0]), np.asarray(expected))


def test_nans_in_the_padding_reach_no_gradient():
    layers = nn.LSTM(1, 2, bidirectional=True)
    output, _ = layers(xp.asarray([[[1.0], [2.0]], [[3.0], [xp.nan]]]), lengths=[2, 1])
    xp.sum(output).backward()
    assert all(np.isfinite(np.asarray(weight.grad)).all() for weight in layers.parameters())


def test_a_compiled_lstm_learns_to_recall_the_first_of_any_number_of_steps():
    treadle.random.seed(0)
    layers, head = nn.LSTM(1, 12), nn.Linear(12, 1)
    optimizer = optim.Adam([*layers.parameters(), *head.parameters()], 0.03)

    @treadle.compile
    def step(x, lengths):
        optimizer.zero_grad()
        _, (h, _) = layers(x, lengths=lengths)
        loss = functional.mse_loss(head(h[0]), x[0])
        loss.backward()
        optimizer.step()
        return treadle.stop_gradient(loss)

    for _ in range(300):
        loss = step(treadle.random.normal((5, 32, 1)), treadle.random.randint((32,), 1, 6))
    assert float(loss) < 0.05
    with pytest.raises(treadle.IndexError, match="6"):
        step(xp.zeros((5, 32, 1)), xp.full(32, 6))


X = xp.zeros((5, 2, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.GRU(3, 0), "GRU: hidden_size must be at least 1, not 0"),
        (lambda: nn.GRU(3, 4, dropout=2), "dropout must lie between 0 and 1, not 2"),
        (lambda: nn.RNN(3, 4, nonlinearity="gelu"), "nonlinearity must be one of"),
        (lambda: nn.GRU(3, 4)(X[0]), r"gru: the input needs 3 axes, not float32 \[2, 3\]"),
        (lambda: nn.GRU(2, 4)(X), r"gru: weight_ih_l0 must have shape \[12, 3\], not \[12, 2\]"),
        (
            lambda: nn.RNN(3, 4)(X, xp.zeros((2, 4))),
            r"rnn: the state h must have shape \[1, 2, 4\]",
        ),
        (lambda: nn.LSTM(3, 4)(X, xp.zeros((1, 2, 4))), r"a pair \(h, c\)"),
        (lambda: nn.LSTM(3, 4)(X, lengths=[1, 6]), "lstm: lengths must lie between 0 and 5, not 6"),
        (lambda: nn.LSTM(3, 4)(X, lengths=[1.0, 2.0]), "lengths must be integers"),
        (lambda: nn.LSTM(3, 4)(X, lengths=[1]), r"lengths must have shape \[2\]"),
        (lambda: functional.gru(X, []), "gru: needs 1 set"),
        (lambda: functional.gru(X, [(None, None)]), "gru"),
        (lambda: functional.lstm_cell(X, X), r"lstm_cell: the gates must have shape \[5, 8, 3\]"),
        (lambda: functional.tree_lstm([], X), "tree_lstm: needs a cell"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        call()
