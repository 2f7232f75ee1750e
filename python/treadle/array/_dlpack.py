"""The Python side of DLPack: its numbers for devices and streams, and who waits for whom."""

from typing import Any

from treadle._errors import ArgumentError, ArgumentTypeError, ExchangeError
from treadle._native import arrays as native
from treadle._native.arrays import Array
from treadle._signatures import shown
from treadle.gpu import Stream

_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "hip": 10}
_CPU = (1, 0)
# The first is the one that None stands for. Greater numbers are handles.
_DEFAULT_STREAMS = {"cuda": (1, 2), "hip": (0,)}
_NO_WAIT = -1


def device_code(device: str) -> tuple[int, int]:
    kind, _, index = device.partition(":")
    return _DEVICE_TYPES[kind], int(index or 0)


def _waiting_stream(device: str, stream: Any) -> int | None:
    if device == "cpu":
        if stream is not None:
            raise ArgumentError(f"__dlpack__: the CPU has no stream {shown(stream)}")
        return None
    defaults = _DEFAULT_STREAMS[device.partition(":")[0]]
    if stream is None:
        return defaults[0]
    if not isinstance(stream, int) or isinstance(stream, bool):
        raise ArgumentTypeError(f"__dlpack__: a stream is an integer or None, not {shown(stream)}")
    if stream == _NO_WAIT:
        return None
    if stream not in defaults and not 2 < stream < 1 << 63:
        raise ArgumentError(
            f"__dlpack__: a stream of {device} is None, -1, a handle or among {defaults}, "
            f"not {shown(stream)}"
        )
    return stream


def to_capsule(
    x: Array,
    stream: Any,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    for pair in (max_version, dl_device):
        if pair is not None and not (
            isinstance(pair, tuple) and len(pair) == 2 and all(isinstance(n, int) for n in pair)
        ):
            raise ArgumentTypeError(f"__dlpack__: {shown(pair)} is not a pair of integers")
    if dl_device not in (None, _CPU, device_code(x.device)):
        raise ExchangeError(f"__dlpack__: can't export to device {shown(dl_device)}")
    device = "cpu" if dl_device == _CPU else x.device
    versioned = max_version is not None and max_version[0] >= 1
    return native.to_capsule(x, versioned, copy, device, _waiting_stream(device, stream))


def _gpu_of(x: Any) -> str | None:
    code, index = x.__dlpack_device__() if hasattr(x, "__dlpack_device__") else _CPU
    kinds = [kind for kind in _DEFAULT_STREAMS if _DEVICE_TYPES[kind] == code]
    return f"{kinds[0]}:{index}" if kinds else None


def capsule_from(x: Any, to_cpu: bool, copy: bool | None) -> Any:
    """Asks another library for a capsule, whose values are ready for our current stream."""
    gpu = _gpu_of(x)
    stream = {} if gpu is None else {"stream": Stream.current(gpu).handle}
    try:
        return x.__dlpack__(
            **({} if to_cpu else stream),
            max_version=(1, 0),
            dl_device=_CPU if to_cpu else None,
            copy=False if copy is False else None,
        )
    except TypeError:  # from before DLPack 1.0
        return x.__dlpack__(**stream)
