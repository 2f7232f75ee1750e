"""The exceptions of `treadle/error.h`, each also a fitting built-in one."""


class Error(Exception):
    """The base of every exception that Treadle raises."""


class ArgumentError(Error, ValueError):
    """An argument or option is invalid."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument has the wrong type, or a keyword is unknown."""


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
    """A model produced infinities or NaNs."""


class OutOfMemoryError(Error, MemoryError):
    """There is not enough memory."""


class CancelledError(Error, RuntimeError):
    """A call that has no partial result to return was cancelled."""


class Warning(UserWarning):
    """The category of Treadle's warnings, such as that an input or output was cut short."""
