"""A field as a function of its inputs and its parameters."""

from typing import Any, Self, TypeAlias, TypedDict, Unpack

from numpy.typing import NDArray

from treadle import _checks, _configs
from treadle._configs import Config
from treadle._dtypes import DType
from treadle._errors import ArgumentTypeError, UnsupportedError
from treadle._native import fields as _native
from treadle._native.arrays import Array

Data: TypeAlias = Array | NDArray[Any]
DEFAULT_SEED = 1337


class Options(TypedDict, total=False):
    """The keywords that every field takes.

    Attributes:
        precision: What a network's products take on a GPU: "float16", the default, or "float32".
            A CPU always uses float32.
        deterministic: Makes a GPU's gradients the same on every run, as a CPU's always are.
        legacy_indexing: Indexes grids as tiny-cuda-nn did before June 2025.
    """

    precision: DType | str
    deterministic: bool
    legacy_indexing: bool


def choices_of(options: Options) -> tuple[DType | str, bool, bool]:
    for name in options.keys() - Options.__optional_keys__:
        raise ArgumentTypeError(f"a field has no option {name!r}")
    precision = options.get("precision", "float16")
    if not isinstance(precision, DType):
        _checks.one_of("float16", "float32")("precision", precision)
    return (
        precision,
        _checks.flag("deterministic", options.get("deterministic", False)),
        _checks.flag("legacy_indexing", options.get("legacy_indexing", False)),
    )


def whole_config(encoding_config: Config, network_config: Config) -> str:
    encoding = _configs.text_of("encoding_config", encoding_config)
    network = _configs.text_of("network_config", network_config)
    return f'{{"encoding": {encoding}\n, "network": {network}\n}}'


class Field:
    """An encoding and a network, from a config with those two keys. It holds no parameters.

    With None for `n_output_dims` it is an encoding alone, and the config is that encoding's.
    """

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int | None,
        config: Config,
        **options: Unpack[Options],
    ) -> None:
        text = _configs.text_of("config", config)
        self._recipe = (n_input_dims, n_output_dims, text, choices_of(options))
        self._max_level = 1.0
        self._native = _native.field(*self._recipe)

    @classmethod
    def _of(cls, native: _native.Field, recipe: Any = None, max_level: float = 1.0) -> Self:
        field = cls.__new__(cls)
        field._native, field._recipe, field._max_level = native, recipe, max_level
        return field

    @property
    def n_input_dims(self) -> int:
        return self._native.input_dims

    @property
    def n_output_dims(self) -> int:
        return self._native.output_dims

    @property
    def n_params(self) -> int:
        return self._native.parameter_count

    def initial_params(self, seed: int = DEFAULT_SEED, *, device: str = "cpu") -> Array:
        return self._native.initial_parameters(seed, device)

    def __call__(self, inputs: Data, params: Data) -> Array:
        """From [..., n_input_dims] to [..., n_output_dims], with gradients of any order."""
        return self._native.evaluate(inputs, params)

    def gradients(
        self,
        inputs: Data,
        params: Data,
        output_gradients: Data,
        *,
        of_inputs: bool = True,
        of_params: bool = True,
    ) -> tuple[Array | None, Array | None]:
        """The gradients of the inputs and of the parameters, with no forward call before it."""
        first, second = self._native.gradients(
            inputs, params, output_gradients, of_inputs, of_params
        )
        return first, second

    def with_max_level(self, share: float) -> Self:
        """The same field with zeros for each grid's levels from that share of them on."""
        coarse = self._native.with_max_level(share)
        return self._of(coarse, self._recipe, min(share, self._max_level))

    def device_function(self, name: str) -> str:
        """CUDA or HIP source that defines, for one sample and any thread,

        __device__ void NAME(const float* inputs, const float* params, float* outputs)
        """
        return self._native.device_function(name)

    def __getstate__(self) -> tuple[Any, float]:
        if self._recipe is None:
            raise UnsupportedError("a trainer's field can't be pickled; use Trainer.save")
        return self._recipe, self._max_level

    def __setstate__(self, state: tuple[Any, float]) -> None:
        self._recipe, self._max_level = state
        self._native = _native.field(*self._recipe).with_max_level(self._max_level)

    def __repr__(self) -> str:
        return f"<Field of {self.n_input_dims} to {self.n_output_dims}, {self.n_params} parameters>"
