"""Activations, norms, attention and losses. The references follow the formulas directly."""

import math

import numpy as np

import treadle
import treadle.array as xp
from op_cases import Case, Input
from treadle.nn import functional


def case(name, reference, inputs, **settings):
    return Case(f"nn.functional.{name}", reference, inputs, **settings)


def softmax(x, axis=-1):
    terms = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return terms / terms.sum(axis, keepdims=True)


def log_softmax(x, axis=-1):
    return x - np.logaddexp.reduce(x, axis, keepdims=True)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2)))


def seeded_dropout(x):
    """Its mask is random, so this divides that out again."""
    treadle.random.seed(3)
    dropped = functional.dropout(x, 0.25)
    return xp.where(dropped == 0, x, dropped * 0.75)


X = [Input((3, 5), -4, 4)]
CUBE = [Input((2, 3, 19), -4, 4)]
ACTIVATIONS = [
    case("relu", lambda x: np.maximum(x, 0), X),
    case("sigmoid", lambda x: 1 / (1 + np.exp(-x)), X),
    case("tanh", np.tanh, X),
    case("leaky_relu", lambda x: np.where(x > 0, x, x / 100), X),
    case("clipped_relu", lambda x, limit: np.clip(x, 0, limit), X, options={"limit": 1.5}),
    case("crelu", lambda x: np.concatenate([np.maximum(x, 0), np.maximum(-x, 0)], 1), X),
    case(
        "elu", lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), X, options={"alpha": 0.5}
    ),
    case("gelu", gelu, X),
    case("gelu tanh", gelu, X, options={"approximate": "tanh"}),
    case("silu", lambda x: x / (1 + np.exp(-x)), X),
    case("softplus", lambda x: np.log1p(np.exp(x)), X),
    case(
        "softplus beta", lambda x, beta: np.log1p(np.exp(beta * x)) / beta, X, options={"beta": 3}
    ),
    case("heaviside", lambda x: np.heaviside(x, 0), X),
    case("dropout", lambda x: x, X, function=seeded_dropout),
    *(
        case(f"{f.__name__} {axis}", f, CUBE, options={"axis": axis})
        for f in (softmax, log_softmax)
        for axis in (-1, 0)
    ),
]


def standardized(x, axes, eps, centers=True):
    centered = x - x.mean(axes, keepdims=True) if centers else x
    return centered / np.sqrt((centered**2).mean(axes, keepdims=True) + eps)


def per_channel(vector, x):
    return vector.reshape(len(vector), *[1] * (x.ndim - 2))


def batch_norm(x, weight, bias):
    values = standardized(x, (0, *range(2, x.ndim)), 1e-5)
    return values * per_channel(weight, x) + per_channel(bias, x)


def fixed_batch_norm(x, *vectors):
    mean, variance, weight, bias = (per_channel(each, x) for each in vectors)
    return (x - mean) / np.sqrt(variance + 1e-5) * weight + bias


def normalize(x, p=2, axis=1):
    if x.size == 0:
        return x
    return x / np.linalg.norm(x, p, axis, keepdims=True)


def min_max(x):
    lowest = x.min(-1, keepdims=True)
    return (x - lowest) / (x.max(-1, keepdims=True) - lowest)


FIXED = {"low": 0.5, "differentiable": False}
NORMS = [
    case(
        "layer_norm",
        lambda x, weight, bias: standardized(x, -1, 1e-5) * weight + bias,
        [*CUBE, Input((19,)), Input((19,))],
        function=lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
        may_refuse_edges=True,
    ),
    case(
        "layer_norm two axes",
        lambda x: standardized(x, (1, 2), 0.1),
        [Input((2, 3, 4))],
        function=lambda x: functional.layer_norm(x, x.shape[1:], eps=0.1),
    ),
    case(
        "rms_norm",
        lambda x, weight: standardized(x, (1, 2), 1e-3, centers=False) * weight,
        [Input((2, 3, 4)), Input((3, 4))],
        function=lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-3),
    ),
    *(
        case(
            f"batch_norm training {len(shape)}",
            batch_norm,
            [Input(shape), Input(shape[1:2]), Input(shape[1:2])],
            function=lambda x, *affine: functional.batch_norm(x, None, None, *affine, True),
            # A broadcast batch has no variance, which magnifies the rounding of its mean.
            tolerance=10,
        )
        for shape in [(5, 9), (2, 3, 4, 2)]
    ),
    case(
        "batch_norm fixed",
        fixed_batch_norm,
        [Input((2, 3, 4)), Input((3,), **FIXED), Input((3,), **FIXED), Input((3,)), Input((3,))],
    ),
    case(
        "batch_norm by its statistics",
        fixed_batch_norm,
        [Input((2, 3)), Input((3,)), Input((3,), 0.5), Input((3,)), Input((3,))],
    ),
    *(case(f"normalize {p}", normalize, X, options={"p": p}) for p in (1, 2, 3, math.inf)),
    case("z_score_normalize", lambda x: standardized(x, -1, 0), X, may_refuse_edges=True),
    case("min_max_normalize", min_max, X, may_refuse_edges=True),
]


