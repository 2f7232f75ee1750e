"""Model folders of every family with tiny random weights, made with NumPy alone."""

import json
from pathlib import Path

from support.tiny.recipes import POOLING_MODES, RECIPES, Recipe
from support.tiny.vocabularies import Files, Json
from support.tiny.weights import Weights, write_checkpoint, write_safetensors

__all__ = ["RECIPES", "write_model"]


def _write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def _overridden(values: Json, overrides: Json | None) -> Json:
    return {key: value for key, value in (values | (overrides or {})).items() if value is not None}


def _vocabulary_size(tokenizer: Files) -> int:
    if "vocab.json" in tokenizer:
        return len(tokenizer["vocab.json"])
    parts = tokenizer["tokenizer.json"]
    return max(len(parts["model"]["vocab"]), int(parts["added_tokens"][-1]["id"]) + 1)


def _write_sentence_modules(folder: Path, recipe: Recipe, width: int) -> None:
    kinds = ["Transformer", "Pooling", *recipe.modules]
    paths = {kind: f"{index}_{kind}" if index else "" for index, kind in enumerate(kinds)}
    modes = {f"pooling_mode_{key}": mode in recipe.pooling for mode, key in POOLING_MODES.items()}
    files: Files = {
        "modules.json": [
            {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for i, (kind, path) in enumerate(paths.items())
        ],
        "sentence_bert_config.json": {"max_seq_length": recipe.max_seq_length},
        "1_Pooling/config.json": {"word_embedding_dimension": width, **modes},
    }
    _write_files(folder, files)
    if "Dense" in paths:
        config = {"in_features": width, "out_features": 19, "bias": True}
        activation = {"activation_function": "torch.nn.modules.activation.Tanh"}
        _write_files(folder / paths["Dense"], {"config.json": config | activation})
        weights = Weights(seed=0)
        weights.linear("linear", 19, width)
        write_safetensors(folder / paths["Dense"] / "model.safetensors", weights)


def _feature_extractor(config: Json) -> Json:
    return {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "feature_size": config["num_mel_bins"],
        "chunk_length": 30,
        "hop_length": 160,
        "n_fft": 400,
        "sampling_rate": 16000,
    }


def write_model(
    folder: Path,
    name: str | Recipe,
    *,
    config: Json | None = None,
    generation: Json | None = None,
    seed: int = 0,
    weights: Weights | None = None,
) -> Path:
    """Writes the model that RECIPES has under `name`, or that of a recipe, and returns `folder`.

    `config` and `generation` override keys of config.json and generation_config.json, and None
    removes a key. Tensors take their shapes from the overridden config. They are drawn into
    `weights`, if that is given.
    """
    recipe = RECIPES[name] if isinstance(name, str) else name
    files = recipe.tokenizer()
    defaults = {"vocab_size": _vocabulary_size(files), "torch_dtype": recipe.dtype}
    config = files["config.json"] = _overridden(defaults | recipe.config, config)
    if recipe.task != "Encoder":
        token_ids = {key: value for key, value in config.items() if key.endswith("_token_id")}
        files["generation_config.json"] = _overridden(token_ids | recipe.generation, generation)
    if recipe.task == "Transcriber":
        files["preprocessor_config.json"] = _feature_extractor(config)
    _write_files(folder, files)

    weights = Weights(seed) if weights is None else weights
    recipe.tensors(weights, config)
    tensors = {recipe.prefix + key: tensor for key, tensor in weights.items()}
    write_checkpoint(folder, tensors, recipe.dtype, recipe.shards)
    if recipe.pooling:
        _write_sentence_modules(folder, recipe, len(weights["embeddings.LayerNorm.bias"]))
    return folder
