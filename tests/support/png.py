"""Writes PNG files chunk by chunk, also ones whose header is untrue."""

import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy.typing as npt


def png(
    pixels: npt.NDArray[Any],
    colour_type: int | None = None,
    chunks: Sequence[tuple[bytes, bytes]] = (),
    size: tuple[int, int] | None = None,
    bits: int | None = None,
) -> bytes:
    height, width, channels = pixels.shape
    colour_type = [0, 4, 2, 6][channels - 1] if colour_type is None else colour_type
    header = struct.pack(
        ">2I5B", *(size or (width, height)), bits or 8 * pixels.itemsize, colour_type, 0, 0, 0
    )
    rows = b"".join(b"\0" + row.astype(row.dtype.newbyteorder(">")).tobytes() for row in pixels)
    parts = [(b"IHDR", header), *chunks, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in parts
    )