def attention(query, key, value, mask=None, is_causal=False, scale=None):
    if query.ndim > 2:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2) * (scale or 1 / math.sqrt(query.shape[-1]))
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    return np.nan_to_num(softmax(scores)) @ value


def multi_head_attention(query, key, value, in_weight, in_bias, out_weight, out_bias):
    projections = zip(
        (query, key, value), np.split(in_weight, 3), np.split(in_bias, 3), strict=True
    )
    parts = [np.split((x @ w.T + b).swapaxes(0, 1), 2, -1) for x, w, b in projections]
    weights = [softmax(q @ k.swapaxes(1, 2) / math.sqrt(2)) for q, k, _ in zip(*parts, strict=True)]
    joined = np.concatenate([w @ v for w, v in zip(weights, parts[2], strict=True)], -1)
    return joined.swapaxes(0, 1) @ out_weight.T + out_bias, np.stack(weights, 1)


def mask_with_a_hidden_row(generator, shape):
    mask = np.asarray(generator.random(shape) < 0.7)
    mask[..., :1, :] = False
    return mask


HEADS = [Input((2, 3, 4)), Input((2, 5, 4)), Input((2, 5, 1))]
PRODUCTS = [
    case(
        "linear",
        lambda x, weight, bias: x @ weight.T + bias,
        [Input((2, 3, 4)), Input((5, 4)), Input((5,))],
    ),
    case("linear vector", lambda x, weight: weight @ x, [Input((4,)), Input((5, 4))]),
    case(
        "embedding",
        lambda ids, weight: weight[ids, :],
        [Input((2, 4), 0, 5, dtype="int32"), Input((5, 3))],
    ),
    case(
        "one_hot",
        lambda x: np.eye(4)[x],
        [Input((2, 3), 0, 4)],
        dtypes=["int64"],
        function=lambda x: functional.one_hot(x, 4),
    ),
    case("scaled_dot_product_attention", attention, HEADS),
    case(
        "scaled_dot_product_attention causal",
        attention,
        HEADS,
        options={"is_causal": True, "scale": 0.3},
    ),
    case("scaled_dot_product_attention additive", attention, [*HEADS, Input((3, 5))]),
    case(
        "scaled_dot_product_attention masked",
        attention,
        [*HEADS, Input((3, 5), dtype="bool", make=mask_with_a_hidden_row)],
    ),
    case(
        "scaled_dot_product_attention grouped",
        attention,
        [Input((1, 4, 3, 5)), Input((1, 2, 3, 5)), Input((1, 2, 3, 5))],
        may_refuse_edges=True,
    ),
    case(
        "multi_head_attention",
        multi_head_attention,
        [
            Input(shape, -1, 1)
            for shape in [(3, 2, 4), (5, 2, 4), (5, 2, 4), (12, 4), (12,), (4, 4), (4,)]
        ],
        function=lambda *all: functional.multi_head_attention(*all[:3], 2, *all[3:]),
        tolerance=2,
    ),
]


def reduced(losses, reduction="mean"):
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / losses.size}[reduction]


def loss(name, reference, inputs, **settings):
    """A 16-bit loss is float32, and the table has one rule for all dtypes."""
    return case(name, reference, inputs, dtypes=("float64", "float32"), **settings)


def huber(x, y, delta):
    error = abs(x - y)
    return reduced(np.where(error < delta, error**2 / 2, delta * (error - delta / 2)))


def binary(p, y, weight=1, pos_weight=1):
    return reduced(-weight * (pos_weight * y * np.log(p) + (1 - y) * np.log(1 - p)))


def as_probabilities(x, labels):
    """With zeros for an ignored label."""
    return np.moveaxis(
        labels[..., None] == np.arange(x.shape[min(1, x.ndim - 1)]), -1, min(1, x.ndim - 1)
    ).astype(float)


def hinge(x, labels, p=1, reduction="mean"):
    signs = 2 * as_probabilities(x, labels) - 1
    return reduced(np.maximum(0, 1 - signs * x) ** p, reduction)


