"""What the peers take in place of texts and samples."""

from collections.abc import Callable
from typing import Any

from tokenizers import Tokenizer

from harness.gpu.work import Order, Tokens
from support.resources import SAMPLE_RATE

WHISPER_PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


class PeerInputs:
    def __init__(self, order: Order) -> None:
        self.tokenizer = Tokenizer.from_file(f"{order.folder}/tokenizer.json")
        self._order = order
        self._texts = order.row.texts()

    def token_ids(self) -> Tokens:
        return [text.ids for text in self.tokenizer.encode_batch(self._texts)]

    def featurizer(self, device: str) -> Callable[[], Any]:
        """Gives float32 [windows, mel bins, frames], whose spectra the device computes."""
        from transformers import WhisperFeatureExtractor

        extract = WhisperFeatureExtractor.from_pretrained(self._order.folder)
        windows = list(self._order.row.windows())
        options = {"sampling_rate": SAMPLE_RATE, "device": device, "return_tensors": "np"}
        return lambda: extract(windows, **options).input_features

    def decoded(self, tokens: Tokens) -> Tokens:
        """Makes the texts, as Treadle does, and returns the tokens."""
        self.tokenizer.decode_batch(tokens)
        return tokens
