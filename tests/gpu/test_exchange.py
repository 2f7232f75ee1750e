"""DLPack on a GPU. The emulator runs work as late as it may, so there a missing wait shows."""

import gc
import os

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.processes import python, run
from treadle.gpu import Stream

VALUES = np.arange(24, dtype=np.float32).reshape(4, 6)


def host(array):
    return np.asarray(array.to_device("cpu"))


class Foreign:
    """Another library's array, which has a stream of its own."""

    def __init__(self, device):
        self.stream = Stream(device)
        with self.stream:
            self.array = xp.asarray(VALUES, device=device)

    def __dlpack__(self, **options):
        with self.stream:
            return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Legacy(Foreign):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


def test_the_device_has_dlpacks_numbers(device):
    kind, index = device.split(":")
    expected = ({"cuda": 2, "hip": 10}[kind], int(index))
    assert xp.asarray(VALUES, device=device).__dlpack_device__() == expected


@pytest.mark.parametrize("producer", [Foreign, Legacy])
@pytest.mark.parametrize("importer", [xp.from_dlpack, xp.asarray])
def test_an_import_waits_for_the_producer_and_shares_its_memory(device, producer, importer):
    foreign = producer(device)
    imported = importer(foreign)
    assert imported.device == device
    np.testing.assert_array_equal(host(imported), VALUES)
    imported[1] = -1
    assert host(foreign.array)[1].tolist() == [-1] * 6


def test_a_bare_capsule_waits_for_every_stream(device):
    foreign = Foreign(device)
    np.testing.assert_array_equal(host(xp.from_dlpack(foreign.__dlpack__(stream=-1))), VALUES)


def test_stream_minus_one_asks_for_no_wait(device, on_hardware):
    if on_hardware:
        pytest.skip("only the emulator is sure to lose the race")

    class Careless(Foreign):
        def __dlpack__(self, **options):
            return super().__dlpack__(stream=-1)

    imported = xp.from_dlpack(Careless(device))
    assert not np.array_equal(host(imported), VALUES)


def test_views_keep_their_strides_and_reversed_ones_are_copied(device):
    array = xp.asarray(VALUES, device=device)
    for view in (lambda x: x.T, lambda x: x[1:, ::2], lambda x: x[::-1], lambda x: x[:0]):
        np.testing.assert_array_equal(host(xp.from_dlpack(view(array).__dlpack__())), view(VALUES))
    with pytest.raises(BufferError, match="negative stride"):
        array[::-1].__dlpack__(copy=False)


def test_a_copy_shares_nothing(device):
    foreign = Foreign(device)
    copies = [xp.from_dlpack(foreign, copy=True), xp.from_dlpack(foreign.__dlpack__(copy=True))]
    treadle.synchronize(device)
    foreign.array[...] = 0
    for copy in copies:
        np.testing.assert_array_equal(host(copy), VALUES)


def test_a_recording_keeps_the_values_that_it_was_given(device):
    foreign = Foreign(device)
    with foreign.stream:
        foreign.array = foreign.array.T
    with treadle.lazy():
        doubled = xp.from_dlpack(foreign) * 2
    treadle.synchronize(device)
    foreign.array[...] = 0
    np.testing.assert_array_equal(host(doubled), VALUES.T * 2)


def test_memory_goes_back_only_after_the_work_on_it(device):
    foreign = Foreign(device)
    imported = xp.from_dlpack(foreign)
    doubled = imported * 2
    del imported
    with foreign.stream:
        foreign.array[...] = 0
    foreign.stream.synchronize()
    np.testing.assert_array_equal(host(doubled), VALUES * 2)


