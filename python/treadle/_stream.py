"""An iterator over the pieces of a call that is still running."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from treadle import _native
from treadle._errors import ArgumentError
from treadle._watch import Watch

Piece = TypeVar("Piece")
Whole = TypeVar("Whole")


class Stream(Generic[Piece, Whole]):
    """Yields text or segments as they are ready. Closing or dropping it cancels the rest.

    It is also a context manager, which closes it. Like a generator, it ends at an exception.
    Only the tasks make one.
    """

    def __init__(
        self,
        source: "_native.TextStream | _native.SegmentStream",
        watch: Watch,
        make_piece: Callable[[Any], Piece],
        make_whole: Callable[[Any], Whole],
    ) -> None:
        self._source: _native.TextStream | _native.SegmentStream | None = source
        self._make_piece = make_piece
        self._make_whole = make_whole
        self._result: Whole | None = None
        self._lock = threading.RLock()
        self._is_reading = False
        # The function must not refer to the stream, or dropping it would cancel nothing until the
        # garbage collector ran.
        self._closed = closed = threading.Event()
        cancelled = watch.cancelled
        self._watch = dataclasses.replace(
            watch, cancelled=lambda: closed.is_set() or (cancelled is not None and cancelled())
        )

    @property
    def result(self) -> Whole | None:
        """The whole `Result` or `Transcript`, once the stream has ended or been closed."""
        return self._result

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Piece:
        with self._lock:
            if self._is_reading:
                raise ArgumentError("a stream can't be read from inside its own callback")
            if self._closed.is_set():
                self.close()
            piece = self._read()
        if piece is None:
            raise StopIteration
        return self._make_piece(piece)

    def close(self) -> None:
        """Cancels the rest. Any thread may call it, also while another is reading."""
        self._closed.set()
        with self._lock:
            while not self._is_reading and self._read() is not None:
                pass

    def _read(self) -> object:
        source, self._source = self._source, None
        if source is None:
            return None
        self._is_reading = True
        try:
            piece = source.next(self._watch)
        finally:
            self._is_reading = False
        if piece is None:
            self._result = self._make_whole(source.result())
        else:
            self._source = source
        return piece

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        is_open = self._source is not None or self._is_reading
        return f"<treadle.Stream, {'open' if is_open else 'ended'}>"
