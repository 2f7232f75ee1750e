"""Writes CTranslate2 model folders, in any binary version, from the tiny models' weights."""

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from support.tiny import RECIPES, write_model
from support.tiny.vocabularies import Files, Json
from support.tiny.weights import Weights

Variables = dict[str, npt.NDArray[Any]]

# By their codes in the file. uint16 holds the bits of bfloat16.
DTYPES = ["float32", "int8", "int16", "int32", "float16", "uint16"]
GELU, SILU = 3, 2


def _string(text: str) -> bytes:
    return struct.pack("<H", len(text.encode()) + 1) + text.encode() + b"\0"


@dataclass
class ModelBin:
    spec: str
    revision: int
    variables: Variables
    files: Files  # text, bytes, or a value to save as JSON
    aliases: dict[str, str] = field(default_factory=dict)
    version: int = 6

    def set(self, scope: str, **values: Any) -> None:
        """Python's integers and flags are stored as int32 and int8, and its floats as float32."""
        kinds = {bool: np.int8, int: np.int32 if self.version >= 4 else np.int16, float: np.float32}
        for name, value in values.items():
            self.variables[f"{scope}/{name}".lstrip("/")] = np.array(value, kinds.get(type(value)))

    def serialized(self) -> bytes:
        variables = dict(self.variables)
        if self.version < 3:
            variables |= {alias: variables[name] for alias, name in self.aliases.items()}
        parts = [struct.pack("<I", self.version)]
        if self.version >= 2:
            parts += [_string(self.spec), struct.pack("<I", self.revision)]
        parts.append(struct.pack("<I", len(variables)))
        for name, value in variables.items():
            sizes = (DTYPES.index(value.dtype.name), value.nbytes)
            sizes = sizes if self.version >= 4 else (value.itemsize, value.size)
            header = struct.pack(f"<B{value.ndim}IBI", value.ndim, *value.shape, *sizes)
            parts += [_string(name), header, value.tobytes()]
        if self.version >= 3:
            parts.append(struct.pack("<I", len(self.aliases)))
            parts += [_string(alias) + _string(name) for alias, name in self.aliases.items()]
        return b"".join(parts)

    def contents(self) -> dict[str, bytes]:
        def encoded(value: Any) -> bytes:
            if isinstance(value, bytes):
                return value
            return (value if isinstance(value, str) else json.dumps(value)).encode()

        files = {name: encoded(value) for name, value in self.files.items()}
        return {"model.bin": self.serialized(), **files}

    def write(self, folder: Path) -> str:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.contents().items():
            (folder / name).write_bytes(content)
        return str(folder)

    def quantize(self, dtype: str) -> Variables:
        """Stores the weights as the converters do, and returns the values that they stand for."""
        exact = dict(self.variables)
        for name, value in exact.items():
            if dtype == "float16" and value.ndim > 0:
                self.variables[name] = value.astype(np.float16)
                exact[name] = self.variables[name].astype(np.float32)
            elif dtype == "bfloat16" and value.ndim > 0:
                self.variables[name] = (value.view(np.uint32) >> 16).astype(np.uint16)
                exact[name] = (value.view(np.uint32) >> 16 << 16).view(np.float32)
            elif dtype.startswith("int") and name.endswith("/weight"):
                rows = np.abs(value).max(tuple(range(1, value.ndim)), keepdims=True)
                scale = np.array(127 / rows if dtype == "int8" else 1024 / rows.max(), np.float32)
                self.variables[name] = np.rint(value * scale).astype(dtype)
                self.variables[f"{name}_scale"] = scale.squeeze()
                exact[name] = self.variables[name].astype(np.float32) / scale
        return exact


class _Converter:
    def __init__(self, folder: Path, name: str, spec: str, revision: int) -> None:
        self.weights = Weights(seed=0)
        self.original = str(write_model(folder, name, weights=self.weights))
        self.config: Json = json.loads((folder / "config.json").read_text())
        self.model = ModelBin(spec, revision, {}, {})
        files = RECIPES[name].tokenizer()
        ids = files.get("vocab.json") or files["tokenizer.json"]["model"]["vocab"]
        added = files.get("tokenizer.json", {}).get("added_tokens", [])
        ids = ids | {token["content"]: token["id"] for token in added}
        self.tokens = sorted(ids, key=ids.__getitem__)

    def linear(self, scope: str, *modules: str) -> None:
        parts = [self.weights[f"{module}.weight"] for module in modules]
        self.model.set(scope, weight=np.concatenate(parts))
        if any(f"{module}.bias" in self.weights for module in modules):
            pairs = zip(modules, parts, strict=True)
            biases = [self.weights.get(f"{m}.bias", np.zeros(len(p), "f4")) for m, p in pairs]
            self.model.set(scope, bias=np.concatenate(biases))

    def norm(self, scope: str, module: str) -> None:
        self.model.set(scope, gamma=self.weights[f"{module}.weight"])
        if f"{module}.bias" in self.weights:
            self.model.set(scope, beta=self.weights[f"{module}.bias"])

    def self_attention(self, scope: str, module: str, output: str) -> None:
        self.linear(f"{scope}/linear_0", *(f"{module}.{part}_proj" for part in "qkv"))
        self.linear(f"{scope}/linear_1", f"{module}.{output}")

    def bart_layers(self, stack: str) -> None:
        self.model.set(stack, num_heads=self.config[f"{stack}_attention_heads"])
        for index in range(self.config[f"{stack}_layers"]):
            scope, layer = f"{stack}/layer_{index}", f"model.{stack}.layers.{index}"
            self.self_attention(f"{scope}/self_attention", f"{layer}.self_attn", "out_proj")
            self.norm(f"{scope}/self_attention/layer_norm", f"{layer}.self_attn_layer_norm")
            self.linear(f"{scope}/ffn/linear_0", f"{layer}.fc1")
            self.linear(f"{scope}/ffn/linear_1", f"{layer}.fc2")
            self.norm(f"{scope}/ffn/layer_norm", f"{layer}.final_layer_norm")
            if stack == "decoder":
                cross = f"{layer}.encoder_attn"
                self.linear(f"{scope}/attention/linear_0", f"{cross}.q_proj")
                self.linear(f"{scope}/attention/linear_1", f"{cross}.k_proj", f"{cross}.v_proj")
                self.linear(f"{scope}/attention/linear_2", f"{cross}.out_proj")
                self.norm(f"{scope}/attention/layer_norm", f"{cross}_layer_norm")


