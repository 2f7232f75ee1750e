"""Recurrent layers, against loops over one sequence at a time."""

import functools

import numpy as np

from op_cases import Case, Input
from treadle.nn import functional

GATES = {"rnn": 1, "gru": 3, "lstm": 4}
STEPS, BATCH, INPUTS, HIDDEN = 3, 4, 1, 2


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_cell(c, gates):
    return tree_lstm(gates, c)


def tree_lstm(gates, *children):
    i, *forgets, g, o = np.split(gates, len(children) + 3, 1)
    kept = sum(sigmoid(f) * child for f, child in zip(forgets, children, strict=True))
    c = sigmoid(i) * np.tanh(g) + kept
    return sigmoid(o) * np.tanh(c), c


def slstm(left_c, right_c, left, right):
    c = lstm_cell(left_c, left)[1] + lstm_cell(right_c, right)[1]
    return sigmoid(np.split(left + right, 4, 1)[3]) * np.tanh(c), c


def advance(kind, x, h, c, w_ih, w_hh, b_ih=0, b_hh=0, nonlinearity="tanh"):
    a, b = w_ih @ x + b_ih, w_hh @ h + b_hh
    if kind == "rnn":
        return (np.tanh(a + b) if nonlinearity == "tanh" else np.maximum(a + b, 0)), c
    if kind == "lstm":
        return [row[0] for row in lstm_cell(c[None], (a + b)[None])]
    reset, update, _ = np.split(sigmoid(a + b), 3)
    return (1 - update) * np.tanh(np.split(a, 3)[2] + reset * np.split(b, 3)[2]) + update * h, c


def reference(kind, x, weights, state, lengths, bidirectional=False, batch_first=False, **own):
    x = x.swapaxes(0, 1) if batch_first else x
    h, c = state[0].copy(), state[-1].copy()
    if h.shape[1] != x.shape[1] or len(h) != len(weights):
        raise ValueError("the state doesn't fit")
    directions = 1 + bidirectional
    for first in range(0, len(weights), directions):
        output = np.zeros((*x.shape[:2], directions, h.shape[2]))
        for row, direction in np.ndindex(x.shape[1], directions):
            at = first + direction, row
            steps = range(len(x) if lengths is None else lengths[row])
            for step in reversed(steps) if direction else steps:
                h[at], c[at] = advance(kind, x[step, row], h[at], c[at], *weights[at[0]], **own)
                output[step, row, direction] = h[at]
        x = output.reshape(*x.shape[:2], directions * h.shape[2])
    return (x.swapaxes(0, 1) if batch_first else x), *(h, c)[: len(state)]


def subject(kind, x, weights, state, lengths, **options):
    given = state if kind == "lstm" else state[0]
    output, last = getattr(functional, kind)(x, weights, given, lengths, **options)
    return output, *(last if kind == "lstm" else [last])


def layers_case(kind, words, layers=1, bias=True, ragged=False, **options):
    directions = 1 + options.get("bidirectional", False)
    rows = GATES[kind] * HIDDEN
    states, each = 1 + (kind == "lstm"), 4 if bias else 2
    sizes = (BATCH, STEPS) if options.get("batch_first") else (STEPS, BATCH)
    shapes = [(*sizes, INPUTS), *[(layers * directions, BATCH, HIDDEN)] * states]
    for index in range(layers * directions):
        columns = INPUTS if index < directions else directions * HIDDEN
        shapes += [(rows, columns), (rows, HIDDEN), (rows,), (rows,)][:each]
    inputs = [Input(shape, -1, 1) for shape in shapes]
    if ragged:
        lengths = Input(
            (BATCH,), dtype="int32", make=lambda _, shape: np.resize([2, 0, 3, 1], shape)
        )
        inputs.append(lengths)

    def call(function, x, *rest, **chosen):
        flat = rest[states : len(shapes) - 1]
        weights = [flat[first : first + each] for first in range(0, len(flat), each)]
        return function(kind, x, weights, rest[:states], rest[-1] if ragged else None, **chosen)

    return Case(
        f"nn.functional.{kind} {words}",
        functools.partial(call, reference),
        inputs,
        function=functools.partial(call, subject),
        options=options,
        tolerance=8,
        may_refuse_edges=ragged or layers > 1,
    )


CASES = [
    layers_case("rnn", "stacked both ways", 2, bidirectional=True, ragged=True),
    layers_case("rnn", "relu", nonlinearity="relu", batch_first=True),
    layers_case("gru", "plain"),
    layers_case("gru", "stacked", 2, bias=False, ragged=True, batch_first=True),
    layers_case("lstm", "plain"),
    layers_case("lstm", "both ways", bias=False, bidirectional=True, ragged=True),
    Case("nn.functional.lstm_cell", lstm_cell, [Input((3, 2)), Input((3, 8))], tolerance=4),
    Case(
        "nn.functional.tree_lstm",
        tree_lstm,
        [Input((3, 12, 1)), *[Input((3, 2, 1))] * 3],
        function=lambda gates, *children: functional.tree_lstm(children, gates),
        tolerance=4,
    ),
    Case("nn.functional.slstm", slstm, [Input((3, 2))] * 2 + [Input((3, 8))] * 2, tolerance=4),
]
