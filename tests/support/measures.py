"""Distances between answers, and measures of their quality."""

import re
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

Doubles = npt.NDArray[np.float64]


def relative_error(actual: npt.ArrayLike, expected: npt.ArrayLike) -> float:
    """The norm of the difference over the norm of `expected`, and infinite if that is NaN."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    if actual.shape != expected.shape:
        raise ValueError(f"the shape is {actual.shape}, not {expected.shape}")
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def log_softmax(logits: npt.ArrayLike) -> Doubles:
    values = np.array(logits, np.float64)
    values -= values.max(-1, keepdims=True)
    values -= np.log(np.exp(values).sum(-1, keepdims=True))
    return values


def token_log_probs(logits: npt.ArrayLike, token_ids: Sequence[int]) -> Doubles:
    """The log-probability of each token under the row of logits with its index."""
    return log_softmax(logits)[np.arange(len(token_ids)), token_ids]


def kl_divergences(logits: npt.ArrayLike, exact_logits: npt.ArrayLike) -> Doubles:
    """For each row, in nats."""
    exact = log_softmax(exact_logits)
    divergences: Doubles = (np.exp(exact) * (exact - log_softmax(logits))).sum(-1)
    return divergences


def perplexity(log_probs: Sequence[Sequence[float]]) -> float:
    return float(np.exp(-np.concatenate(log_probs).mean()))


def cosines(rows: npt.ArrayLike, other_rows: npt.ArrayLike) -> Doubles:
    a, b = np.asarray(rows, np.float64), np.asarray(other_rows, np.float64)
    similarities: Doubles = (a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1))
    return similarities


def chrf(translations: Sequence[str], references: Sequence[str]) -> float:
    import sacrebleu

    return float(sacrebleu.corpus_chrf(translations, [references]).score)


def words_of(text: str) -> list[str]:
    """Without case or punctuation."""
    return re.findall(r"\w+(?:'\w+)*", text.lower())


def word_errors(text: str, reference: str) -> int:
    import jiwer

    edits = jiwer.process_words(" ".join(words_of(reference)), " ".join(words_of(text)))
    return int(edits.substitutions + edits.deletions + edits.insertions)


def rate_interval(counts: Sequence[int], totals: Sequence[int]) -> tuple[float, float]:
    """The bootstrap's 95% interval of sum(counts) / sum(totals), in percent."""
    draws = np.random.default_rng(0).integers(len(counts), size=(10000, len(counts)))
    rates = 100 * np.array(counts)[draws].sum(1) / np.array(totals)[draws].sum(1)
    low, high = np.percentile(rates, [2.5, 97.5])
    return float(low), float(high)
