"""Data sets: their files, and minibatches. See docs/data-sets.md."""

from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from treadle import _checks
from treadle._checks import Location
from treadle._native import training as _native
from treadle._native.arrays import Array
from treadle._public import publish

__all__ = ["Batches", "read_idx", "read_npy", "read_tokens", "token_windows"]


def read_idx(path: Location, *, max_bytes: int = 4 << 30) -> Array:
    """Reads MNIST's format, plain or gzipped. A gzipped file may expand to at most `max_bytes`."""
    return _native.read_idx(_checks.path("path", path), max_bytes)


def read_npy(path: Location) -> Array:
    """Reads NumPy's format, with bools, integers or floats. Nothing is ever unpickled."""
    return _native.read_npy(_checks.path("path", path))


def read_tokens(path: Location) -> Array:
    """Maps a file of little-endian uint32 ids, read-only. It may be larger than memory."""
    return _native.read_tokens(_checks.path("path", path))


def token_windows(
    tokens: Array | NDArray[Any],
    length: int,
    *,
    stride: int | None = None,
    weights: Array | NDArray[Any] | None = None,
) -> tuple[Array, ...]:
    """Examples for a language model, as views of shape [windows, length].

    They are the inputs; the targets, which lie one token later; and the targets' loss weights, if
    each token has one. Windows start `stride` apart, by default their length.
    """
    return tuple(_native.token_windows(tokens, length, stride, weights))


class Batches:
    """Minibatches along the first axis of some arrays, epoch after epoch.

    A `for` loop takes what is left of the current epoch. An epoch's order depends only on the seed
    and the epoch's number. With `drop_last`, a short last batch is left out. With `device`, each
    batch is moved there.
    """

    def __init__(
        self,
        arrays: Sequence[Array | NDArray[Any]],
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        device: str | None = None,
    ) -> None:
        if not isinstance(arrays, Sequence):
            raise _checks.wrong_type("arrays", "a tuple or a list of arrays", arrays)
        seed = _checks.unsigned_64("Batches: seed", seed)
        self._native = _native.batches(arrays, batch_size, shuffle, seed, drop_last, device)

    def next(self) -> tuple[Array, ...]:
        """A copy of the next batch's rows from each array."""
        return tuple(self._native.next())

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        epoch = self.epoch
        while self.epoch == epoch:
            yield self.next()

    def __len__(self) -> int:
        """Batches in a whole epoch."""
        return self._native.size()

    @property
    def epoch(self) -> int:
        """The epoch of the next batch, from 0."""
        return self._native.epoch()

    def state_dict(self) -> dict[str, Array]:
        """The seed and the position, not copies: writing to them restores it."""
        return self._native.state_dict()


__dir__ = publish(__name__)
