"""Tiny classifiers and CTC models with random weights, made with NumPy alone."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from support.tiny import RECIPES, write_model
from support.tiny.vocabularies import Json
from support.tiny.weights import Weights, write_safetensors

LETTERS = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ETAOINSH'"]


def write_classifier(folder: Path, labels: Sequence[str], **config: object) -> tuple[Path, Weights]:
    """A BERT, and its weights."""
    recipe, weights = RECIPES["bert"], Weights(seed=0)
    width = recipe.config["hidden_size"]
    weights.linear("pooler.dense", width, width)
    weights.linear("classifier", len(labels), width)
    head = {"architectures": ["BertForSequenceClassification"], "id2label": dict(enumerate(labels))}
    recipe = replace(recipe, config=recipe.config | head | config)
    return write_model(folder, recipe, weights=weights), weights


def _convolution(weights: Weights, name: str, outputs: int, channels: int, taps: int) -> None:
    weights.add(f"{name}.weight", outputs, channels, taps, scale=1.5 / (channels * taps) ** 0.5)


def _feed_forward(weights: Weights, name: str, config: Json, gain: float) -> None:
    width, inner = config["hidden_size"], config["intermediate_size"]
    weights.linear(f"{name}.intermediate_dense", inner, width)
    weights.linear(f"{name}.output_dense", width, inner, gain=gain)


def _wav2vec2(weights: Weights, config: Json, context: float) -> None:
    width, channels = config["hidden_size"], 1
    for index, (size, taps) in enumerate(
        zip(config["conv_dim"], config["conv_kernel"], strict=True)
    ):
        _convolution(weights, f"feature_extractor.conv_layers.{index}.conv", size, channels, taps)
        weights.norm(f"feature_extractor.conv_layers.{index}.layer_norm", size)
        channels = size
    weights.norm("feature_projection.layer_norm", channels)
    weights.linear("feature_projection.projection", width, channels)
    weights.add("encoder.pos_conv_embed.conv.weight_g", 1, 1, 6, scale=context)
    weights.add("encoder.pos_conv_embed.conv.weight_v", width, width // 2, 6, scale=1)
    weights.add("encoder.pos_conv_embed.conv.bias", width, scale=0.1)
    for part in ("q", "k", "v", "out"):
        weights.linear(f"encoder.layers.0.attention.{part}_proj", width, width, gain=context)
    _feed_forward(weights, "encoder.layers.0.feed_forward", config, gain=1)
    for name in ("layers.0.layer_norm", "layers.0.final_layer_norm", "layer_norm"):
        weights.norm(f"encoder.{name}", width)


def _wav2vec2_bert(weights: Weights, config: Json, context: float) -> None:
    width, layer, adapter = config["hidden_size"], "encoder.layers.0", "adapter.layers.0"
    weights.norm("feature_projection.layer_norm", 160)
    weights.linear("feature_projection.projection", width, 160)
    for name in (f"{layer}.ffn1", f"{layer}.ffn2", f"{adapter}.ffn"):
        _feed_forward(weights, name, config, gain=1)
        weights.norm(f"{name}_layer_norm", width)
    for name in (f"{layer}.self_attn", f"{adapter}.self_attn"):
        weights.norm(f"{name}_layer_norm", width)
        for part in ("q", "k", "v", "out", "pos"):
            weights.linear(f"{name}.linear_{part}", width, width, gain=context, bias=part != "pos")
    weights.table(f"{layer}.self_attn.distance_embedding", 73, width // 2)
    for name in ("u", "v"):
        weights.add(f"{layer}.self_attn.pos_bias_{name}", 2, width // 2, scale=0.5)
    _convolution(weights, f"{layer}.conv_module.pointwise_conv1", 2 * width, width, 1)
    _convolution(weights, f"{layer}.conv_module.depthwise_conv", width, 1, 31)
    _convolution(weights, f"{layer}.conv_module.pointwise_conv2", width, width, 1)
    for name in ("conv_module.layer_norm", "conv_module.depthwise_layer_norm", "final_layer_norm"):
        weights.norm(f"{layer}.{name}", width)
    weights.norm(f"{adapter}.residual_layer_norm", width)
    for name in (f"{adapter}.residual_conv", f"{adapter}.self_attn_conv"):
        _convolution(weights, name, 2 * width, width, 3)
        weights.add(f"{name}.bias", 2 * width, scale=0.1)


def write_ctc_model(folder: Path, family: str, *, context: float = 1, **changes: object) -> Path:
    """With no `context`, each frame of a Wav2Vec2 that normalizes by layer hears only itself."""
    config: Json = {"model_type": family, "vocab_size": len(LETTERS), "hidden_size": 20}
    config |= {"intermediate_size": 27, "num_attention_heads": 2, "num_hidden_layers": 1}
    if family == "wav2vec2":
        config |= {"conv_dim": [7, 9, 11], "conv_kernel": [10, 9, 9], "conv_stride": [5, 8, 8]}
        config |= {"num_conv_pos_embeddings": 6, "num_conv_pos_embedding_groups": 2}
    else:
        config |= {"add_adapter": True}
    weights = Weights(seed=0)
    (_wav2vec2 if family == "wav2vec2" else _wav2vec2_bert)(weights, config, context)
    weights.linear("lm_head", len(LETTERS), config["hidden_size"])
    weights["lm_head.bias"][[0, 4]] += 1  # blanks and spaces
    folder.mkdir(exist_ok=True)
    write_safetensors(folder / "model.safetensors", weights)
    for name, content in {
        "config.json": config | changes,
        "vocab.json": {letter: index for index, letter in enumerate(LETTERS)},
        "preprocessor_config.json": {"sampling_rate": 16000, "do_normalize": context > 0},
    }.items():
        (folder / name).write_text(json.dumps(content))
    return folder
