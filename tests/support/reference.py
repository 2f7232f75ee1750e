"""Transformers in float32, answering in the terms of Treadle's results.

PyTorch is imported, and a model loaded, only when a question is first asked.
"""

import json
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from support.memo import Answer, memoized
from support.resources import SAMPLE_RATE, Floats, model_folder

_MODEL_CLASSES = {
    "bart": "AutoModelForSeq2SeqLM",
    "marian": "AutoModelForSeq2SeqLM",
    "t5": "AutoModelForSeq2SeqLM",
    "whisper": "AutoModelForSpeechSeq2Seq",
    **dict.fromkeys(
        ["bloom", "gemma2", "gemma4_text", "gpt2", "gpt_neox", "gptj", "llama", "mamba", "qwen3"],
        "AutoModelForCausalLM",
    ),
}


class Reference:
    """One model folder. Each method takes a list of inputs and gives an answer for each."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.family = json.loads((folder / "config.json").read_text())["model_type"]

    @cached_property
    def model(self) -> Any:
        import torch
        import transformers

        loader = getattr(transformers, _MODEL_CLASSES.get(self.family, "AutoModel"))
        model, report = loader.from_pretrained(
            self.folder, dtype=torch.float32, output_loading_info=True
        )
        # Transformers would fill these with random numbers. No answer uses BERT's pooler.
        missing = [key for key in report["missing_keys"] if not key.startswith("pooler.")]
        if missing:
            raise ValueError(f"{self.folder} lacks the weights {missing}")
        return model.eval().requires_grad_(False)

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(self.folder)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return tokenizer

    def forward(self, texts: list[str]) -> list[Answer]:
        """`token_ids`, and `values`: a decoder's logits or an encoder's last hidden states."""
        answers = []
        for text in texts:
            ids = self.tokenizer(text, return_tensors="pt").input_ids
            values = self.model(ids)[0]
            answers.append({"token_ids": ids[0].numpy(), "values": values[0].numpy()})
        return answers

    def forward_pairs(self, pairs: list[tuple[str, str]]) -> list[Answer]:
        """For a source and its target: `source_ids`, `token_ids`, and the logits as `values`."""
        answers = []
        for source, target in pairs:
            batch = self.tokenizer(source, text_target=target, return_tensors="pt")
            logits = self.model(batch.input_ids, labels=batch.labels).logits
            answers.append(
                {
                    "source_ids": batch.input_ids[0].numpy(),
                    "token_ids": batch.labels[0].numpy(),
                    "values": logits[0].numpy(),
                }
            )
        return answers

    def forward_speech(self, clips: list[tuple[Floats, str]]) -> list[Answer]:
        """For samples and their English transcript: `token_ids`, and the logits as `values`."""
        import torch

        answers = []
        for samples, transcript in clips:
            ids = self.tokenizer.encode(
                f"<|startoftranscript|><|en|><|transcribe|><|notimestamps|> {transcript}",
                add_special_tokens=False,
            )
            logits = self.model(self._features(samples), decoder_input_ids=torch.tensor([ids]))[0]
            answers.append({"token_ids": ids, "values": logits[0].numpy()})
        return answers

    def generate(self, texts: list[str], **options: Any) -> list[Answer]:
        """`token_ids` and `score`, as a result of Treadle's defines them.

        Padding counts towards a decoder's `min_length` and `max_length`: with those, ask singly.
        """
        if self.family == "mamba" and len(texts) > 1:  # Its biases would carry padding along.
            return [self.generate([text], **options)[0] for text in texts]
        side = "right" if self.model.config.is_encoder_decoder else "left"
        batch = self.tokenizer(texts, return_tensors="pt", padding=True, padding_side=side)
        start = 1 if self.model.config.is_encoder_decoder else batch.input_ids.shape[1]
        return self._search(
            start, input_ids=batch.input_ids, attention_mask=batch.attention_mask, **options
        )

    def transcribe(self, clips: list[Floats], **options: Any) -> list[Answer]:
        """As `generate`, for one window of English speech."""
        options |= {"language": "en", "task": "transcribe", "force_unique_generate_call": True}
        return [self._search(4, input_features=self._features(c), **options)[0] for c in clips]

    def embed(self, texts: list[str]) -> list[Answer]:
        """Sentence Transformers' embedding, as `values`."""
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(str(self.folder), device="cpu").float()
        return [{"values": row} for row in model.encode(texts)]

    def _features(self, samples: Floats) -> Any:
        from transformers import AutoFeatureExtractor

        extractor: Any = AutoFeatureExtractor.from_pretrained(self.folder)
        return extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features

    def _search(self, start: int, **options: Any) -> list[Answer]:
        """`start` counts the tokens that the decoder is given before it generates any."""
        output = self.model.generate(return_dict_in_generate=True, output_scores=True, **options)
        ends = options.get("eos_token_id", self.model.generation_config.eos_token_id)
        ends = ends if isinstance(ends, list) else [ends]
        answers = []
        for row, tokens in enumerate(output.sequences[:, start:].tolist()):
            length = next((i for i, token in enumerate(tokens) if token in ends), len(tokens))
            if "sequences_scores" in output:
                score = output.sequences_scores[row]
            else:
                steps = zip(output.scores, tokens[: length + 1], strict=False)
                score = sum(scores[row].log_softmax(-1)[token] for scores, token in steps)
            answers.append({"token_ids": tokens[:length], "score": float(score)})
        return answers


class CachedReference:
    """A Reference for a model in the hub's cache, whose answers are kept between runs."""

    def __init__(self, name: str) -> None:
        self._reference = Reference(model_folder(name))

    def ask(self, method: str, inputs: list[Any], **options: Any) -> list[Answer]:
        libraries = ["torch", "transformers", "tokenizers"]
        libraries += ["sentence-transformers"] if method == "embed" else []
        revision = self._reference.folder.name
        compute = partial(getattr(self._reference, method), **options)
        return memoized(libraries, [revision, method, options], inputs, compute)
