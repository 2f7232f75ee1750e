"""Cancellation and progress of a call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from treadle._checks import wrong_type


class Event(Protocol):
    """A `threading.Event`, or anything else that has `is_set`."""

    def is_set(self) -> bool: ...


Progress = Callable[[float, float], object]


@dataclass(frozen=True)
class Watch:
    """What the native module makes a `Monitor` of."""

    cancelled: Callable[[], bool] | None = None
    progress: Progress | None = None


def watch(cancel: Event | None, progress: Progress | None = None) -> Watch:
    if progress is not None and not callable(progress):
        raise wrong_type("progress", "a function of (done, total)", progress)
    if cancel is None:
        return Watch(None, progress)
    if not callable(getattr(cancel, "is_set", None)):
        raise wrong_type("cancel", "an object with is_set(), such as a threading.Event", cancel)
    return Watch(lambda: bool(cancel.is_set()), progress)
