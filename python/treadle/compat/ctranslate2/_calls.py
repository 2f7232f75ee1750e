"""Counts a model's calls, and runs the asynchronous ones."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from treadle.compat.ctranslate2._errors import as_its_errors

T = TypeVar("T")

# Calls that run at once share the model's batches, so these threads mostly wait.
_MOST_THREADS = 64


class Calls:
    """Its threads end when nothing is waiting, and never keep the interpreter from ending."""

    def __init__(self, most_waiting: int) -> None:
        """A negative `most_waiting` is no limit."""
        self.process = os.getpid()
        self.running = 0
        self.waiting: deque[tuple[Future[Any], Callable[[], object]]] = deque()
        self._most_waiting = most_waiting
        self._threads = 0
        self._changed = threading.Condition()

    def run(self, work: Callable[[], T]) -> T:
        with self._changed:
            self.running += 1
        try:
            with as_its_errors():
                return work()
        finally:
            with self._changed:
                self.running -= 1

    def start(self, work: Callable[[], T]) -> Future[T]:
        """Blocks while too many calls are waiting."""
        future: Future[T] = Future()
        with self._changed:
            self._changed.wait_for(lambda: not 0 <= self._most_waiting <= len(self.waiting))
            self.waiting.append((future, work))
            if self._threads < _MOST_THREADS:
                threading.Thread(target=self._serve, daemon=True).start()
                self._threads += 1
        return future

    def _serve(self) -> None:
        while True:
            with self._changed:
                if not self.waiting:
                    self._threads -= 1
                    return
                future, work = self.waiting.popleft()
                self._changed.notify_all()
            try:
                future.set_result(self.run(work))
            except BaseException as error:
                future.set_exception(error)
