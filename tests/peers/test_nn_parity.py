"""The same calls in treadle.nn and in torch.nn give the same results and gradients."""

import random

import numpy as np
import pytest
import torch

import treadle.array as xp
from treadle import nn


def assert_close(ours, theirs, context=""):
    expected = theirs.detach().numpy()
    assert ours.shape == expected.shape, context
    tolerance = 3e-5 * max(1, np.abs(expected).max())
    np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance, err_msg=context)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def chances(*shape):
    return np.random.default_rng(shape).uniform(0.01, 0.99, shape).astype(np.float32)


def labels(classes, *shape):
    return np.random.default_rng(shape).integers(0, classes, shape)


def both(value, differentiable):
    if not isinstance(value, np.ndarray):
        return value, value
    wanted = differentiable and value.dtype == np.float32
    return nn.Parameter(value, wanted), torch.tensor(value, requires_grad=wanted)


def compare(ours, theirs, *inputs, **options):
    """Arrays among the inputs get gradients; those among the options don't."""
    pairs = [both(value, True) for value in inputs]
    named = {name: both(value, False) for name, value in options.items()}
    results = [
        function(
            *(pair[side] for pair in pairs), **{key: pair[side] for key, pair in named.items()}
        )
        for side, function in enumerate([ours, theirs])
    ]
    if isinstance(results[0], tuple):
        assert_close(results[0][1], results[1][1], "second result")
        results = [each[0] for each in results]
    assert_close(*results, "result")
    weights = chances(*results[0].shape)
    (results[0] * xp.asarray(weights)).sum().backward()
    (results[1] * torch.tensor(weights)).sum().backward()
    for position, (x, tensor) in enumerate(pairs):
        if getattr(tensor, "requires_grad", False):
            assert_close(x.grad, tensor.grad, f"gradient {position}")


def compare_modules(source, *inputs, **options):
    """`source` is evaluated in both packages. Ours loads PyTorch's state, made random first."""
    torch.manual_seed(0)
    ours, theirs = (eval(source, dict(vars(package))) for package in (nn, torch.nn))
    for name, tensor in theirs.state_dict().items():
        if tensor.numel() > 1 and tensor.min() == tensor.max():
            assert_close(ours.state_dict()[name], tensor, f"initial {name}")
            tensor += torch.rand_like(tensor)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    for training in (True, False):
        compare(ours.train(training), theirs.train(training), *inputs, **options)
    for (name, x), tensor in zip(ours.named_parameters(), theirs.parameters(), strict=True):
        assert_close(x.grad, tensor.grad, f"gradient of {name}")
    for name, tensor in theirs.state_dict().items():
        assert_close(ours.state_dict()[name], tensor, name)


