"""The exceptions of `treadle/error.h`, each also a fitting built-in one."""

import builtins


class Error(Exception):
    """The base of every exception that Treadle raises."""


class ArgumentError(Error, ValueError):
    """An argument or option is invalid."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument has the wrong type, or a keyword is unknown."""


class DTypeError(ArgumentError, TypeError):
    """An argument has a dtype that the op doesn't take."""


class IndexError(ArgumentError, builtins.IndexError):
    """An index or an axis is out of range."""


class GradientError(Error, RuntimeError):
    """A gradient can't be computed, or would be wrong."""


class RecordingError(Error, RuntimeError):
    """Something was done while recording that only a computed value allows."""


class ExchangeError(Error, BufferError):
    """Memory can't be shared with another library in the way that was asked."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class NotFoundError(FileError, FileNotFoundError):
    """A file, folder or model does not exist."""


class DownloadError(FileError, ConnectionError):
    """A model could not be fetched."""


class FormatError(Error, ValueError):
    """A file is damaged, or is not of the kind expected."""


class UnsupportedError(Error, NotImplementedError):
    """The request is valid, but Treadle or this machine can't serve it."""


class NumericError(Error, FloatingPointError):
    """A model produced infinities or NaNs, or a matrix can't be factorized."""


class OutOfMemoryError(Error, MemoryError):
    """There is not enough memory."""


class CancelledError(Error, RuntimeError):
    """A call that has no partial result to return was cancelled."""


class Warning(UserWarning):
    """The category of Treadle's warnings, such as that an input or output was cut short."""
