"""tiny-cuda-nn's encodings, networks and losses in plain PyTorch, written from their description.

It shares nothing with Treadle's code: it walks the config as a tree, finds a grid's entries with
integers, and takes the harmonics from the derivatives of Legendre's polynomials.
"""

import itertools
import math

import numpy as np
import torch

PRIMES = [1958374283, 2654435761, 805459861, 3674653429, 2097192037, 1434869437, 2165219737]
WORD = 2**32 - 1

ACTIVATIONS = {
    "None": lambda x: x,
    "ReLU": torch.relu,
    "LeakyReLU": lambda x: torch.where(x > 0, x, 0.01 * x),
    "SiLU": lambda x: x * torch.sigmoid(x),
    "Exponential": torch.exp,
    "Sine": torch.sin,
    "Sigmoid": torch.sigmoid,
    "Tanh": torch.tanh,
    "Softplus": lambda x: torch.logaddexp(10 * x, torch.zeros_like(x)) / 10,
    "Squareplus": lambda x: (10 * x + torch.sqrt(100 * x * x + 4)) / 20,
}


def loss(name, p, t, pdf):
    d, fixed = p - t, p.detach()
    if name == "RelativeL2Luminance":
        colour = fixed[:, :3] + (fixed[:, 3:6] if p.shape[1] >= 6 else 0)
        luminance = colour @ torch.tensor([[0.299], [0.587], [0.114]], dtype=p.dtype)
    terms = {
        "L2": lambda: d**2,
        "L1": lambda: d.abs(),
        "RelativeL2": lambda: d**2 / (fixed**2 + 0.01),
        "RelativeL2Luminance": lambda: d**2 / (luminance**2 + 0.01),
        "RelativeL1": lambda: d.abs() / (fixed.abs() + 0.01),
        "MAPE": lambda: d.abs() / (t.abs() + 0.01),
        "SMAPE": lambda: d.abs() / ((fixed.abs() + t.abs()) / 2 + 0.01),
        "CrossEntropy": lambda: -t * torch.log(p),
        "Variance": lambda: t**2 * (1 / p - 1 / pdf),
    }
    return (terms[name]() / pdf).mean()


