"""Memory shared with PyTorch through DLPack."""

import weakref

import numpy as np
import pytest
import torch

import treadle.array as xp


@pytest.mark.parametrize("dtype", list(xp.DType))
def test_each_dtype_is_shared_both_ways(dtype):
    tensor = torch.arange(6).reshape(2, 3).to(getattr(torch, dtype.name)).T[1:]
    for array in (xp.from_dlpack(tensor), xp.asarray(tensor), xp.from_dlpack(tensor.__dlpack__())):
        assert (array.dtype, array.tolist()) == (dtype, tensor.tolist())
        back = torch.from_dlpack(array)
        assert (back.dtype, back.stride()) == (tensor.dtype, tensor.stride())
        assert back.data_ptr() == tensor.data_ptr()


def test_a_write_is_seen_on_the_other_side():
    array = xp.zeros((2, 2))
    tensor = torch.from_dlpack(array[:, 1])
    tensor += 1
    array += 2
    assert (array.tolist(), tensor.tolist()) == ([[2, 3], [2, 3]], [3, 3])


def test_reversed_empty_and_zero_dimensional_arrays_reach_pytorch():
    array = xp.arange(6).reshape(2, 3)
    for view in (xp.flip(array), array[:0], array[1, 1], xp.broadcast_to(array[0], (2, 3))):
        tensor = torch.from_dlpack(view)
        assert (tensor.shape, tensor.tolist()) == (view.shape, view.tolist())


def test_pytorch_keeps_an_owner_until_it_is_done():
    values = np.arange(3.0)
    alive = weakref.ref(values)
    tensor = torch.from_dlpack(xp.asarray(values))
    del values
    assert (alive() is not None, tensor.tolist()) == (True, [0, 1, 2])
    del tensor
    xp.sum(xp.zeros(2**20))  # PyTorch lets go without the GIL, and the release waits for a turn
    assert alive() is None
