"""Writes the kinds of JPEG file that ffmpeg doesn't: progressive ones, and those with four inks."""

import struct

import numpy as np
import numpy.typing as npt

# The places of a block's coefficients, in the order in which they are stored.
_ZIGZAG = sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[1 - sum(at) % 2]))
_COSINES = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
_COSINES[0] /= np.sqrt(2)
_END_OF_BLOCK, _SIXTEEN_ZEROS = 0x00, 0xF0
# The two Huffman tables. A symbol's code is its place here, in eight bits.
_FIRST_SYMBOLS = list(range(12))
_LATER_SYMBOLS = [_END_OF_BLOCK, _SIXTEEN_ZEROS]
_LATER_SYMBOLS += [zeros << 4 | size for zeros in range(16) for size in range(1, 11)]


def _segment(marker: int, data: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def _coded(symbols: list[int], zeros: int, value: int) -> str:
    size = abs(value).bit_length()
    digits = f"{(value - (value < 0)) % (1 << size):0{size}b}" if size else ""
    return f"{symbols.index(zeros << 4 | size):08b}{digits}"


def _scan(plane: npt.NDArray[np.uint8], number: int, first: int, last: int) -> bytes:
    """Coefficients `first` to `last` of each block."""
    blocks = plane.reshape(-1, 8, plane.shape[1] // 8, 8).swapaxes(1, 2).reshape(-1, 8, 8)
    bits, previous = "", 0
    for block in np.rint(_COSINES @ (blocks - 128.0) @ _COSINES.T).astype(int):
        values = [int(block[at]) for at in _ZIGZAG]
        if first == 0:
            bits += _coded(_FIRST_SYMBOLS, 0, values[0] - previous)
            previous = values[0]
        zeros = 0
        for value in values[max(first, 1) : last + 1]:
            if value:
                bits += _coded(_LATER_SYMBOLS, 15, 0) * (zeros // 16)
                bits += _coded(_LATER_SYMBOLS, zeros % 16, value)
            zeros = 0 if value else zeros + 1
        bits += _coded(_LATER_SYMBOLS, 0, 0) if zeros else ""
    bits += "1" * (-len(bits) % 8)
    data = int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
    return _segment(0xDA, bytes([1, number, 0, first, last, 0])) + data


def jpeg_of(
    samples: npt.NDArray[np.uint8], *, transform: int = 0, progressive: bool = False
) -> bytes:
    """`samples` are [height, width, channels] as they are stored, and the sides are multiples of 8.

    Adobe's `transform` says what they are: 0 for grey, RGB or inks, 1 for YCbCr, 2 for YCCK.
    """
    height, width, channels = samples.shape
    frame = struct.pack(">BHHB", 8, height, width, channels)
    frame += b"".join(bytes([index + 1, 0x11, 0]) for index in range(channels))
    parts = [
        _segment(0xEE, b"Adobe" + struct.pack(">3HB", 100, 0, 0, transform)),
        _segment(0xDB, b"\0" + b"\1" * 64),
        _segment(0xC2 if progressive else 0xC0, frame),
    ]
    for kind, symbols in [(0x00, _FIRST_SYMBOLS), (0x10, _LATER_SYMBOLS)]:
        parts.append(_segment(0xC4, bytes([kind, *[0] * 7, len(symbols), *[0] * 8, *symbols])))
    for band in [(0, 0), (1, 5), (6, 63)] if progressive else [(0, 63)]:
        parts += [_scan(samples[..., index], index + 1, *band) for index in range(channels)]
    return b"\xff\xd8" + b"".join(parts) + b"\xff\xd9"
