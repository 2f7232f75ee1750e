"""The modules, under the name by which programs and pickles know them."""

import gc
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

import treadle
from treadle._public import publish
from treadle.fields import Field
from treadle.fields._field import DEFAULT_SEED, whole_config
from treadle.torch._exchange import given
from treadle.torch._fields import evaluate

__all__ = [
    "Encoding",
    "Module",
    "Network",
    "NetworkWithInputEncoding",
    "free_temporary_memory",
    "supports_jit_fusion",
]

Config = Mapping[str, Any]


def free_temporary_memory() -> None:
    """Gives back the memory that Treadle keeps for reuse."""
    gc.collect()
    for device in treadle.available_devices() if torch.cuda.is_available() else ["cpu"]:
        treadle.release_cached_memory(device)


def supports_jit_fusion() -> bool:
    """Whether there is a GPU. Kernels are fused there whatever `jit_fusion` says."""
    return bool(torch.cuda.is_available())


class Module(torch.nn.Module):  # type: ignore[misc]
    """Its one parameter, `params`, is float32. It starts on the GPU if PyTorch has one.

    Outputs are float16 on a GPU and float32 on the CPU, unless `dtype` is set.
    """

    n_input_dims: int
    n_output_dims: int
    jit_fusion = False

    def __init__(self, seed: int = DEFAULT_SEED, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.seed = seed
        self._fields: dict[tuple[bool, bool], Field] = {}
        self._dtype = None
        self.dtype = dtype
        field = self._field(halves=False)
        self.n_output_dims = field.n_output_dims
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self.params = torch.nn.Parameter(given(field.initial_params(seed)).to(device))

    def _recipe(self) -> tuple[int | None, Config | str]:
        raise NotImplementedError

    def _field(self, halves: bool) -> Field:
        """On a GPU it follows torch.use_deterministic_algorithms."""
        deterministic = torch.are_deterministic_algorithms_enabled()
        if (halves, deterministic) not in self._fields:
            self._fields[halves, deterministic] = Field(
                self.n_input_dims,
                *self._recipe(),
                precision="float16" if halves else "float32",
                deterministic=deterministic,
            )
        return self._fields[halves, deterministic]

    @property
    def dtype(self) -> torch.dtype:
        if self._dtype is not None:
            return self._dtype
        if self.params.dtype == torch.float64:
            return torch.float64
        return torch.float16 if self.params.is_cuda else torch.float32

    @dtype.setter
    def dtype(self, dtype: torch.dtype | None) -> None:
        if dtype not in (None, torch.float16, torch.float32):
            raise treadle.ArgumentError(f"dtype must be torch.float16 or float32, not {dtype}")
        self._dtype = dtype

    @property
    def loss_scale(self) -> float:
        """What tiny-cuda-nn would use. Treadle scales float16 gradients by itself."""
        return 128.0 if self.dtype == torch.float16 else 1.0

    @loss_scale.setter
    def loss_scale(self, scale: float) -> None:
        pass

    def forward(self, x: Tensor) -> Tensor:
        params = self.params if self.params.dtype == torch.float64 else self.params.float()
        field = self._field(halves=params.is_cuda and self.dtype == torch.float16)
        return evaluate(field, x.to(params.device, params.dtype), params).to(self.dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_fields": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """It takes tiny-cuda-nn's own too, whose dtype was that of its GPU."""
        own = {name: value for name, value in state.items() if name not in ("dtype", "loss_scale")}
        super().__setstate__({"_dtype": None, "_fields": {}} | own)

    def extra_repr(self) -> str:
        return (
            f"n_input_dims={self.n_input_dims}, n_output_dims={self.n_output_dims}, "
            f"seed={self.seed}, dtype={self.dtype}, n_params={self.params.numel()}"
        )


class NetworkWithInputEncoding(Module):
    """An encoding and a network in one kernel, from [N, n_input_dims] to [N, n_output_dims]."""

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        encoding_config: Config,
        network_config: Config,
        seed: int = DEFAULT_SEED,
    ) -> None:
        self.n_input_dims = n_input_dims
        self.n_output_dims = n_output_dims
        self.encoding_config = deepcopy(encoding_config)
        self.network_config = deepcopy(network_config)
        super().__init__(seed)

    def _recipe(self) -> tuple[int, str]:
        return self.n_output_dims, whole_config(self.encoding_config, self.network_config)


class Network(Module):
    """A network with no biases, from [N, n_input_dims] to [N, n_output_dims]."""

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        network_config: Config,
        seed: int = DEFAULT_SEED,
    ) -> None:
        self.n_input_dims = n_input_dims
        self.n_output_dims = n_output_dims
        self.network_config = deepcopy(network_config)
        super().__init__(seed)

    def _recipe(self) -> tuple[int, str]:
        return self.n_output_dims, whole_config({"otype": "Identity"}, self.network_config)


class Encoding(Module):
    """An encoding of [N, n_input_dims], whose config decides `n_output_dims`."""

    def __init__(
        self,
        n_input_dims: int,
        encoding_config: Config,
        seed: int = DEFAULT_SEED,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.n_input_dims = n_input_dims
        self.encoding_config = deepcopy(encoding_config)
        super().__init__(seed, dtype)

    def _recipe(self) -> tuple[None, Config]:
        return None, self.encoding_config


__dir__ = publish(__name__)
