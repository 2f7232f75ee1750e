"""Treadle, which gets no tuning."""

import warnings
from collections.abc import Callable
from typing import Any

import treadle
import treadle.array as xp
from harness.gpu.work import Loaded, Order, Tokens


def _runner(order: Order) -> Callable[[], Tokens]:
    row = order.row
    loading: dict[str, Any] = {"device": order.device, "compute_type": "float16"}
    decoding: dict[str, Any] = {"beam_size": row.beam_size}
    decoding |= {"min_new_tokens": row.new_tokens, "max_new_tokens": row.new_tokens}
    if row.task == "transcribe":
        transcriber = treadle.Transcriber(order.folder, **loading)
        recording = row.windows().ravel()
        decoding |= {"language": "en", "temperature": 0, "timestamps": False, "skip_silence": False}
        return lambda: [
            part.token_ids for part in transcriber.transcribe(recording, **decoding).segments
        ]
    texts = row.texts()
    if row.task == "translate":
        translator = treadle.Translator(order.folder, **loading)
        return lambda: [result.token_ids for result in translator.translate(texts, **decoding)]
    generator = treadle.Generator(order.folder, **loading)
    return lambda: [result.token_ids for result in generator.generate(texts, **decoding)]


def load(order: Order) -> Loaded:
    def copier(size: int) -> Callable[[], None]:
        source = xp.zeros(size // 4, device=order.device, dtype=xp.float32)

        def copy() -> None:
            xp.asarray(source, copy=True)
            treadle.synchronize(order.device)

        return copy

    warnings.filterwarnings("ignore", ".*cut short")
    return Loaded(_runner(order), f"treadle {treadle.__version__}", copier)
