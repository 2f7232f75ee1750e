"""ONNX Runtime, on a published export of the model, after its own fusions and quantization."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from harness.engines.embedding import embedder
from harness.job import SPLITS, THREADS, Job, Loaded, Settings, Tuning
from support.resources import CACHE, MissingResourceError, model_folder

PACKAGES = {"embed": "onnxruntime"}

_EXPORTS = {"all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}


def _convert(job: Job, source: Path, folder: Path) -> None:
    from huggingface_hub import hf_hub_download
    from onnx import TensorProto
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    try:
        export = hf_hub_download(_EXPORTS[job.model], "onnx/model.onnx")
    except Exception as error:  # Each HTTP library under the hub's client has its own types.
        raise MissingResourceError(f"{_EXPORTS[job.model]} can't be downloaded: {error}") from error
    config = json.loads((source / "config.json").read_text())
    model = optimize_model(export, "bert", config["num_attention_heads"], config["hidden_size"])
    if model.get_fused_operator_statistics()["Attention"] != config["num_hidden_layers"]:
        raise RuntimeError("ONNX Runtime left some attention unfused, which would slow it down")
    path = folder / "model.onnx"
    model.save_model_to_file(str(path))
    if job.compute_type == "int8":
        # Without reduce_range, its sums saturate on processors that lack VNNI.
        options = {"DefaultTensorType": TensorProto.FLOAT}
        quantize_dynamic(path, path, per_channel=True, reduce_range=True, extra_options=options)
    shutil.copy(source / "tokenizer.json", folder)


def prepare(job: Job) -> str:
    source = model_folder(job.model)
    folder = CACHE / f"onnxruntime-{version('onnxruntime')}" / f"{source.name}-{job.compute_type}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        partial.mkdir(parents=True, exist_ok=True)
        _convert(job, source, partial)
        partial.rename(folder)
    return str(folder)


def tuning(job: Job) -> Tuning:
    batches = [{"batch": size} for size in (1, 2, 4, 8, 16, 32)]
    return Tuning({"workers": THREADS, "batch": 8}, [SPLITS, batches, SPLITS])


def load(job: Job, folder: str, settings: Settings) -> Loaded:
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS // settings["workers"]
    session = onnxruntime.InferenceSession(
        f"{folder}/model.onnx", options, providers=["CPUExecutionProvider"]
    )

    def hidden_states(token_ids: list[list[int]]) -> Any:
        lengths = np.array([len(ids) for ids in token_ids])
        mask = np.arange(lengths.max()) < lengths[:, None]
        padded = np.zeros(mask.shape, np.int64)
        padded[mask] = np.concatenate(token_ids)
        inputs = {
            "input_ids": padded,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(padded),
        }
        return session.run(["last_hidden_state"], inputs)[0]

    return embedder(hidden_states, tokenizer, settings["batch"], settings["workers"])
