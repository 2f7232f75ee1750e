"""The two ops of a Mamba layer. Given the state that one returned, it goes on from there."""

from collections.abc import Sequence

from treadle._native import state_space
from treadle._native.arrays import Array


def causal_conv1d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    silu: bool = False,
    state: Array | None = None,
    lengths: Sequence[int] = (),
) -> tuple[Array, Array]:
    """Filters each channel along time, and returns the output and the state.

    x: [batch, length, channels], or [rows, channels] with each sequence's count in `lengths`.
    weight: [channels, taps], whose last tap is the present.
    silu: Whether to apply SiLU to the output.
    state: [sequences, taps - 1, channels]: the inputs before the first; by default zeros.
    """
    output, last = state_space.causal_conv1d(x, weight, bias, silu, state, lengths)
    return output, last


def selective_scan(
    x: Array,
    delta: Array,
    a: Array,
    b: Array,
    c: Array,
    d: Array | None = None,
    z: Array | None = None,
    *,
    delta_bias: Array | None = None,
    delta_softplus: bool = False,
    state: Array | None = None,
    lengths: Sequence[int] = (),
) -> tuple[Array, Array]:
    """Mamba's recurrence. Returns the output and the state h. For each channel and position:

        h = exp(delta * a) * h + delta * x * b,   output = (h . c + d * x) * silu(z)

    x, delta, z: [batch, length, channels], or [rows, channels] with each sequence's count in
        `lengths`.
    a: [channels, state size].
    b, c: As x, with the state size in place of the channels.
    d, delta_bias: [channels]. The bias is added to delta, before the softplus if there is one.
    state: [sequences, channels, state size]: h at the start; by default zeros.
    """
    output, last = state_space.selective_scan(
        x, delta, a, b, c, d, z, delta_bias, delta_softplus, state, lengths
    )
    return output, last