MODULES = {
    "Linear(33, 20)": floats(4, 5, 33),
    "Embedding(9, 6, padding_idx=2)": labels(9, 4, 8),
    "Conv1d(5, 20, 4, padding='same', dilation=3)": floats(3, 5, 50),
    "Conv2d(32, 64, 3, 2, 1)": floats(4, 32, 15, 16),
    "Conv2d(24, 24, 5, padding=2, groups=24, bias=False)": floats(24, 9, 9),
    "Conv3d(4, 6, (1, 2, 3), (2, 1, 2), groups=2)": floats(2, 4, 5, 6, 7),
    "ConvTranspose1d(6, 4, 5, 3, 2, 2, 2, True, 2)": floats(2, 6, 11),
    "ConvTranspose2d(16, 3, 4, 2, 1)": floats(2, 16, 7, 8),
    "ConvTranspose3d(2, 5, 2, (1, 2, 3))": floats(2, 3, 4, 2),
    "MaxPool1d(3, 2, 1, 2, ceil_mode=True)": floats(2, 10, 12),
    "MaxPool2d(3, 2, 1)": floats(2, 17, 9, 8),
    "MaxPool3d(2, ceil_mode=True)": floats(3, 5, 4, 3),
    "AvgPool1d(2, 2, 1, True)": floats(2, 10, 5),
    "AvgPool2d(3, 2, 1, ceil_mode=True)": floats(2, 17, 9, 8),
    "AvgPool3d(3, 2, 1, True, False)": floats(2, 3, 4, 5, 6),
    "BatchNorm1d(7, momentum=0.3)": floats(9, 7),
    "BatchNorm2d(12)": floats(5, 12, 6, 7),
    "BatchNorm3d(3, affine=False, track_running_stats=False)": floats(2, 3, 4, 2, 3),
    "LayerNorm((5, 9))": floats(40, 5, 9),
    "RMSNorm(45)": floats(4, 10, 45),
    "Sequential(LeakyReLU(0.2), ELU(2.0), GELU(), GELU('tanh'), SiLU(), Softplus(2))": floats(99),
    "Sequential(Tanh(), Softmax(0), Sigmoid(), LogSoftmax(1), Dropout(0), Identity())": floats(
        4, 9
    ),
    "Sequential(Conv2d(1, 16, 3, padding=1), ReLU(), MaxPool2d(2), Conv2d(16, 32, 3, bias=False),"
    "BatchNorm2d(32), ReLU(), AvgPool2d(2), Flatten(), Linear(128, 10))": floats(8, 1, 12, 12),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("source", MODULES)
def test_modules_match(source):
    compare_modules(source, MODULES[source])


def test_windows_of_random_geometry_match():
    draw = random.Random(0)
    compared = 0
    for _ in range(200):
        rank, groups = draw.randint(1, 3), draw.choice([1, 1, 2, 9])
        inputs, outputs = (groups * draw.choice([1, 1, 3, 8, 17]) for _ in range(2))
        kernel, stride, dilation, padding, sizes = (
            tuple(draw.randint(*bounds) for _ in range(rank))
            for bounds in [(1, 4), (1, 4), (1, 3), (0, 2), (3, 9)]
        )
        half = tuple(min(each, size // 2) for each, size in zip(padding, kernel, strict=True))
        ceil_mode, counts_padding = draw.random() < 0.5, draw.random() < 0.5
        filters = (inputs, outputs, kernel, stride, padding)
        extra = tuple(draw.randrange(each) for each in stride)
        source = draw.choice(
            [
                f"Conv{rank}d{(*filters, dilation, groups)}",
                f"ConvTranspose{rank}d{(*filters, extra, groups, True, dilation)}",
                f"MaxPool{rank}d(*{kernel, stride, half, dilation}, ceil_mode={ceil_mode})",
                f"AvgPool{rank}d{kernel, stride, half, ceil_mode, counts_padding}",
            ]
        )
        x = floats(2, inputs, *sizes)
        try:
            fits = eval(source, dict(vars(torch.nn)))(torch.tensor(x)).numel() > 0
        except RuntimeError:
            fits = False
        if fits:
            compare_modules(source, x)
            compared += 1
    assert compared > 150


def test_multi_head_attention_matches():
    query, keys = floats(3, 5, 16), floats(3, 7, 16)
    hidden = {
        "key_padding_mask": np.arange(7) >= np.array([[7], [4], [1]]),
        "attn_mask": ~np.tri(5, 7, dtype=bool),
    }
    compare_modules("MultiheadAttention(16, 4, batch_first=True)", query, keys, -keys, **hidden)
    query, keys = query.swapaxes(0, 1), keys.swapaxes(0, 1)
    options = {"attn_mask": floats(6, 5, 7), "average_attn_weights": False}
    compare_modules("MultiheadAttention(16, 2, bias=False)", query, keys, -keys, **options)


PAIR = [floats(6, 5), chances(6, 5)]
SCORES = [floats(6, 5, 3), labels(5, 6, 3)]
HEADS = [floats(2, 4, 5, 8), floats(2, 4, 7, 8), floats(2, 4, 7, 3)]
CLASSES = {"weight": chances(5), "ignore_index": 2}
FUNCTIONS = [
    ("l1_loss", PAIR, {"reduction": "sum"}),
    ("mse_loss", PAIR, {}),
    ("huber_loss", PAIR, {"delta": 0.5}),
    ("binary_cross_entropy", [chances(6, 5), chances(5, 6).T], {"weight": chances(5)}),
    ("binary_cross_entropy_with_logits", PAIR, {"weight": chances(6, 1), "pos_weight": chances(5)}),
    ("cross_entropy", [floats(3, 50257) * 5, labels(50257, 3)], {"reduction": "none"}),
    ("cross_entropy", SCORES, CLASSES),
    ("cross_entropy", SCORES, {**CLASSES, "label_smoothing": 0.1}),
    ("cross_entropy", PAIR, {"weight": chances(5), "label_smoothing": 0.1}),
    ("nll_loss", SCORES, CLASSES),
    ("normalize", [floats(6, 5)], {"p": 1}),
    ("scaled_dot_product_attention", HEADS, {"is_causal": True}),
    ("scaled_dot_product_attention", HEADS, {"attn_mask": np.tri(5, 7, -1, bool), "scale": 0.2}),
]


@pytest.mark.parametrize(("name", "inputs", "options"), FUNCTIONS)
def test_functions_match(name, inputs, options):
    compare(getattr(nn.functional, name), getattr(torch.nn.functional, name), *inputs, **options)


def test_grouped_key_heads_match():
    def theirs(*inputs):
        return torch.nn.functional.scaled_dot_product_attention(*inputs, enable_gqa=True)

    compare(
        nn.functional.scaled_dot_product_attention, theirs, HEADS[0], *(x[:, :2] for x in HEADS[1:])
    )
