"""CTranslate2, with all inputs in one batch. Its converter needs Transformers."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctranslate2

from harness.gpu.peer_inputs import WHISPER_PROMPT, PeerInputs
from harness.gpu.work import Loaded, Order, Row, Tokens


def _text_runner(model: Any, row: Row, inputs: PeerInputs) -> Callable[[], Tokens]:
    tokenizer = inputs.tokenizer

    def pieces() -> list[list[str]]:
        return [list(map(tokenizer.id_to_token, ids)) for ids in inputs.token_ids()]

    def translate() -> Tokens:
        lengths = {"min_decoding_length": row.new_tokens, "max_decoding_length": row.new_tokens}
        results = model.translate_batch(pieces(), beam_size=row.beam_size, **lengths)
        return [list(map(tokenizer.token_to_id, result.hypotheses[0])) for result in results]

    def generate() -> Tokens:
        lengths = {"min_length": row.new_tokens, "max_length": row.new_tokens}
        results = model.generate_batch(pieces(), include_prompt_in_result=False, **lengths)
        return [result.sequences_ids[0] for result in results]

    return translate if row.task == "translate" else generate


def _speech_runner(model: Any, row: Row, inputs: PeerInputs, device: str) -> Callable[[], Tokens]:
    features = inputs.featurizer(device)
    end = inputs.tokenizer.token_to_id("<|endoftext|>")

    def transcribe() -> Tokens:
        results = model.generate(
            ctranslate2.StorageView.from_array(features()),
            [WHISPER_PROMPT] * row.inputs,
            beam_size=row.beam_size,
            max_length=2 * row.new_tokens,  # it generates up to half
            suppress_tokens=[-1, end],
        )
        return [result.sequences_ids[0] for result in results]

    return transcribe


def load(order: Order) -> Loaded:
    row = order.row
    kind, _, index = order.device.replace("hip", "cuda").partition(":")
    options: dict[str, Any] = {"device": kind, "device_index": int(index or 0)}
    # It has no float16 on a CPU, where the harness is tested.
    options["compute_type"] = "float32" if kind == "cpu" else "float16"
    model_class = {
        "translate": ctranslate2.Translator,
        "transcribe": ctranslate2.models.Whisper,
        "generate": ctranslate2.Generator,
    }[row.task]
    with tempfile.TemporaryDirectory(dir=Path(order.folder).parent) as converted:
        converter = ctranslate2.converters.TransformersConverter(order.folder, load_as_float16=True)
        converter.convert(converted, quantization="float16", force=True)
        model = model_class(converted, **options)
    inputs = PeerInputs(order)
    run = (
        _speech_runner(model, row, inputs, kind if kind == "cpu" else f"cuda:{index or 0}")
        if row.task == "transcribe"
        else _text_runner(model, row, inputs)
    )
    return Loaded(lambda: inputs.decoded(run()), f"ctranslate2 {ctranslate2.__version__}")
