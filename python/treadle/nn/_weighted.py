"""Modules with parameters. They start in float32, from the default random state."""

import math
from collections.abc import Sequence

from treadle import _checks, random
from treadle._dtypes import DType
from treadle._errors import ArgumentError, IndexError
from treadle._native.arrays import Array, ones, zeros
from treadle._native.layers import fan_in_parameter
from treadle.nn import functional
from treadle.nn._module import Module, Parameter
from treadle.nn._windows import Padding, Shape, per_axis

_CONVS = (functional.conv1d, functional.conv2d, functional.conv3d)
_TRANSPOSES = (
    functional.conv_transpose1d,
    functional.conv_transpose2d,
    functional.conv_transpose3d,
)


def _size(module: Module, name: str, value: object, least: int = 0) -> int:
    label = f"{type(module).__name__}: {name}"
    size = _checks.integer(label, value)
    if size < least:
        raise ArgumentError(f"{label} must be at least {least}, not {size}")
    return size


def _sizes(module: Module, value: Shape) -> tuple[int, ...]:
    values = value if isinstance(value, Sequence) else [value]
    return tuple(_size(module, "normalized_shape", each) for each in values)


def _uniform(shape: tuple[int, ...], outputs: int, bias: bool) -> tuple[Array, Array | None]:
    fan_in = math.prod(shape[1:])
    return fan_in_parameter(shape, fan_in), fan_in_parameter(outputs, fan_in) if bias else None


class Linear(Module):
    """x @ weight.T + bias"""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = _size(self, "in_features", in_features)
        self.out_features = _size(self, "out_features", out_features)
        self.weight, self.bias = _uniform((out_features, in_features), out_features, bias)

    def forward(self, x: Array) -> Array:
        return functional.linear(x, self.weight, self.bias)


