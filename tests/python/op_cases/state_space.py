"""Causal convolution and the selective scan, against loops over positions."""

import numpy as np

from op_cases import Case, Input, public

LENGTHS = (2, 0, 3)


def _silu(x):
    return x / (1 + np.exp(-x))


def _sequences(x, lengths):
    """The indices of each sequence's positions."""
    if x.ndim == 3:
        return [[(batch, time) for time in range(x.shape[1])] for batch in range(len(x))]
    if x.ndim != 2 or sum(lengths or [len(x)]) != len(x):
        raise ValueError("not sequences")
    ends = np.cumsum(lengths or [len(x)])
    return [range(end - count, end) for end, count in zip(ends, lengths or [len(x)], strict=True)]


def convolution(x, weight, bias=0, state=None, *, silu=False, lengths=()):
    sequences = _sequences(x, lengths)
    shape = (len(sequences), weight.shape[1] - 1, x.shape[-1])
    state = np.zeros(shape) if state is None else state.reshape(shape).copy()
    output = np.zeros(x.shape)
    for sequence, positions in enumerate(sequences):
        for position in positions:
            window = np.vstack([state[sequence], x[position]])
            output[position] = (window * weight.T).sum(0) + bias
            state[sequence] = window[1:]
    return _silu(output) if silu else output, state


def scan(x, delta, a, b, c, d=0, z=None, bias=0, state=None, *, delta_softplus=False, lengths=()):
    sequences = _sequences(x, lengths)
    shape = (len(sequences), *a.shape)
    h = np.zeros(shape) if state is None else state.reshape(shape).copy()
    delta = np.logaddexp(0, delta + bias) if delta_softplus else delta + bias
    output = np.zeros(x.shape)
    for sequence, positions in enumerate(sequences):
        for at in positions:
            h[sequence] *= np.exp(delta[at][:, None] * a)
            h[sequence] += np.outer(delta[at] * x[at], b[at])
            output[at] = h[sequence] @ c[at] + d * x[at]
    return output if z is None else output * _silu(z), h


def _convolve_on(x, weight, bias, state, **options):
    return public("nn.functional.causal_conv1d")(x, weight, bias, state=state, **options)


def _scan_on(x, delta, a, b, c, d, z, bias, state, **options):
    function = public("nn.functional.selective_scan")
    return function(x, delta, a, b, c, d, z, delta_bias=bias, state=state, **options)


def _scan_inputs(*leading, channels, size):
    signal, selection = (*leading, channels), (*leading, size)
    rates = Input((channels, size), -2, -0.1)
    return [Input(signal), Input(signal, 0.1, 1), rates, Input(selection), Input(selection)]


CASES = [
    Case("nn.functional.causal_conv1d", convolution, [Input((2, 5, 3)), Input((3, 4))]),
    Case("nn.functional.causal_conv1d of one tap", convolution, [Input((4, 3)), Input((3, 1))]),
    Case(
        "nn.functional.causal_conv1d ragged, with a bias, SiLU and a state",
        convolution,
        [Input((5, 2)), Input((2, 4)), Input((2,)), Input((3, 3, 2))],
        function=_convolve_on,
        options={"silu": True, "lengths": LENGTHS},
        may_refuse_edges=True,
    ),
    Case("nn.functional.selective_scan", scan, _scan_inputs(2, 4, channels=3, size=1)),
    Case("nn.functional.selective_scan of one sequence", scan, _scan_inputs(4, channels=3, size=2)),
    Case(
        "nn.functional.selective_scan ragged, with every option",
        scan,
        [
            *_scan_inputs(5, channels=2, size=4),
            Input((2,)),
            Input((5, 2)),
            Input((2,)),
            Input((3, 2, 4)),
        ],
        function=_scan_on,
        options={"delta_softplus": True, "lengths": LENGTHS},
        may_refuse_edges=True,
    ),
]
