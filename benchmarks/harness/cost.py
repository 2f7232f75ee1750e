"""The least work that a task takes, counted from the model's config and the numbers of tokens.

Only matrix products and attention are counted, with a multiplication and an addition as two
operations. Padding, scales and activations are left out.
"""

import json
from dataclasses import dataclass

from harness.job import Job
from support.resources import model_folder

_WEIGHT_BYTES = {"float32": 4, "int8": 1, "int4": 0.5}
_CACHE_BYTES = 2


@dataclass(frozen=True)
class Cost:
    operations: float = 0
    bytes_read: float = 0  # of weights and cache, by one stream

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.operations + other.operations, self.bytes_read + other.bytes_read)


class Transformer:
    """A model whose encoder and decoder, if it has both, are of one size."""

    def __init__(self, job: Job) -> None:
        config = json.loads((model_folder(job.model) / "config.json").read_text())

        def size(*names: str, default: int = 0) -> int:
            return int(next((config[name] for name in names if config.get(name)), default))

        width = size("d_model", "hidden_size", "n_embd")
        heads = size("num_heads", "num_attention_heads", "n_head", "decoder_attention_heads")
        head_width = size("d_kv", "head_dim", default=width // heads)
        inner_width = size("d_ff", "intermediate_size", "decoder_ffn_dim", default=4 * width)
        gated = config["model_type"] == "llama" or "gated" in config.get("feed_forward_proj", "")
        layers = size("num_layers", "num_hidden_layers", "n_layer", "decoder_layers")

        # Each of these is over all the layers.
        self._query_values = layers * heads * head_width
        self._cache_values = 2 * layers * size("num_key_value_heads", default=heads) * head_width
        self._query_and_output_weights = 2 * width * self._query_values
        self._key_and_value_weights = width * self._cache_values
        self._layer_weights = (
            self._query_and_output_weights
            + self._key_and_value_weights
            + layers * (3 if gated else 2) * width * inner_width
        )
        self._head_weights = width * config["vocab_size"]
        self._width, self._mel_bands = width, size("num_mel_bins")
        self._job = job

    def encode(self, tokens: int) -> Cost:
        return self._products(self._layer_weights, tokens) + self._attention(tokens, tokens)

    def continue_prompt(self, prompt_tokens: int, new_tokens: int) -> Cost:
        """The prompt gives the first new token, and each of the others takes a step."""
        cost = self._products(self._layer_weights, prompt_tokens)
        cost += self._attention(prompt_tokens, (prompt_tokens + 1) / 2)
        cost += self._sensitive_products(self._head_weights, 1)
        return sum((self._step(1, prompt_tokens + made) for made in range(1, new_tokens)), cost)

    def translate(self, source_tokens: int, steps: int) -> Cost:
        cost = self.encode(source_tokens)
        cost += self._products(self._key_and_value_weights, source_tokens)
        for step in range(steps):
            beams = self._job.beam_size if step else 1
            cost += self._step(beams, step + 1) + self._attention(beams, source_tokens)
            cost += self._products(self._query_and_output_weights, beams)
        return cost

    def transcribe_window(self, steps: int) -> Cost:
        """Two convolutions of width 3 take 3,000 frames to 1,500 positions."""
        cost = self._products(3 * self._mel_bands * self._width, 3000)
        cost += self._products(3 * self._width * self._width, 1500)
        return cost + self.translate(1500, steps)

    def _step(self, rows: int, keys: int) -> Cost:
        projection = self._width * self._query_values + self._key_and_value_weights
        cost = self._products(self._layer_weights - projection, rows) + self._attention(rows, keys)
        return cost + self._sensitive_products(projection + self._head_weights, rows)

    def _sensitive_products(self, weights: int, rows: int) -> Cost:
        """With weights that an int4 model keeps in int8."""
        return Cost(2 * weights * rows, weights * max(_WEIGHT_BYTES[self._job.compute_type], 1))

    def _products(self, weights: int, rows: int) -> Cost:
        return Cost(2 * weights * rows, weights * _WEIGHT_BYTES[self._job.compute_type])

    def _attention(self, rows: int, keys: float) -> Cost:
        """The rows share one reading of the cache."""
        return Cost(4 * rows * keys * self._query_values, keys * self._cache_values * _CACHE_BYTES)