class Embedding(Module):
    """A row for each id. Row `padding_idx` starts as zeros, and gets no gradient."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        self.num_embeddings = _size(self, "num_embeddings", num_embeddings)
        self.embedding_dim = _size(self, "embedding_dim", embedding_dim)
        self.padding_idx = padding_idx
        values = random.normal((num_embeddings, embedding_dim))
        if padding_idx is not None:
            row = _checks.integer("Embedding: padding_idx", padding_idx)
            if not -num_embeddings <= row < num_embeddings:
                raise IndexError(
                    f"Embedding: padding_idx {row} is not among the {num_embeddings} rows"
                )
            values[row] = 0
        self.weight = Parameter(values)

    def forward(self, ids: Array) -> Array:
        return functional.embedding(ids, self.weight, self.padding_idx)


class _Filters(Module):
    _axes = 0
    _transposed = False

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Shape, groups: int, bias: bool
    ) -> None:
        self.in_channels = _size(self, "in_channels", in_channels)
        self.out_channels = _size(self, "out_channels", out_channels)
        self.groups = _size(self, "groups", groups, 1)
        if in_channels % groups or out_channels % groups:
            raise ArgumentError(
                f"{type(self).__name__}: groups must divide the channel counts {in_channels} and "
                f"{out_channels}, but is {groups}"
            )
        kernel = per_axis(f"{type(self).__name__}: kernel_size", kernel_size, self._axes)
        self.kernel_size = tuple(_size(self, "kernel_size", size, 1) for size in kernel)
        first, second = (out_channels, in_channels)[:: -1 if self._transposed else 1]
        self.weight, self.bias = _uniform((first, second // groups, *kernel), out_channels, bias)


class _Conv(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Shape,
        stride: Shape = 1,
        padding: Padding = 0,
        dilation: Shape = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, groups, bias)
        self.stride, self.padding, self.dilation = stride, padding, dilation

    def forward(self, x: Array) -> Array:
        conv = _CONVS[self._axes - 1]
        return conv(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class _ConvTranspose(_Filters):
    _transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Shape,
        stride: Shape = 1,
        padding: Shape = 0,
        output_padding: Shape = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Shape = 1,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, groups, bias)
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self.output_padding = output_padding

    def forward(self, x: Array) -> Array:
        options = (self.stride, self.padding, self.output_padding, self.groups, self.dilation)
        return _TRANSPOSES[self._axes - 1](x, self.weight, self.bias, *options)


class Conv1d(_Conv):
    """Convolves [batch, channels, length]."""

    _axes = 1


class Conv2d(_Conv):
    """Convolves [batch, channels, height, width]."""

    _axes = 2


class Conv3d(_Conv):
    """Convolves [batch, channels, depth, height, width]."""

    _axes = 3


class ConvTranspose1d(_ConvTranspose):
    """The transpose of a Conv1d."""

    _axes = 1


class ConvTranspose2d(_ConvTranspose):
    """The transpose of a Conv2d."""

    _axes = 2


class ConvTranspose3d(_ConvTranspose):
    """The transpose of a Conv3d."""

    _axes = 3


class BatchNorm(Module):
    """Normalizes each channel of [batch, channels, ...], with any number of further axes.

    While training it uses the batch's statistics, and afterwards their running averages.
    """

    running_mean: Array | None = None
    running_var: Array | None = None
    num_batches_tracked: Array | None = None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        self.num_features = _size(self, "num_features", num_features)
        self.eps, self.momentum = eps, momentum
        self.weight = Parameter(ones(num_features)) if affine else None
        self.bias = Parameter(zeros(num_features)) if affine else None
        if track_running_stats:
            self.register_buffer("running_mean", zeros(num_features))
            self.register_buffer("running_var", ones(num_features))
            self.register_buffer("num_batches_tracked", zeros((), dtype=DType.int64))

    def forward(self, x: Array) -> Array:
        mean, variance = self.running_mean, self.running_var
        uses_batch = self.training or mean is None
        result = functional.batch_norm(
            x, mean, variance, self.weight, self.bias, uses_batch, self.momentum, self.eps
        )
        if self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked += 1
        return result


BatchNorm1d = BatchNorm2d = BatchNorm3d = BatchNorm


class LayerNorm(Module):
    """Gives the last axes mean 0 and variance 1, and then scales and shifts."""

    def __init__(
        self,
        normalized_shape: Shape,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape = _sizes(self, normalized_shape)
        self.eps = eps
        self.weight = Parameter(ones(normalized_shape)) if elementwise_affine else None
        self.bias = Parameter(zeros(normalized_shape)) if elementwise_affine and bias else None

    def forward(self, x: Array) -> Array:
        return functional.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """Gives the last axes a mean square of 1, and then scales."""

    def __init__(
        self, normalized_shape: Shape, eps: float | None = None, elementwise_affine: bool = True
    ) -> None:
        self.normalized_shape = _sizes(self, normalized_shape)
        self.eps = eps
        self.weight = Parameter(ones(normalized_shape)) if elementwise_affine else None

    def forward(self, x: Array) -> Array:
        return functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class MultiheadAttention(Module):
    """Attention over [length, batch, width], or with `batch_first` [batch, length, width]."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
    ) -> None:
        self.embed_dim = _size(self, "embed_dim", embed_dim, 1)
        self.num_heads = _size(self, "num_heads", num_heads, 1)
        if embed_dim % num_heads:
            raise ArgumentError(
                f"MultiheadAttention: embed_dim {embed_dim} doesn't divide into {num_heads} heads"
            )
        self.dropout, self.batch_first = dropout, batch_first
        self.out_proj = Linear(embed_dim, embed_dim, bias=False)
        self.out_proj.bias = Parameter(zeros(embed_dim)) if bias else None
        self.in_proj_weight = Parameter(random.xavier_uniform((3 * embed_dim, embed_dim)))
        self.in_proj_bias = Parameter(zeros(3 * embed_dim)) if bias else None

    def forward(
        self,
        query: Array,
        key: Array,
        value: Array,
        key_padding_mask: Array | None = None,
        need_weights: bool = True,
        attn_mask: Array | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Array, Array | None]:
        """The output, and the weights [batch, queries, keys], by default averaged over heads.

        In a mask a true bool hides a key, and floats add to the scores.
        """
        output, weights = functional.multi_head_attention(
            query,
            key,
            value,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.out_proj.weight,
            self.out_proj.bias,
            key_padding_mask=key_padding_mask,
            attn_mask=attn_mask,
            is_causal=is_causal,
            dropout=self.dropout if self.training else 0.0,
            batch_first=self.batch_first,
        )
        if not need_weights:
            return output, None
        return output, weights.mean(axis=1) if average_attn_weights else weights
