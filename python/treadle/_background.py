"""The threads that asynchronous calls run on."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# They mostly sleep while one of them runs the step for all. This many single inputs fill a batch.
_THREADS = 64


@functools.cache
def _pool_of(process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so it needs a pool of its own."""
    return ThreadPoolExecutor(_THREADS, thread_name_prefix=f"treadle-{process}")


def in_background(call: Callable[[], T]) -> Future[T]:
    return _pool_of(os.getpid()).submit(call)
