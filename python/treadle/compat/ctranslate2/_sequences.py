"""The inputs of `forward_batch`."""

from collections.abc import Sequence

from treadle._errors import ArgumentError
from treadle.compat.ctranslate2 import _arguments
from treadle.compat.ctranslate2._arguments import Ids, Tokens
from treadle.compat.ctranslate2._storage_view import DataType, StorageView, checked_view

Inputs = Sequence[Tokens] | Sequence[Ids] | StorageView


def unpadded(inputs: object, lengths: object) -> tuple[list[list[str] | list[int]], int]:
    """The sequences, and the length that the output is padded to."""
    if not isinstance(inputs, StorageView):
        if lengths is not None:
            raise ArgumentError("lengths goes with a StorageView of ids, and not with lists")
        sequences = _arguments.list_of(_arguments.tokens_or_ids)("inputs", inputs)
        return sequences, max(map(len, sequences), default=0)
    if lengths is None:
        raise ArgumentError("a StorageView of ids needs its lengths")
    lengths = checked_view("lengths", lengths)
    if len(inputs.shape) != 2 or lengths._array.size != inputs.shape[0]:
        raise ArgumentError(
            f"inputs must be [batch, time] and lengths [batch], not {inputs.shape} and "
            f"{lengths.shape}"
        )
    if {inputs.dtype, lengths.dtype} != {DataType.int32}:
        raise ArgumentError("inputs and lengths must be int32")
    width, counts = inputs.shape[1], lengths._array.reshape(-1).tolist()
    if not all(0 <= count <= width for count in counts):
        raise ArgumentError(f"lengths must be from 0 to {width}, not {counts}")
    return [row[:count] for row, count in zip(inputs._array.tolist(), counts, strict=True)], width
