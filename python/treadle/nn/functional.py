"""The functions of neural networks, with PyTorch's names, arguments and weight layouts."""

from treadle._native.arrays import one_hot, tanh
from treadle._native.layers import (
    accuracy,
    avg_pool,
    batch_norm,
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    clipped_relu,
    conv_transpose,
    crelu,
    cross_entropy,
    dropout,
    elu,
    embedding,
    gaussian_kl_divergence,
    gelu,
    heaviside,
    hinge_loss,
    huber_loss,
    l1_loss,
    layer_norm,
    leaky_relu,
    linear,
    log_softmax,
    max_pool,
    min_max_normalize,
    mse_loss,
    multi_head_attention,
    nll_loss,
    normalize,
    relu,
    rms_norm,
    scaled_dot_product_attention,
    sigmoid,
    silu,
    softmax,
    softplus,
    z_score_normalize,
)
from treadle._public import publish
from treadle.nn._recurrent import gru, lstm, lstm_cell, rnn, slstm, tree_lstm
from treadle.nn._state_space import causal_conv1d, selective_scan
from treadle.nn._windows import conv, with_axes

conv1d = with_axes(conv, 1)
conv2d = with_axes(conv, 2)
conv3d = with_axes(conv, 3)
conv_transpose1d = with_axes(conv_transpose, 1)
conv_transpose2d = with_axes(conv_transpose, 2)
conv_transpose3d = with_axes(conv_transpose, 3)
max_pool1d = with_axes(max_pool, 1)
max_pool2d = with_axes(max_pool, 2)
max_pool3d = with_axes(max_pool, 3)
avg_pool1d = with_axes(avg_pool, 1)
avg_pool2d = with_axes(avg_pool, 2)
avg_pool3d = with_axes(avg_pool, 3)

__all__ = [
    "accuracy",
    "avg_pool",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "causal_conv1d",
    "clipped_relu",
    "conv",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "crelu",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "gaussian_kl_divergence",
    "gelu",
    "gru",
    "heaviside",
    "hinge_loss",
    "huber_loss",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "lstm",
    "lstm_cell",
    "max_pool",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "min_max_normalize",
    "mse_loss",
    "multi_head_attention",
    "nll_loss",
    "normalize",
    "one_hot",
    "relu",
    "rms_norm",
    "rnn",
    "scaled_dot_product_attention",
    "selective_scan",
    "sigmoid",
    "silu",
    "slstm",
    "softmax",
    "softplus",
    "tanh",
    "tree_lstm",
    "z_score_normalize",
]

__dir__ = publish(__name__)