@pytest.mark.parametrize("scope", ["nullcontext", "lazy"])
def test_exported_memory_is_not_reused_while_the_consumer_may_read_it(device, scope):
    script = """
        import contextlib, ctypes, treadle.array as xp
        device, scope = sys.argv[1:]
        pointer_in = ctypes.pythonapi.PyCapsule_GetPointer
        pointer_in.argtypes = [ctypes.py_object, ctypes.c_char_p]
        pointer_in.restype = ctypes.POINTER(ctypes.c_void_p)  # the address is the first field
        def exported_address():
            with treadle.lazy() if scope == "lazy" else contextlib.nullcontext():
                array = xp.ones(100, device=device)
            capsule = array.__dlpack__()
            return pointer_in(capsule, b"dltensor")[0]
        print(len({exported_address() for _ in range(4)}))
    """
    reusing = os.environ | {"TREADLE_GPU_EXACT_MEMORY": "0"}
    assert run(*python(script, device, scope), env=reusing).lines == ["4"]


@pytest.mark.parametrize("dtype", [xp.float32, xp.bfloat16])
def test_numpy_reads_a_computed_array_inside_a_lazy_scope(device, dtype):
    array = xp.asarray(VALUES, dtype=dtype, device=device)
    with treadle.lazy():
        np.testing.assert_array_equal(np.asarray(array), VALUES)
        assert array.tolist() == VALUES.tolist()
        if dtype == xp.float32:
            np.testing.assert_array_equal(np.from_dlpack(array, device="cpu"), VALUES)
        with pytest.raises(treadle.RecordingError, match="eval"):
            np.asarray(array * 2)


def test_an_import_holds_its_memory_and_then_frees_it(device):
    gc.collect()
    before = treadle.memory_usage(device).in_use
    imported = xp.from_dlpack(Foreign(device))
    assert treadle.memory_usage(device).in_use == before + VALUES.nbytes
    del imported
    assert treadle.memory_usage(device).in_use == before


def test_values_cross_to_and_from_the_cpu_on_request(device):
    array = xp.asarray(VALUES, device=device)
    np.testing.assert_array_equal(np.from_dlpack(array, device="cpu"), VALUES)
    for producer in (Foreign, Legacy):
        fetched = xp.from_dlpack(producer(device), device="cpu")
        assert (fetched.device, fetched.tolist()) == ("cpu", VALUES.tolist())
    sent = xp.from_dlpack(VALUES, device=device)
    assert (sent.device, sent.tolist()) == (device, VALUES.tolist())
    with pytest.raises(BufferError, match="copy is False"):
        array.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(BufferError, match="copy is False"):
        xp.from_dlpack(VALUES, device=device, copy=False)


def test_stream_numbers_follow_the_vendors_rules(device):
    array = xp.asarray(VALUES, device=device)
    allowed, refused = ([1, 2], [0]) if device.startswith("cuda") else ([0], [1, 2])
    for stream in [None, -1, *allowed]:
        array.__dlpack__(stream=stream)
    for stream in [-2, 1 << 64, "0", True, *refused]:
        with pytest.raises(treadle.ArgumentError, match="a stream"):
            array.__dlpack__(stream=stream)


def test_a_device_that_is_not_there_is_refused(device):
    class Elsewhere(Foreign):
        def __dlpack_device__(self):
            return super().__dlpack_device__()[0], 99

    with pytest.raises(treadle.UnsupportedError, match=":99 is not available"):
        xp.from_dlpack(Elsewhere(device))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_pytorch_shares_memory_both_ways_across_streams(device, on_hardware, dtype):
    if not on_hardware:
        pytest.skip("PyTorch can't use the emulator")
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no GPU")
    count = 1 << 24
    with torch.cuda.stream(torch.cuda.Stream(device.replace("hip", "cuda"))):
        theirs = torch.zeros(count, dtype=getattr(torch, dtype), device="cuda")
        for _ in range(50):
            theirs += 1
        ours = xp.from_dlpack(theirs)
    for _ in range(50):
        ours += 1
    returned = torch.from_dlpack(ours)
    assert returned.data_ptr() == theirs.data_ptr()
    assert bool((returned == 100).all())
