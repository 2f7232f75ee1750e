"""Whole models, made as narrow as they can be, and neural fields."""

import gzip
import struct
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from fuzz.bundles import ROOT, Files, files_in
from support import model_bin as converters
from support.adapters import write_adapter
from support.field_cases import ENCODINGS, mlp
from support.tiny import RECIPES, write_model
from support.tiny.recipes import Recipe
from support.tiny_heads import write_classifier, write_ctc_model

NARROW_SEQUENCE_TO_SEQUENCE = {"d_model": 6, "encoder_attention_heads": 1}
_NARROW = NARROW_SEQUENCE_TO_SEQUENCE | {"hidden_size": 12, "n_embd": 18, "dim": 6}
_NARROW |= dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "d_ff", "hidden_dim"], 5)
_NARROW |= {"intermediate_size": 5}
# A tokenizer that takes no time to load. Whisper needs its own.
_TOKENIZER = {"model": {"unk_token": "a", "vocab": {"a": 3, "b": 4}}}
_TOKENIZER_FILES = ("tokenizer_config.json", "vocab.json", "source.spm", "target.spm")


def _narrowed(recipe: Recipe) -> Recipe:
    return recipe.configured(**{key: _NARROW[key] for key in _NARROW.keys() & recipe.config.keys()})


def _written(write: Callable[..., object], *arguments: Any) -> Files:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), *arguments)
        files = files_in(Path(folder))
    if "preprocessor_config.json" in files:
        return files
    kept = {name: content for name, content in files.items() if name not in _TOKENIZER_FILES}
    return kept | {"tokenizer.json": _TOKENIZER}


def _write_adapted(folder: Path) -> None:
    write_model(folder, _narrowed(RECIPES["llama"]))
    patterns = {"rank_pattern": {"^model.layers.0.self_attn.o_proj": 3}, "alpha_pattern": {"x": 1}}
    write_adapter(folder / "adapter", {"model.layers.0.self_attn.o_proj": (12, 12, 3)}, **patterns)


def _fields() -> Iterator[Files]:
    adam = {"otype": "Adam", "learning_rate": 0.1}
    wrappers = ["Average", "EMA", "Batched", "Lookahead", "ExponentialDecay"]
    optimizers: list[dict[str, Any]] = [{"otype": name} for name in ("SGD", "Novograd", "Shampoo")]
    optimizers += [{"otype": name, "nested": adam} for name in wrappers]
    optimizers.append(
        {"otype": "Composite", "nested": [adam | {"n_params_to_optimize": 256}, adam]}
    )
    for index, (dims, encoding) in enumerate(ENCODINGS.values()):
        parts = {"encoding": encoding, "network": mlp(), "loss": {"otype": "L2"}}
        optimizer = optimizers[index % len(optimizers)]
        yield {"field.json": {"input_dims": dims, "optimizer": optimizer, **parts}}
    yield {"field.safetensors": (ROOT / "tests/fixtures/fields/version-1.safetensors").read_bytes()}

    field = {"input_dims": 2, "encoding": {"otype": "Identity"}, "network": mlp(hidden=0)}
    packed = b"\x82\xa8n_params\xcd\x01\x00\xadparams_binary\xc5" + struct.pack(">H512x", 512)
    moments = {"current_step": 3, "second_moments_binary": "a" * 1024}
    written = {"n_params": 256, "params_binary": {"bytes": [0] * 512}, "optimizer": moments}
    for snapshot in (packed, gzip.compress(packed, mtime=0), {"snapshot": written}):
        yield {"field.json": field, "snapshot": snapshot}


def config() -> Iterator[Files]:
    for name, recipe in RECIPES.items():
        if name != "whisper-128-mels":
            yield _written(write_model, _narrowed(recipe))
    yield _written(_write_adapted)
    yield _written(write_classifier, ["no", "yes"])
    for family in ("wav2vec2", "wav2vec2-bert"):
        yield _written(write_ctc_model, family)
    converted = files_in(ROOT / "tests/fixtures/converted/version-1")
    for kind in ("int4", "int8"):
        weights = {"model.safetensors": converted[f"{kind}.safetensors"]}
        yield weights | {"config.json": converted["config.json"], "tokenizer.json": _TOKENIZER}
    yield from _fields()


def model_bin() -> Iterator[Files]:
    narrow = {name: _narrowed(recipe) for name, recipe in RECIPES.items()}
    for convert, versions in (
        (converters.marian, {6: "int8", 5: "int16", 2: "float32", 1: "float32"}),
        (converters.llama, {6: "bfloat16", 4: "int8"}),
        (converters.whisper, {6: "float16"}),
    ):
        for version, dtype in versions.items():
            with tempfile.TemporaryDirectory() as folder, mock.patch.dict(RECIPES, narrow):
                original, model = convert(Path(folder))
                files = files_in(Path(original))
            model.version = version
            if dtype != "float32":
                model.quantize(dtype)
            # The mutator passes over zeros, and so finds the names and sizes between them.
            for name, value in model.variables.items():
                if value.ndim > 0 and not name.endswith("_scale"):
                    model.variables[name] = np.zeros_like(value)
                elif value.dtype == np.int32 and version < 4:
                    model.variables[name] = value.astype(np.int16)
            tokenizer = {name: files[name] for name in files if "token" in name or ".spm" in name}
            yield model.contents() | tokenizer | {"vmap.txt": "\ta\na b\tc d\n"}
