"""Writes a Llama or GPT-2 checkpoint as a float32 GGUF file, for llama.cpp."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from safetensors.torch import load_file

from support.resources import Floats

Config = dict[str, Any]
Tensors = dict[str, Floats]


def _pair_halves(weight: Floats, heads: int) -> Floats:
    """Transformers rotates row i of a head with row i + half; llama.cpp, row 2i with 2i + 1."""
    halves = weight.reshape(heads, 2, -1, weight.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(weight.shape)


def _llama(writer: Any, config: Config, tensors: Tensors) -> Iterator[tuple[str, Floats]]:
    writer.add_tokenizer_pre("smollm")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in tensors.items():
        heads = rotated.get(name.split(".")[-2])
        yield name, _pair_halves(tensor, heads) if heads else tensor


def _gpt2(writer: Any, config: Config, tensors: Tensors) -> Iterator[tuple[str, Floats]]:
    writer.add_tokenizer_pre("gpt-2")
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    for name, tensor in tensors.items():
        if not name.endswith(".attn.bias"):  # the causal mask
            # Its layers keep their weights as [inputs, outputs].
            yield name, tensor.T if name.startswith("h.") else tensor


def _add_vocabulary(writer: Any, config: Config, tokenizer: Config) -> None:
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def write_gguf(source: Path, path: Path) -> None:
    config = json.loads((source / "config.json").read_text("utf-8"))
    family = config["model_type"]
    convert, architecture, layers_key = {
        "llama": (_llama, gguf.MODEL_ARCH.LLAMA, "num_hidden_layers"),
        "gpt2": (_gpt2, gguf.MODEL_ARCH.GPT2, "n_layer"),
    }[family]
    stored = load_file(source / "model.safetensors")
    tensors = {name: tensor.float().numpy() for name, tensor in stored.items()}
    names = gguf.get_tensor_name_map(architecture, config[layers_key])

    writer = gguf.GGUFWriter(path, family)
    writer.add_block_count(config[layers_key])
    _add_vocabulary(writer, config, json.loads((source / "tokenizer.json").read_text("utf-8")))
    for name, tensor in convert(writer, config, tensors):
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), np.ascontiguousarray(tensor))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
