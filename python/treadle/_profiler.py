"""Time for each op, and a trace of the ops."""

from typing import Self

from treadle import _checks, _native
from treadle._errors import ArgumentError


class Profiler:
    """Times all of Treadle's work in the process, on every thread, during a `with` block.

    One runs at a time. Entering it again starts a new recording.
    """

    def __init__(self) -> None:
        self._started: _native.Profiler | None = None

    def __enter__(self) -> Self:
        self._started = _native.Profiler()
        return self

    def __exit__(self, *exception: object) -> None:
        self._recording().stop()

    def table(self) -> str:
        """The time of each op, for people to read; the layout may change."""
        return self._recording().table()

    def write_trace(self, path: _checks.Location) -> None:
        """Writes the first 250,000 events in the Trace Event format, which Perfetto opens."""
        self._recording().write_trace(_checks.path("path", path))

    def _recording(self) -> _native.Profiler:
        if self._started is None:
            raise ArgumentError("the profiler hasn't run; use it in a `with` block first")
        return self._started
