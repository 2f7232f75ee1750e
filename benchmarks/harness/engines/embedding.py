"""What the peers' encoders need around them to embed texts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from harness.job import Loaded


def embedder(
    hidden_states: Callable[[list[list[int]]], Any], tokenizer: Any, batch: int, workers: int
) -> Loaded:
    """Means over the tokens, normalized, from batches of texts of about one length."""

    def embed(token_ids: list[list[int]]) -> list[Any]:
        states = np.asarray(hidden_states(token_ids))
        return [rows[: len(ids)].mean(0) for rows, ids in zip(states, token_ids, strict=True)]

    def run(texts: list[str]) -> Any:
        token_ids = [text.ids for text in tokenizer.encode_batch(texts)]
        order = np.argsort([-len(ids) for ids in token_ids])
        starts = range(0, len(texts), batch)
        batches = [[token_ids[index] for index in order[start : start + batch]] for start in starts]
        with ThreadPoolExecutor(workers) as callers:
            means = np.concatenate(list(callers.map(embed, batches)))[np.argsort(order)]
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    return Loaded(run)