def nll(logs, target, weight=None, sample_weight=1, label_smoothing=0, reduction="mean", **_):
    axis = min(1, logs.ndim - 1)
    weight = 1 if weight is None else per_channel(weight, logs)
    labelled = target.dtype.kind != "f"
    wanted = as_probabilities(logs, target) if labelled else target
    used = wanted.sum(axis, keepdims=True) if labelled else 1
    smoothed = (1 - label_smoothing) * wanted + used * label_smoothing / logs.shape[axis]
    losses = -(smoothed * weight * logs).sum(axis) * sample_weight
    shares = (wanted * weight).sum(axis) if labelled else np.ones_like(losses)
    if reduction == "mean":
        return losses.sum() / (shares * sample_weight).sum()
    return reduced(losses, reduction)


def cross_entropy(x, *rest, **options):
    return nll(log_softmax(x, min(1, x.ndim - 1)), *rest, **options)


def with_sample_weight(x, target, weight, sample_weight, **options):
    return functional.cross_entropy(x, target, weight, sample_weight=sample_weight, **options)


def labels(shape, low=0):
    return Input(shape, low, 4, dtype="int64")


PAIR = [Input((3, 4)), Input((3, 4))]
CHANCES = Input((3, 4), 0.05, 0.95)
SCORES = [Input((7, 4)), labels((7,))]
IGNORING = [Input((7, 4)), labels((7,), -1)]
WEIGHTS = [Input((4,), 0.5), Input((7,), 0.5)]
LOSSES = [
    loss("l1_loss", lambda x, y: reduced(abs(x - y)), PAIR),
    loss("mse_loss", lambda x, y: reduced((x - y) ** 2), PAIR),
    loss(
        "mse_loss weighted",
        lambda x, y, weight: ((x - y) ** 2 * weight).sum(),
        [*PAIR, Input((4,))],
        function=lambda x, y, weight: functional.mse_loss(x, y, weight=weight, reduction="sum"),
    ),
    loss("huber_loss", huber, PAIR, options={"delta": 0.8}),
    loss(
        "gaussian_kl_divergence",
        lambda mean, log, reduction: (mean**2 + np.exp(log) - log - 1) / 2,
        PAIR,
        options={"reduction": "none"},
    ),
    loss("binary_cross_entropy", binary, [CHANCES, CHANCES, Input((4,))]),
    loss(
        "binary_cross_entropy_with_logits",
        lambda x, y, pos_weight: binary(1 / (1 + np.exp(-x)), y, pos_weight=pos_weight),
        [Input((3, 4), -5, 5), CHANCES, Input((4,), 0.5)],
        function=lambda x, y, weight: functional.binary_cross_entropy_with_logits(
            x, y, pos_weight=weight
        ),
    ),
    *(
        loss(name, reference, inputs, may_refuse_edges=True, **settings)
        for name, reference, inputs, settings in [
            ("hinge_loss", hinge, SCORES, {}),
            (
                "hinge_loss squared",
                hinge,
                [Input((2, 4, 3)), labels((2, 3))],
                {"options": {"p": 2, "reduction": "none"}},
            ),
            ("nll_loss", nll, [*SCORES, WEIGHTS[0]], {}),
            ("cross_entropy one sample", cross_entropy, [Input((4,)), labels(())], {}),
            (
                "cross_entropy of images",
                cross_entropy,
                [Input((2, 4, 3)), labels((2, 3))],
                {"options": {"reduction": "none"}},
            ),
            *(
                (
                    f"cross_entropy {reduction}",
                    cross_entropy,
                    IGNORING,
                    {"options": {"ignore_index": -1, "reduction": reduction}},
                )
                for reduction in ("mean", "sum", "none")
            ),
            *(
                (
                    f"cross_entropy weighted {kind} {smoothing}",
                    cross_entropy,
                    [*inputs, *WEIGHTS],
                    {
                        "options": {"ignore_index": -1, "label_smoothing": smoothing},
                        "function": with_sample_weight,
                    },
                )
                for smoothing in (0, 0.2)
                for kind, inputs in [
                    (
                        "labels",
                        [
                            IGNORING[0],
                            Input(
                                (7,),
                                dtype="int64",
                                make=lambda _, shape: (
                                    np.arange(math.prod(shape)).reshape(shape) % 5 - 1
                                ),
                            ),
                        ],
                    ),
                    ("probabilities", [Input((7, 4)), Input((7, 4), 0, 1)]),
                ]
            ),
        ]
    ),
    case(
        "accuracy",
        lambda x, y, ignore_index: (x.argmax(1) == y).sum() / (y != ignore_index).sum(),
        IGNORING,
        options={"ignore_index": -1},
        result_dtype="float32",
        order=0,
    ),
]

CASES = [*ACTIVATIONS, *NORMS, *PRODUCTS, *LOSSES]
