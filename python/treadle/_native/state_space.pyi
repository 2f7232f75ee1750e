from collections.abc import Sequence

from treadle._native.arrays import Array

def causal_conv1d(
    x: Array,
    weight: Array,
    bias: Array | None,
    silu: bool,
    state: Array | None,
    lengths: Sequence[int],
    /,
) -> list[Array]: ...
def selective_scan(
    x: Array,
    delta: Array,
    a: Array,
    b: Array,
    c: Array,
    d: Array | None,
    z: Array | None,
    delta_bias: Array | None,
    delta_softplus: bool,
    state: Array | None,
    lengths: Sequence[int],
    /,
) -> list[Array]: ...
