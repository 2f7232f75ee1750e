"""The functions of treadle.nn.functional that go straight to C++, and what modules need."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from treadle._dtypes import DType
from treadle._native.arrays import Array, Axes, Shape, Values

Reduction: TypeAlias = Literal["mean", "sum", "none"]

def leaky_relu(x: Values, /, negative_slope: float = 0.01) -> Array: ...
def clipped_relu(x: Values, /, limit: float = 20.0) -> Array: ...
def crelu(x: Values, /, axis: int = 1) -> Array: ...
def elu(x: Values, /, alpha: float = 1.0) -> Array: ...
def gelu(x: Values, /, approximate: Literal["none", "tanh"] = "none") -> Array: ...
def silu(x: Values, /) -> Array: ...
def softplus(x: Values, /, beta: float = 1.0) -> Array: ...
def heaviside(x: Values, /, at_zero: float = 0.0) -> Array: ...
def relu(x: Values, /) -> Array: ...
def sigmoid(x: Values, /) -> Array: ...
def softmax(x: Values, /, axis: int = -1) -> Array: ...
def log_softmax(x: Values, /, axis: int = -1) -> Array: ...
def dropout(x: Values, /, p: float = 0.5, training: bool = True) -> Array: ...
def linear(x: Values, /, weight: Values, bias: Values | None = None) -> Array: ...
def embedding(ids: Values, /, weight: Values, padding_idx: int | None = None) -> Array: ...
def scaled_dot_product_attention(
    query: Values,
    key: Values,
    value: Values,
    attn_mask: Values | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Array: ...
def multi_head_attention(
    query: Values,
    key: Values,
    value: Values,
    num_heads: int,
    in_proj_weight: Values,
    in_proj_bias: Values | None,
    out_proj_weight: Values,
    out_proj_bias: Values | None,
    *,
    key_padding_mask: Values | None = None,
    attn_mask: Values | None = None,
    is_causal: bool = False,
    dropout: float = 0.0,
    batch_first: bool = False,
) -> list[Array]: ...
def conv(
    x: Values,
    /,
    weight: Values,
    bias: Values | None = None,
    stride: Shape = 1,
    padding: Shape = 0,
    dilation: Shape = 1,
    groups: int = 1,
    end_padding: Shape = 0,
) -> Array: ...
def conv_transpose(
    x: Values,
    /,
    weight: Values,
    bias: Values | None = None,
    stride: Shape = 1,
    padding: Shape = 0,
    output_padding: Shape = 0,
    groups: int = 1,
    dilation: Shape = 1,
) -> Array: ...
def max_pool(
    x: Values,
    /,
    kernel_size: Shape,
    stride: Shape | None = None,
    padding: Shape = 0,
    dilation: Shape = 1,
    ceil_mode: bool = False,
) -> Array: ...
def avg_pool(
    x: Values,
    /,
    kernel_size: Shape,
    stride: Shape | None = None,
    padding: Shape = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array: ...
def batch_norm(
    x: Values,
    /,
    running_mean: Values | None,
    running_var: Values | None,
    weight: Values | None = None,
    bias: Values | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array: ...
def layer_norm(
    x: Values,
    /,
    normalized_shape: Shape,
    weight: Values | None = None,
    bias: Values | None = None,
    eps: float = 1e-5,
) -> Array: ...
def rms_norm(
    x: Values, /, normalized_shape: Shape, weight: Values | None = None, eps: float | None = None
) -> Array: ...
def normalize(x: Values, /, p: float = 2.0, axis: Axes = 1, eps: float = 1e-12) -> Array: ...
def z_score_normalize(x: Values, /, axis: Axes = -1, eps: float = 1e-12) -> Array: ...
def min_max_normalize(x: Values, /, axis: Axes = -1, eps: float = 1e-12) -> Array: ...
def l1_loss(
    input: Values, target: Values, *, weight: Values | None = None, reduction: Reduction = "mean"
) -> Array: ...
def mse_loss(
    input: Values, target: Values, *, weight: Values | None = None, reduction: Reduction = "mean"
) -> Array: ...
def huber_loss(
    input: Values,
    target: Values,
    *,
    delta: float = 1.0,
    weight: Values | None = None,
    reduction: Reduction = "mean",
) -> Array: ...
def hinge_loss(
    input: Values,
    labels: Values,
    *,
    p: float = 1.0,
    weight: Values | None = None,
    reduction: Reduction = "mean",
) -> Array: ...
def gaussian_kl_divergence(
    mean: Values,
    log_variance: Values,
    *,
    weight: Values | None = None,
    reduction: Reduction = "mean",
) -> Array: ...
def binary_cross_entropy(
    input: Values, target: Values, weight: Values | None = None, *, reduction: Reduction = "mean"
) -> Array: ...
def binary_cross_entropy_with_logits(
    input: Values,
    target: Values,
    weight: Values | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Values | None = None,
) -> Array: ...
def cross_entropy(
    input: Values,
    target: Values,
    weight: Values | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
    sample_weight: Values | None = None,
) -> Array: ...
def nll_loss(
    input: Values,
    target: Values,
    weight: Values | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
    sample_weight: Values | None = None,
) -> Array: ...
def accuracy(input: Values, labels: Values, *, ignore_index: int = -100) -> Array: ...
def fan_in_parameter(shape: Shape, fan_in: int) -> Array: ...
def load_state(
    target_names: Sequence[str],
    targets: Sequence[Array],
    source_names: Sequence[str],
    sources: Sequence[Array],
    strict: bool,
) -> None: ...
def convert(x: Array, dtype: DType) -> None: ...
def move(x: Array, device: str) -> None: ...
