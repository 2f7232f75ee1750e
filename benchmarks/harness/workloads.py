"""Each task's inputs, and how its outputs are counted and judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from harness.cost import Cost, Transformer
from harness.job import Job
from harness.worker import Worker
from support import measures
from support.reference import CachedReference
from support.resources import SAMPLE_RATE, model_folder, news_lines, speech_clips, wiki_paragraphs


@dataclass(frozen=True)
class Workload:
    inputs: list[Any]
    warm_up: list[Any]
    amount: float  # of work in the inputs
    unit: str
    quality_name: str
    quality: Callable[[list[Any], Worker], float]  # given the outputs
    cost: Callable[[list[Any]], Cost]  # given the outputs


def _tokenizer(job: Job) -> Any:
    tokenizer = Tokenizer.from_file(str(model_folder(job.model) / "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer


def _token_counts(job: Job, texts: list[str]) -> list[int]:
    """With the tokenizer's special tokens."""
    return [len(text) for text in _tokenizer(job).encode_batch(texts)]


def _translate(job: Job, count: int) -> Workload:
    lines, references = news_lines(count), news_lines(count, "deu")

    def chrf(texts: list[str], _: Worker) -> float:
        return measures.chrf(texts, references)

    def cost(texts: list[str]) -> Cost:
        sources = _token_counts(job, [job.prompt + line for line in lines])
        return sum(map(Transformer(job).translate, sources, _token_counts(job, texts)), Cost())

    return Workload(lines, lines[:2], count, "lines", "chrF", chrf, cost)


def _transcribe(job: Job, count: int) -> Workload:
    clips, transcripts = zip(*speech_clips(count), strict=True)
    recording, reference = np.concatenate(clips), " ".join(transcripts)
    seconds = len(recording) / SAMPLE_RATE

    def word_error_rate(texts: list[str], _: Worker) -> float:
        return 100 * measures.word_errors(texts[0], reference) / len(measures.words_of(reference))

    def cost(texts: list[str]) -> Cost:
        windows = math.ceil(seconds / 30)
        [tokens] = _token_counts(job, texts)
        return sum([Transformer(job).transcribe_window(tokens // windows)] * windows, Cost())

    return Workload([recording], [clips[1]], seconds, "audio s", "WER %", word_error_rate, cost)


def _continue(job: Job, prompts: list[str], amount: int, paragraphs: int) -> Workload:
    def perplexity(outputs: list[list[int]], worker: Worker) -> float:
        lengths = {len(token_ids) for token_ids in outputs}
        if lengths != {job.new_tokens}:
            raise ValueError(f"outputs of {lengths} tokens, where {job.new_tokens} were asked for")
        return measures.perplexity(worker.score(wiki_paragraphs(paragraphs)))

    def cost(_: list[Any]) -> Cost:
        model, lengths = Transformer(job), _token_counts(job, prompts)
        return sum((model.continue_prompt(length, job.new_tokens) for length in lengths), Cost())

    return Workload(prompts, prompts[:1], amount, "tokens", "perplexity", perplexity, cost)


def _mixed_prompts(count: int) -> list[str]:
    """From 8 to 71 words, in no order."""
    paragraphs = enumerate(wiki_paragraphs(count))
    return [" ".join(text.split()[: 8 + index * 37 % 64]) for index, text in paragraphs]


def _long_prompt(job: Job, tokens: int) -> str:
    tokenizer = _tokenizer(job)
    prompt = str(tokenizer.decode(tokenizer.encode(" ".join(wiki_paragraphs(20))).ids[:tokens]))
    if _token_counts(job, [prompt]) != [tokens]:
        raise ValueError(f"the text can't be cut at exactly {tokens} tokens")
    return prompt


def _embed(job: Job, count: int) -> Workload:
    lines = news_lines(count)
    exact = [answer["values"] for answer in CachedReference(job.model).ask("embed", lines[:100])]

    def cosine(embeddings: list[Any], _: Worker) -> float:
        return float(measures.cosines(embeddings[:100], exact).mean())

    def cost(_: list[Any]) -> Cost:
        return sum(map(Transformer(job).encode, _token_counts(job, lines)), Cost())

    return Workload(lines, lines[:8], count, "lines", "cosine", cosine, cost)


def workload_for(job: Job, count: int, quick: bool = False) -> Workload:
    """`count` is of lines, clips or prompts, or of the tokens of a long prompt."""
    paragraphs = 2 if quick else 10
    if job.task == "generate":
        return _continue(job, _mixed_prompts(count), count * job.new_tokens, paragraphs)
    if job.task == "prefill":
        return _continue(job, [_long_prompt(job, count)], count, paragraphs)
    makers = {"translate": _translate, "transcribe": _transcribe, "embed": _embed}
    return makers[job.task](job, count)
