"""The CPU's tests of transducers on the GPU, and those of the front ends that take its memory."""

import ctypes

import numpy as np
import pytest
import test_transducer_joiner
import test_transducer_losses
import test_transducer_pruning
import test_transducer_search
from transducer_checks import host

import treadle
import treadle.array as xp
from support import warprnnt
from support.shared_tests import those_that_take_a_device
from support.transducer import Reference, small_batch
from treadle._native import arrays, transducer
from treadle._transducer_settings import Settings
from treadle.gpu import Stream

MODULES = (
    test_transducer_joiner,
    test_transducer_losses,
    test_transducer_pruning,
    test_transducer_search,
)
globals().update(those_that_take_a_device(*MODULES))


def address_of(array):
    """The first field of DLPack's tensor."""
    capsule, read = array.__dlpack__(stream=-1), ctypes.pythonapi.PyCapsule_GetPointer
    read.argtypes, read.restype = [ctypes.py_object, ctypes.c_char_p], ctypes.c_void_p
    return ctypes.c_void_p.from_address(read(capsule, b"dltensor")).value


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_libwarprnnt_takes_logits_and_device_pointers_on_the_callers_stream(program, device, dtype):
    logits, (targets, frames, labels) = small_batch()
    losses, expected = Reference(3).of_batch(logits, targets, frames, labels)
    costs = np.zeros(len(logits), dtype)
    with Stream(device) as stream:
        given = [xp.asarray(logits, dtype=dtype, device=device) * sign for sign in (1, -1)]
        for each in (np.pad(targets, [(0, 0), (0, 1)]), labels, frames):
            given.append(xp.asarray(each, dtype=xp.int32, device=device))
        addresses = [address_of(each) for each in given]
    options = warprnnt.Options(warprnnt.GPU, 0, stream.handle, 3, 6, 5, batch_first=False)
    function = warprnnt.loss_function(program, dtype == "float64")
    assert function(*addresses, 9, 4, costs.ctypes.data, addresses[0], options) == warprnnt.SUCCESS
    np.testing.assert_allclose(costs, losses, rtol=1e-6)
    np.testing.assert_allclose(host(given[1]), expected, atol=1e-5)


def test_the_passes_of_pytorchs_binding_run_on_an_adopted_stream(device):
    """The default stream stands in for PyTorch's, and the target is aligned unlike the logits."""
    logits, lists = small_batch(columns=21)
    _, expected = Reference().of_batch(logits, *lists)
    treadle.synchronize(device)
    with Stream.adopt(device, 0) as stream:
        assert Stream.current(device) == stream == Stream.adopt(device, 0)
        theirs = [
            xp.asarray(logits, device=device),
            xp.ones(logits.size + 1, dtype="float64", device=device),
        ]
        x, flat = (arrays.borrow(each.__dlpack__(stream=-1)) for each in theirs)
        arguments = (x, None, lists, Settings(0))
        losses, *saved = transducer.logits_forward(*arguments, True)
        target = xp.reshape(flat[1:], logits.shape)
        transducer.logits_backward(*arguments, *saved, xp.ones_like(losses), target)
        np.testing.assert_allclose(host(theirs[1]), [1, *expected.flat], atol=1e-12)
