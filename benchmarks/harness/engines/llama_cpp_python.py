"""llama.cpp, through the C functions that llama-cpp-python binds: a call and an argmax a token."""

import ctypes
import logging
import math
from importlib.metadata import version
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

from harness.job import THREADS, Job, Loaded, Settings, Tuning
from harness.machine import processor
from support.measures import token_log_probs
from support.resources import CACHE, model_folder

PACKAGES = dict.fromkeys(["generate", "prefill"], "llama-cpp-python")

_FILE_TYPES = {"int8": llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0, "int4": llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0}
_CACHE_TYPES = {"float16": llama_cpp.GGML_TYPE_F16, "float32": llama_cpp.GGML_TYPE_F32}
# llama.cpp rounds a context's size up to a multiple of this.
_CONTEXT_STEP = 256

logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)


def _check_native_build() -> None:
    llama_cpp.llama_backend_init()
    built_with = llama_cpp.llama_print_system_info().decode()
    features = {"avx2": "AVX2", "avx512f": "AVX512", "asimddp": "DOTPROD"}
    for ours, theirs in features.items():
        if (ours in processor()) != (f"{theirs} = 1" in built_with):
            raise RuntimeError(
                f"llama.cpp wasn't built for this processor ({built_with}); "
                "see Method in docs/performance.md"
            )


def _quantize(source: Path, path: Path, compute_type: str) -> None:
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = _FILE_TYPES[compute_type]
    if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(options)) != 0:
        raise RuntimeError(f"llama.cpp can't quantize {source}")


def _gguf(source: Path, compute_type: str) -> Path:
    path = CACHE / f"llama-cpp-{version('llama-cpp-python')}" / f"{source.name}-{compute_type}.gguf"
    if not path.exists():
        from harness.engines.gguf_file import write_gguf

        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        if compute_type == "float32":
            write_gguf(source, partial)
        else:
            _quantize(_gguf(source, "float32"), partial, compute_type)
        partial.rename(path)
    return path


def prepare(job: Job) -> str:
    _check_native_build()
    return str(_gguf(model_folder(job.model), job.compute_type))


def tuning(job: Job) -> Tuning:
    start = {"flash": True, "cache": "float16", "mapped": False, "micro-batch": 512}
    attention = [
        {"flash": flash, "cache": cache} for flash in (True, False) for cache in _CACHE_TYPES
    ]
    # A short prompt fits in any of these.
    sizes = (64, 128, 256) if job.task == "prefill" else ()
    return Tuning(start, [attention, [{"micro-batch": size} for size in sizes], [{"mapped": True}]])