def up_to(value, multiple):
    return -(-value // multiple) * multiple


class Plain:
    """An encoding with no parameters, which pads with ones."""

    n_params = 0
    alignment = 1
    filler = 1.0
    filler_first = False

    def __init__(self, dims, function):
        self.function = function
        self.width = function(torch.zeros(1, dims, dtype=torch.float64), None).shape[1]

    def __call__(self, x, params, width):
        own = self.function(x, params)
        padding = torch.full((len(x), width - self.width), self.filler, dtype=x.dtype)
        return torch.cat([padding, own] if self.filler_first else [own, padding], 1)


def frequency(x, count):
    angles = x[..., None] * 2.0 ** torch.arange(count, dtype=x.dtype) * math.pi
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def triangle_wave(x, count):
    k = torch.arange(count, dtype=x.dtype)
    return (4 * ((x[..., None] * 2 ** (k - 1) + k / 4) % 1 - 0.5).abs() - 1).flatten(1)


def one_blob(x, bins):
    edges = torch.arange(bins + 1, dtype=x.dtype) / bins
    below = 0
    for j in (-1, 0, 1):
        u = bins * (edges - x[..., None] + j)
        below = below + (15 / 16 * (u - 2 * u**3 / 3 + u**5 / 5) + 0.5).clamp(0, 1)
    return below.diff(dim=-1).flatten(1)


def harmonics(inputs, degree):
    x, y, z = (2 * inputs - 1).unbind(1)
    columns = []
    for band in range(degree):
        for signed in range(-band, band + 1):
            m = abs(signed)
            legendre = (
                np.polynomial.Legendre.basis(band).deriv(m).convert(kind=np.polynomial.Polynomial)
            )
            height = sum(float(c) * z**power for power, c in enumerate(legendre.coef))
            ratio = math.factorial(band - m) / math.factorial(band + m)
            norm = (-1) ** m * math.sqrt((2 * band + 1) / (4 * math.pi) * ratio * (2 if m else 1))
            turn = sum(
                math.comb(m, k) * (-1) ** (k // 2) * x ** (m - k) * y**k
                for k in range(int(signed < 0), m + 1, 2)
            )
            columns.append(norm * height * turn)
    return torch.stack(columns, 1)


class Grid(Plain):
    filler = 0.0

    def __init__(self, dims, config):
        self.dims, self.config = dims, config
        default = {"DenseGrid": "Dense", "TiledGrid": "Tiled"}.get(config["otype"], "Hash")
        self.type = config.get("type", default)
        self.alignment = self.features = config.get("n_features_per_level", 2)
        count = config.get("n_features", 0) // self.features or config.get("n_levels", 16)
        base = config.get("base_resolution", 16)
        growth = (256 / base) ** (1 / max(count - 1, 1)) if self.type == "Dense" else 2
        f32 = np.float32
        step = f32(math.log2(f32(config.get("per_level_scale", growth))))
        self.levels = []
        for level in range(count):
            scale = float(f32(2.0 ** float(f32(level) * step)) * f32(base) - f32(1))
            resolution = math.ceil(scale) + 1
            size = up_to(min(resolution**dims, 2**31 - 1), 8)
            most = {"Hash": 2 ** config.get("log2_hashmap_size", 19), "Tiled": base**dims}
            self.levels.append((scale, resolution, min(size, most.get(self.type, size))))
        self.width = count * self.features
        self.n_params = sum(size for _, _, size in self.levels) * self.features

    def hash(self, corner):
        name, total = self.config.get("hash", "CoherentPrime"), 0
        factors = {"CoherentPrime": [1, *PRIMES[1:]], "ReversedPrime": PRIMES[::-1]}
        for c, factor in zip(corner, factors.get(name, PRIMES), strict=False):
            total = (total + c) * 2531011 if name == "BaseConvert" else total ^ c * factor
            total = total & WORD
        return total

    def entry(self, corner, resolution, size):
        index, stride = 0 * corner[0], 1
        if self.config.get("legacy_indexing"):
            for c in corner:
                if stride <= size:
                    index, stride = index + c * stride, stride * resolution & WORD
        elif resolution > {1: WORD, 2: 65535, 3: 1625, 4: 255}[self.dims]:
            stride = WORD
        else:
            index = sum(c * resolution**dim for dim, c in enumerate(corner))
            stride = resolution**self.dims
        return (self.hash(corner) if self.type == "Hash" and size < stride else index & WORD) % size

    def function(self, x, params):
        interpolation = self.config.get("interpolation", "Linear")
        tables = params.view(-1, self.features).split([size for _, _, size in self.levels])
        columns = []
        for (scale, resolution, size), table in zip(self.levels, tables, strict=True):
            place = x * scale + 0.5
            cell = place.detach().floor()
            w = place - cell
            if interpolation == "Smoothstep":
                w = w * w * (3 - 2 * w)
            total = 0
            for sides in itertools.product((0, 1), repeat=self.dims):
                corner = [(cell[:, d].long() + side) & WORD for d, side in enumerate(sides)]
                value = table[self.entry(corner, resolution, size)]
                if interpolation == "Nearest":
                    total = value
                    break
                weights = [w[:, d] if side else 1 - w[:, d] for d, side in enumerate(sides)]
                total = total + math.prod(weights)[:, None] * value
            columns.append(total)
        return torch.cat(columns, 1)


class Composite:
    def __init__(self, dims, nested, reduction="Concatenation"):
        self.reduction, self.children, begin = reduction, [], 0
        rest = dims - sum(child.get("n_dims_to_encode", 0) for child in nested)
        for child in nested:
            begin, count = (
                child.get("dims_to_encode_begin", begin),
                child.get("n_dims_to_encode", rest),
            )
            if count:
                self.children.append((slice(begin, begin + count), encoding(count, child)))
            begin += count
        own = [child for _, child in self.children]
        self.n_params = sum(child.n_params for child in own)
        self.alignment = math.lcm(*(child.alignment for child in own))
        self.starts = [0]
        for child, following in itertools.pairwise(own):
            self.starts.append(up_to(self.starts[-1] + child.width, following.alignment))
        self.width = own[-1].width + (self.starts[-1] if reduction == "Concatenation" else 0)

    def __call__(self, x, params, width):
        joined = self.reduction == "Concatenation"
        widths = np.diff([*self.starts, width]) if joined else [width] * len(self.children)
        pieces = params.split([child.n_params for _, child in self.children])
        results = [
            child(x[:, dims], piece, int(own))
            for (dims, child), piece, own in zip(self.children, pieces, widths, strict=True)
        ]
        if joined:
            return torch.cat(results, 1)
        return sum(results) if self.reduction == "Sum" else math.prod(results)


def encoding(dims, config):
    kind, get = config.get("otype", "OneBlob"), config.get
    if kind.endswith("Grid"):
        return Grid(dims, config)
    if kind == "Composite":
        return Composite(dims, config["nested"], get("reduction", "Concatenation"))
    if kind in ("NRC", "OneBlobFrequency"):
        waves = {"otype": "TriangleWave", "n_frequencies": get("n_frequencies", 12)}
        blobs = {"otype": "OneBlob", "n_bins": get("n_bins", 4), "n_dims_to_encode": 5}
        return Composite(dims, [waves | {"n_dims_to_encode": 3}, blobs, {"otype": "Identity"}])
    functions = {
        "Identity": lambda x, _: x * get("scale", 1) + get("offset", 0),
        "Empty": lambda x, _: x[:, :0],
        "Frequency": lambda x, _: frequency(x, get("n_frequencies", 12)),
        "TriangleWave": lambda x, _: triangle_wave(x, get("n_frequencies", 12)),
        "OneBlob": lambda x, _: one_blob(x, get("n_bins", 16)),
        "SphericalHarmonics": lambda x, _: harmonics(x, get("degree", 4)),
    }
    plain = Plain(dims, functions[kind])
    plain.filler_first = kind == "SphericalHarmonics" and not get("padding_last")
    return plain


class Field:
    """With no network, an encoding alone."""

    def __init__(self, dims, outputs, encoding_config, network=None):
        self.encoding, self.network = encoding(dims, encoding_config), network
        self.outputs, self.shapes = self.encoding.width, []
        if network is not None:
            hidden = [network.get("n_neurons", 128)] * network.get("n_hidden_layers", 5)
            sizes = [up_to(self.encoding.width, 16), *hidden, up_to(outputs, 16)]
            self.outputs, self.shapes = outputs, list(zip(sizes[1:], sizes, strict=False))
        self.n_params = sum(map(math.prod, self.shapes)) + self.encoding.n_params

    def __call__(self, x, params):
        *matrices, rest = params.split([*map(math.prod, self.shapes), self.encoding.n_params])
        x = self.encoding(x, rest, self.shapes[0][1] if self.shapes else self.encoding.width)
        for layer, (matrix, shape) in enumerate(zip(matrices, self.shapes, strict=True)):
            last = layer == len(self.shapes) - 1
            name = ("output_activation", "None") if last else ("activation", "ReLU")
            x = ACTIVATIONS[self.network.get(*name)](x @ matrix.view(shape).T)
        return x[:, : self.outputs]
