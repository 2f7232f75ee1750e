"""Streams and events, for ordering, overlapping and timing work on a GPU.

    with treadle.gpu.Stream("cuda") as side:
        y = x @ x
    treadle.gpu.Stream.current("cuda").wait(side.record())

Before a stream uses an array that another one writes, make it wait for an event of that one.
"""

from typing import Self

from treadle._native import devices as _native
from treadle._native.devices import Event
from treadle._public import publish

__all__ = ["Event", "Stream"]


class Stream:
    """A queue of work on a GPU, which runs in order, and maybe beside that of other streams.

    In a `with` block it takes the thread's work on its device.
    """

    def __init__(self, device: str) -> None:
        self._stream = _native.new_stream(device)

    @classmethod
    def current(cls, device: str) -> Self:
        """Where this thread's work on a device goes. Outside any block, all threads share one."""
        stream = cls.__new__(cls)
        stream._stream = _native.current_stream(device)
        return stream

    @classmethod
    def adopt(cls, device: str, handle: int) -> Self:
        """Another library's cudaStream_t or hipStream_t, which must outlive the work it is given.

        0 is the vendor's default stream.
        """
        stream = cls.__new__(cls)
        stream._stream = _native.adopt_stream(device, handle)
        return stream

    @property
    def device(self) -> str:
        return self._stream.device()

    @property
    def handle(self) -> int:
        """The cudaStream_t or hipStream_t."""
        return self._stream.handle()

    def record(self) -> Event:
        """Marks the end of the work that it has been given."""
        return self._stream.record()

    def wait(self, event: Event) -> None:
        """Holds back this stream's later work until the event, and returns at once."""
        self._stream.wait(event)

    def synchronize(self) -> None:
        """Waits for the work that it has been given."""
        self.record().synchronize()

    def __enter__(self) -> Self:
        self._stream.enter()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stream.leave()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.handle == other.handle

    def __hash__(self) -> int:
        return hash(self.handle)

    def __repr__(self) -> str:
        return f"<treadle.gpu.Stream {self.handle:#x} on {self.device}>"


__dir__ = publish(__name__)
