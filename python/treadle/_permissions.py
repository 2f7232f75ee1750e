"""What the library may do, besides reading and writing the files that it is given."""

from treadle import _checks, _native


def set_permissions(*, downloads: bool = True, subprocesses: bool = True) -> None:
    """Forbids, for the whole process, downloading models, or running `hf` and `ffmpeg`.

    A model that would need either is then a DownloadError, and such audio an UnsupportedError.
    """
    _native.set_permissions(
        _checks.flag("downloads", downloads), _checks.flag("subprocesses", subprocesses)
    )
