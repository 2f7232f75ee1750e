"""Each task's inputs, and how its outputs are counted and judged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.job import Job
from harness.worker import Worker
from support import measures
from support.reference import CachedReference
from support.resources import SAMPLE_RATE, news_lines, speech_clips, wiki_paragraphs


@dataclass(frozen=True)
class Workload:
    inputs: list[Any]
    warm_up: list[Any]
    amount: float  # of work in the inputs
    unit: str
    quality_name: str
    quality: Callable[[list[Any], Worker], float]  # given the outputs


def _translate(job: Job, count: int) -> Workload:
    lines, references = news_lines(count), news_lines(count, "deu")
    return Workload(
        lines, lines[:2], count, "lines", "chrF", lambda texts, _: measures.chrf(texts, references)
    )


def _transcribe(job: Job, count: int) -> Workload:
    clips, transcripts = zip(*speech_clips(count), strict=True)
    recording, reference = np.concatenate(clips), " ".join(transcripts)

    def word_error_rate(texts: list[str], _: Worker) -> float:
        return 100 * measures.word_errors(texts[0], reference) / len(measures.words_of(reference))

    seconds = len(recording) / SAMPLE_RATE
    return Workload([recording], [clips[1]], seconds, "audio s", "WER %", word_error_rate)


def _generate(job: Job, count: int) -> Workload:
    # From 8 to 71 words, in no order.
    paragraphs = enumerate(wiki_paragraphs(count))
    prompts = [" ".join(text.split()[: 8 + index * 37 % 64]) for index, text in paragraphs]

    def perplexity(outputs: list[list[int]], worker: Worker) -> float:
        lengths = {len(token_ids) for token_ids in outputs}
        if lengths != {job.new_tokens}:
            raise ValueError(f"outputs of {lengths} tokens, where {job.new_tokens} were asked for")
        return measures.perplexity(worker.score(wiki_paragraphs(10)))

    amount = count * job.new_tokens
    return Workload(prompts, prompts[:1], amount, "tokens", "perplexity", perplexity)


def _embed(job: Job, count: int) -> Workload:
    lines = news_lines(count)
    exact = [answer["values"] for answer in CachedReference(job.model).ask("embed", lines[:100])]

    def cosine(embeddings: list[Any], _: Worker) -> float:
        return float(measures.cosines(embeddings[:100], exact).mean())

    return Workload(lines, lines[:8], count, "lines", "cosine", cosine)


def workload_for(job: Job, count: int) -> Workload:
    """`count` is of lines, clips or prompts."""
    makers = {
        "translate": _translate,
        "transcribe": _transcribe,
        "generate": _generate,
        "embed": _embed,
    }
    return makers[job.task](job, count)