def marian(folder: Path) -> tuple[str, ModelBin]:
    """Each of these writes a tiny checkpoint to `folder`, and returns that and its conversion."""
    source = _Converter(folder, "marian", "TransformerSpec", 7)
    model, width = source.model, source.config["d_model"]
    angles = np.arange(128)[:, None] / 10000 ** (np.arange(0, width, 2) / width)
    positions = np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
    for stack in ("encoder", "decoder"):
        source.bart_layers(stack)
        model.set(stack, pre_norm=False, activation=SILU, scale_embeddings=True)
    source.linear("decoder/embeddings", "model.shared")
    model.set("decoder/position_encodings", encodings=positions)
    model.set("decoder/projection", bias=source.weights["final_logits_bias"][0])
    model.aliases = {
        "decoder/projection/weight": "decoder/embeddings/weight",
        "encoder/embeddings_0/weight": "decoder/embeddings/weight",
        "encoder/position_encodings/encodings": "decoder/position_encodings/encodings",
    }
    model.files = {
        "config.json": {"decoder_start_token": "<pad>", "add_source_eos": True},
        "shared_vocabulary.json": source.tokens,
    }
    return source.original, model


def llama(folder: Path) -> tuple[str, ModelBin]:
    source = _Converter(folder, "llama", "TransformerDecoderSpec", 8)
    model, config = source.model, source.config
    model.set("decoder", num_heads=config["num_attention_heads"], activation=SILU)
    model.set("decoder", scale_embeddings=False)
    for index in range(config["num_hidden_layers"]):
        scope, layer = f"decoder/layer_{index}", f"model.layers.{index}"
        attention = f"{scope}/self_attention"
        source.self_attention(attention, f"{layer}.self_attn", "o_proj")
        model.set(attention, num_heads_kv=config["num_key_value_heads"], rotary_dim=0)
        model.set(attention, rotary_interleave=False, rotary_base=config["rope_theta"])
        source.norm(f"{attention}/layer_norm", f"{layer}.input_layernorm")
        for name, part in (("0", "gate"), ("0_noact", "up"), ("1", "down")):
            source.linear(f"{scope}/ffn/linear_{name}", f"{layer}.mlp.{part}_proj")
        source.norm(f"{scope}/ffn/layer_norm", f"{layer}.post_attention_layernorm")
    source.norm("decoder/layer_norm", "model.norm")
    source.linear("decoder/embeddings", "model.embed_tokens")
    model.aliases = {"decoder/projection/weight": "decoder/embeddings/weight"}
    model.files = {
        "config.json": {"layer_norm_epsilon": config["rms_norm_eps"]},
        "vocabulary.json": source.tokens,
    }
    return source.original, model


def whisper(folder: Path) -> tuple[str, ModelBin]:
    source = _Converter(folder, "whisper", "WhisperSpec", 3)
    model, generation = source.model, RECIPES["whisper"].generation
    for stack in ("encoder", "decoder"):
        source.bart_layers(stack)
        source.norm(f"{stack}/layer_norm", f"model.{stack}.layer_norm")
        positions = source.weights[f"model.{stack}.embed_positions.weight"]
        model.set(f"{stack}/position_encodings", encodings=positions)
    for name in ("conv1", "conv2"):
        source.linear(f"encoder/{name}", f"model.encoder.{name}")
    model.set("decoder", activation=GELU, scale_embeddings=False)
    source.linear("decoder/embeddings", "model.decoder.embed_tokens")
    model.aliases = {"decoder/projection/weight": "decoder/embeddings/weight"}
    # The empty token marks a multilingual model. It stands in for one that is never generated.
    source.tokens[generation["suppress_tokens"][0]] = ""
    model.files = {
        "config.json": {
            "alignment_heads": generation["alignment_heads"],
            "suppress_ids": generation["suppress_tokens"],
            "suppress_ids_begin": generation["begin_suppress_tokens"],
            "lang_ids": list(generation["lang_to_id"].values()),
        },
        "vocabulary.txt": "".join(f"{token}\n" for token in source.tokens),
    }
    return source.original, model