class _Model:
    def __init__(self, path: str, settings: Settings) -> None:
        llama_cpp.llama_backend_init()
        options = llama_cpp.llama_model_default_params()
        mapped = settings["mapped"]
        options.load_mode = (
            llama_cpp.LLAMA_LOAD_MODE_MMAP if mapped else llama_cpp.LLAMA_LOAD_MODE_NONE
        )
        self._model = llama_cpp.llama_model_load_from_file(path.encode(), options)
        if not self._model:
            raise RuntimeError(f"llama.cpp can't load {path}")
        self._vocabulary = llama_cpp.llama_model_get_vocab(self._model)
        self._vocabulary_size = llama_cpp.llama_vocab_n_tokens(self._vocabulary)
        self._settings = settings
        self._contexts: dict[int, Any] = {}

    def generate(self, prompt: str, new_tokens: int) -> list[int]:
        """Greedily, with the end token barred."""
        pending, made = self._tokenize(prompt), []
        context = self._empty_context(len(pending) + new_tokens - 1)
        end = llama_cpp.llama_vocab_eos(self._vocabulary)
        for _ in range(new_tokens):
            tokens = (llama_cpp.llama_token * len(pending))(*pending)
            [logits] = self._decode(context, llama_cpp.llama_batch_get_one(tokens, len(tokens)), 1)
            logits[end] = -np.inf
            pending = [int(logits.argmax())]
            made += pending
        return made

    def generate_together(self, prompts: list[str], new_tokens: int) -> list[list[int]]:
        """Likewise, with a sequence for each prompt in every call of `llama_decode`."""
        pending = list(map(self._tokenize, prompts))
        made: list[list[int]] = [[] for _ in prompts]
        context = self._empty_context(max(map(len, pending)) + new_tokens - 1, len(prompts))
        end = llama_cpp.llama_vocab_eos(self._vocabulary)
        batch = llama_cpp.llama_batch_init(sum(map(len, pending)), 0, 1)
        positions = [0] * len(prompts)
        for _ in range(new_tokens):
            row = 0
            for sequence, tokens in enumerate(pending):
                for token in tokens:
                    batch.token[row], batch.pos[row] = token, positions[sequence]
                    batch.n_seq_id[row], batch.seq_id[row][0], batch.logits[row] = 1, sequence, 0
                    positions[sequence] += 1
                    row += 1
                batch.logits[row - 1] = 1
            batch.n_tokens = row
            logits = self._decode(context, batch, len(prompts))
            logits[:, end] = -np.inf
            pending = [[int(token)] for token in logits.argmax(1)]
            made = [old + new for old, new in zip(made, pending, strict=True)]
        llama_cpp.llama_batch_free(batch)
        return made

    def score(self, text: str) -> list[float]:
        token_ids = self._tokenize(text)
        tokens = (llama_cpp.llama_token * len(token_ids))(*token_ids)
        wanted = (ctypes.c_int8 * len(tokens))(*[1] * len(tokens))
        batch = llama_cpp.llama_batch_get_one(tokens, len(tokens))
        batch.logits = wanted
        logits = self._decode(self._empty_context(len(tokens)), batch, len(tokens))
        return list(token_log_probs(logits[:-1], token_ids[1:]))

    def _tokenize(self, text: str) -> list[int]:
        data = text.encode()
        tokens = (llama_cpp.llama_token * len(data))()
        count = llama_cpp.llama_tokenize(
            self._vocabulary, data, len(data), tokens, len(tokens), False, True
        )
        return list(tokens[:count])

    def _empty_context(self, tokens: int, sequences: int = 1) -> Any:
        """The smallest that holds the tokens. The one that the warm-up makes is used again."""
        size = math.ceil(tokens / _CONTEXT_STEP) * _CONTEXT_STEP * sequences
        if size not in self._contexts:
            options = llama_cpp.llama_context_default_params()
            options.n_ctx = options.n_batch = size
            options.n_seq_max = sequences
            options.kv_unified = self._settings.get("unified", False)
            options.n_ubatch = min(size, self._settings["micro-batch"])
            options.n_threads = options.n_threads_batch = THREADS
            options.flash_attn_type = int(self._settings["flash"])
            options.type_k = options.type_v = _CACHE_TYPES[self._settings["cache"]]
            self._contexts[size] = llama_cpp.llama_init_from_model(self._model, options)
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._contexts[size]), False)
        return self._contexts[size]

    def _decode(self, context: Any, batch: Any, outputs: int) -> Any:
        """A view of the logits, [outputs, vocabulary]."""
        if status := llama_cpp.llama_decode(context, batch):
            raise RuntimeError(f"llama_decode failed with status {status}")
        logits = llama_cpp.llama_get_logits(context)
        return np.ctypeslib.as_array(logits, (outputs, self._vocabulary_size))


def load(job: Job, folder: str, settings: Settings) -> Loaded:
    model = _Model(folder, settings)

    def run(prompts: list[str]) -> list[list[int]]:
        if (size := settings.get("batch")) is None:
            return [model.generate(prompt, job.new_tokens) for prompt in prompts]
        batches = (prompts[first : first + size] for first in range(0, len(prompts), size))
        return [ids for batch in batches for ids in model.generate_together(batch, job.new_tokens)]

    return Loaded(run, lambda texts: list(map(model.score, texts)))
