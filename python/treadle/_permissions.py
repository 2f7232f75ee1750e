"""What the library may do, besides reading and writing the files that it is given."""

from treadle import _checks, _native


def set_permissions(*, downloads: bool | None = None, subprocesses: bool | None = None) -> None:
    """Allows or forbids, for the whole process, downloading models, or running `hf` and `ffmpeg`.

    Both are allowed at first, and one that is left out stays as it is. A model that would need what
    is forbidden is a DownloadError, and such audio an UnsupportedError.
    """
    given = {"downloads": downloads, "subprocesses": subprocesses}
    _native.set_permissions(
        {name: _checks.flag(name, value) for name, value in given.items() if value is not None}
    )
