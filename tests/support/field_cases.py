"""The configs that tests of neural fields share."""

from typing import Any

Config = dict[str, Any]

# tiny-cuda-nn's sample for images.
SAMPLE = {
    "loss": {"otype": "RelativeL2"},
    "optimizer": {"learning_rate": 1e-2, "beta2": 0.99, "epsilon": 1e-15, "l2_reg": 1e-6},
    "encoding": {"otype": "HashGrid", "log2_hashmap_size": 15, "per_level_scale": 1.5},
    "network": {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 2},
}

ACTIVATIONS = [
    *("None", "ReLU", "LeakyReLU", "SiLU", "Exponential"),
    *("Sine", "Sigmoid", "Tanh", "Softplus", "Squareplus"),
]
LOSSES = [
    *("L2", "L1", "RelativeL2", "RelativeL2Luminance", "RelativeL1"),
    *("MAPE", "SMAPE", "CrossEntropy", "Variance"),
]


def grid(otype: str = "HashGrid", **options: object) -> Config:
    small = {"n_levels": 4, "base_resolution": 3, "per_level_scale": 1.7, "log2_hashmap_size": 7}
    return {"otype": otype} | small | options


def on(dims: int, config: Config, begin: int | None = None) -> Config:
    place = {} if begin is None else {"dims_to_encode_begin": begin}
    return config | {"n_dims_to_encode": dims} | place


def composite(*nested: Config, **options: object) -> Config:
    return {"otype": "Composite", "nested": list(nested)} | options


def mlp(width: int = 16, hidden: int = 1, activation: str = "ReLU", output: str = "None") -> Config:
    return {
        "n_neurons": width,
        "n_hidden_layers": hidden,
        "activation": activation,
        "output_activation": output,
    }


_HARMONICS = {"otype": "SphericalHarmonics", "degree": 3}
_PLANE = grid(n_levels=2, interpolation="Smoothstep")

# The number of inputs, and the config.
ENCODINGS = {
    "identity": (3, {"otype": "Identity", "scale": 2.5, "offset": -1}),
    "frequency": (2, {"otype": "Frequency", "n_frequencies": 5}),
    "triangle": (3, {"otype": "TriangleWave", "n_frequencies": 6}),
    "default": (2, {}),
    "blob": (3, {"otype": "OneBlob", "n_bins": 4}),
    "one_bin": (1, {"otype": "OneBlob", "n_bins": 1}),
    "harmonics_1": (3, _HARMONICS | {"degree": 1}),
    "harmonics_3": (3, _HARMONICS),
    "harmonics_last": (3, _HARMONICS | {"padding_last": True}),
    "harmonics_8": (3, _HARMONICS | {"degree": 8}),
    "nrc": (10, {"otype": "NRC", "n_frequencies": 3}),
    "nrc_8": (8, {"otype": "OneBlobFrequency", "n_frequencies": 2, "n_bins": 2}),
    "hash_1": (1, grid(log2_hashmap_size=3)),
    "hash_2": (2, grid(log2_hashmap_size=5)),
    "hash_3": (3, grid()),
    "hash_4": (4, grid("Grid", n_features_per_level=1)),
    "smoothstep": (3, grid(interpolation="Smoothstep", n_features_per_level=4)),
    "nearest": (2, grid(interpolation="Nearest", n_features_per_level=8, log2_hashmap_size=5)),
    "prime": (3, grid(hash="Prime")),
    "reversed_prime": (3, grid(hash="ReversedPrime")),
    "base_convert": (3, grid(hash="BaseConvert")),
    "legacy": (3, grid(legacy_indexing=True)),
    "dense": (2, {"otype": "DenseGrid", "n_features": 6, "base_resolution": 8}),
    "tiled": (3, grid("TiledGrid")),
    "legacy_tiled": (3, grid("Grid", type="Tiled", legacy_indexing=True)),
    "joined": (
        9,
        composite(
            on(3, _HARMONICS),
            on(2, grid(n_features_per_level=4)),
            on(1, {"otype": "Empty"}),
            {"otype": "Identity"},
            on(2, grid(n_levels=3)),
        ),
    ),
    "sum": (3, composite(on(2, _PLANE, 0), on(2, _PLANE, 1), reduction="Sum")),
    "product": (
        4,
        composite(
            on(2, _PLANE, 0),
            on(4, {"otype": "Identity"}, 0),
            on(
                2, composite(on(1, {"otype": "Frequency", "n_frequencies": 1}), grid(n_levels=1)), 2
            ),
            reduction="Product",
        ),
    ),
}
