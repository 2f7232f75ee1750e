"""PyTorch and Transformers, with all inputs in one batch.

| Setting          | Decodes with                                                              |
|------------------|---------------------------------------------------------------------------|
| generate         | `generate`, as it is                                                      |
| static generate  | `generate` with a static cache, which compiles the step into a CUDA graph |
| graph            | A static cache, and a bare loop that replays one CUDA graph for each step |
| compiled graph   | The same, of a step that `torch.compile` has fused                        |

On a CPU, where the harness is tested, there are no graphs.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import transformers

from harness.gpu.peer_inputs import WHISPER_PROMPT, PeerInputs
from harness.gpu.work import Loaded, Order, Row, Tokens

_CLASSES = {
    "translate": "AutoModelForSeq2SeqLM",
    "transcribe": "AutoModelForSpeechSeq2Seq",
    "generate": "AutoModelForCausalLM",
}

# From the encoder's output, if there is one, and the prompts to the new tokens.
Decode = Callable[[Any, Any], Any]


def _arguments(encoded: Any, tokens: Any) -> dict[str, Any]:
    if encoded is None:
        return {"input_ids": tokens}
    return {"encoder_outputs": encoded, "decoder_input_ids": tokens}


def _by_generate(model: Any, row: Row, static: bool) -> Decode:
    options: dict[str, Any] = {"num_beams": row.beam_size, "do_sample": False}
    options |= {"min_new_tokens": row.new_tokens, "max_new_tokens": row.new_tokens}
    options |= {"cache_implementation": "static"} if static else {}

    def decode(encoded: Any, prompts: Any) -> Any:
        # Whisper's own method adds the bookkeeping of long recordings, which isn't needed here.
        generate = transformers.GenerationMixin.generate
        return generate(model, **_arguments(encoded, prompts), **options)[:, prompts.shape[1] :]

    return decode


class _GreedyLoop:
    """It never waits for the device, and applies no rules to the logits."""

    def __init__(self, model: Any, row: Row, compiled: bool) -> None:
        self._model = model
        self._new_tokens = row.new_tokens
        self._compiled = compiled
        self._cache: Any = None
        self._advance: Callable[[], Any] | None = None
        self._tokens = torch.zeros((row.inputs, 1), dtype=torch.long, device=model.device)
        # Transformers has renamed it.
        old_name = "past_key_values" in inspect.signature(model.forward).parameters
        self._cache_name = "past_key_values" if old_name else "cache"

    def __call__(self, encoded: Any, prompts: Any) -> Any:
        if self._cache is None:
            self._cache = self._new_cache(encoded, prompts.shape[1] + self._new_tokens)
            self._read(encoded, prompts)
            self._advance = self._captured(lambda: self._read(encoded, self._tokens))
        assert self._advance
        self._cache.reset()
        self._read(encoded, prompts)
        columns = [self._tokens.clone()]
        for _ in range(self._new_tokens - 1):
            self._advance()
            columns.append(self._tokens.clone())
        return torch.cat(columns, dim=1)

    def _new_cache(self, encoded: Any, length: int) -> Any:
        config = self._model.config.get_text_config(decoder=True)
        own = transformers.StaticCache(config=config, max_cache_len=length)
        if encoded is None:
            return own
        source = transformers.StaticCache(config=config, max_cache_len=encoded[0].shape[1])
        return transformers.EncoderDecoderCache(own, source)

    def _read(self, encoded: Any, tokens: Any) -> None:
        """After the prompts, the encoder's output is read from the cache alone."""
        arguments = _arguments(encoded, tokens) | {self._cache_name: self._cache}
        logits = self._model(**arguments, use_cache=True).logits
        self._tokens.copy_(logits[:, -1:].argmax(dim=-1))

    def _captured(self, step: Callable[[], Any]) -> Callable[[], Any]:
        if self._compiled:
            step = torch.compile(step, dynamic=False)
        if self._model.device.type == "cpu":
            return step
        # Compiling, and the libraries' first calls, must happen before the capture.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                step()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        replay: Callable[[], Any] = graph.replay
        return replay


def _starter(model: Any, row: Row, inputs: PeerInputs) -> Callable[[], tuple[Any, Any]]:
    """Gives the encoder's output and the decoder's prompts."""

    def on_device(values: Any) -> Any:
        return torch.as_tensor(values, device=model.device)

    if row.task == "generate":
        return lambda: (None, on_device(inputs.token_ids()))
    encode = model.get_encoder()
    if row.task == "translate":
        starts = [[model.config.decoder_start_token_id]] * row.inputs
        return lambda: (encode(on_device(inputs.token_ids())), on_device(starts))
    features = inputs.featurizer(str(model.device))
    starts = [list(map(inputs.tokenizer.token_to_id, WHISPER_PROMPT))] * row.inputs
    return lambda: (encode(on_device(features()).to(model.dtype)), on_device(starts))


def load(order: Order) -> Loaded:
    row = order.row
    torch.set_grad_enabled(False)
    # PyTorch calls AMD's GPUs cuda too.
    device = torch.device(order.device.replace("hip", "cuda"))
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    model_class = getattr(transformers, _CLASSES[row.task])
    model = model_class.from_pretrained(order.folder, dtype=torch.float16).to(device).eval()
    # It would keep T5's widest products in float32, which is slower.
    for parameter in model.parameters():
        parameter.data = parameter.data.half()
    inputs = PeerInputs(order)
    start = _starter(model, row, inputs)
    decode = (
        _GreedyLoop(model, row, compiled=order.setting == "compiled graph")
        if order.setting.endswith("graph")
        else _by_generate(model, row, static=order.setting == "static generate")
    )

    def run() -> Tokens:
        return inputs.decoded(decode(*start()).tolist())

    def copier(size: int) -> Callable[[], Any]:
        source, target = torch.zeros((2, size), dtype=torch.uint8, device=device)
        return lambda: (target.copy_(source), torch.cuda.synchronize())

    release = f"transformers {transformers.__version__}, torch {torch.__version__}"
    return Loaded(run, release, copier if device.type == "cuda" else None)
