"""Fields as modules of treadle.nn."""

from typing import Unpack

from treadle._configs import Config
from treadle._native.arrays import Array
from treadle.fields._field import DEFAULT_SEED, Data, Field, Options, whole_config
from treadle.nn import Module, Parameter


class _Layer(Module):
    """Its one parameter, `params`, is a flat vector in tiny-cuda-nn's layout."""

    def __init__(self, field: Field, seed: int) -> None:
        self.field = field
        self.n_input_dims = field.n_input_dims
        self.n_output_dims = field.n_output_dims
        self.params = Parameter(field.initial_params(seed))

    def forward(self, inputs: Data) -> Array:
        return self.field(inputs, self.params)


class NetworkWithInputEncoding(_Layer):
    """An encoding and a network in one kernel, which is faster than the two in turn."""

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        encoding_config: Config,
        network_config: Config,
        seed: int = DEFAULT_SEED,
        **options: Unpack[Options],
    ) -> None:
        config = whole_config(encoding_config, network_config)
        super().__init__(Field(n_input_dims, n_output_dims, config, **options), seed)


class Network(NetworkWithInputEncoding):
    """A network with no biases. The ones that pad its inputs to a multiple of 16 act as one."""

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        network_config: Config,
        seed: int = DEFAULT_SEED,
        **options: Unpack[Options],
    ) -> None:
        identity = {"otype": "Identity"}
        super().__init__(n_input_dims, n_output_dims, identity, network_config, seed, **options)


class Encoding(_Layer):
    """An encoding, whose config decides `n_output_dims`."""

    def __init__(
        self,
        n_input_dims: int,
        encoding_config: Config,
        seed: int = DEFAULT_SEED,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(Field(n_input_dims, None, encoding_config, **options), seed)
