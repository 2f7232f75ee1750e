"""Passes the library's warnings to `warnings` and its notes to `logging`."""

import logging
import sys
import warnings
from types import FrameType

from treadle import _errors

_logger = logging.getLogger("treadle")


def report(message: str, is_warning: bool) -> None:
    if is_warning:
        warnings.warn(message, _errors.Warning, stacklevel=_callers_level())
    else:
        _logger.info("%s", message)


def _callers_level() -> int:
    """The stack level, as `report` counts it, of the nearest code outside this package."""
    level = 1
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _is_ours(frame):
        level += 1
        frame = frame.f_back
    return level


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__package__")).partition(".")[0] == __package__
