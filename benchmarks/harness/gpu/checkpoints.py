"""Model folders of real shapes with random float16 weights, made with NumPy alone."""

import math
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from support.tiny import RECIPES, vocabularies, write_model
from support.tiny.recipes import Recipe, whisper_recipe
from support.tiny.weights import Weights, noise

# A prime, so that a matrix's rows differ.
_NOISE = noise("benchmark", 262139)


class _RepeatingWeights(Weights):
    """Drawing a billion numbers would take longer than the benchmark."""

    def add(self, name: str, *shape: int, scale: float) -> None:
        count = math.prod(shape)
        period = np.roll(_NOISE, zlib.crc32(f"{self.seed} {name}".encode()))[:count]
        self[name] = np.resize((period * scale).astype(np.float16), shape)


def _t5_base() -> Recipe:
    sizes = {"d_model": 768, "d_kv": 64, "d_ff": 3072, "num_heads": 12}
    sizes |= {"num_layers": 12, "num_decoder_layers": 12}
    sizes |= {"relative_attention_num_buckets": 32, "relative_attention_max_distance": 128}
    return replace(RECIPES["t5"].configured(**sizes), tokenizer=partial(vocabularies.t5, 32128))


def _whisper_large() -> Recipe:
    side = {"layers": 32, "attention_heads": 20, "ffn_dim": 5120}
    sizes = {f"{name}_{key}": side[key] for name in ("encoder", "decoder") for key in side}
    recipe = whisper_recipe(51866)
    recipe = recipe.configured(**sizes, d_model=1280, num_mel_bins=128, max_target_positions=448)
    return replace(recipe, generation=recipe.generation | {"max_length": 448})


def _llama_1b() -> Recipe:
    """Llama 3.2's."""
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    sizes |= {"num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 8192}
    recipe = RECIPES["llama"].configured(**sizes, rope_theta=500000.0)
    return replace(recipe, tokenizer=partial(vocabularies.llama, 128256))


# Each with the tiny model that stands in for it.
MODELS = {
    "T5-base": (_t5_base, "t5"),
    "Whisper-large": (_whisper_large, "whisper"),
    "Llama-1B": (_llama_1b, "llama"),
}


def make_model(name: str, parent: Path, tiny: bool) -> Path:
    real, stand_in = MODELS[name]
    recipe = replace(RECIPES[stand_in] if tiny else real(), dtype="float16")
    return write_model(parent / name, recipe, weights=_RepeatingWeights(0))
