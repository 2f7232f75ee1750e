"""Devices, streams and events from Python."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.processes import python, run
from treadle.gpu import Stream

VALUES = np.arange(1000, dtype=np.float32)


def test_the_cpu_is_listed_before_the_gpus(device):
    devices = treadle.available_devices()
    assert devices[0] == "cpu"
    assert device in devices


def test_memory_is_counted_and_given_back(device):
    treadle.release_cached_memory(device)
    before = treadle.memory_usage(device)
    array = xp.empty(32 << 20, dtype=xp.uint8, device=device)
    during = treadle.memory_usage(device)
    assert during.reserved >= during.in_use == before.in_use + (32 << 20)
    del array
    treadle.release_cached_memory(device)
    assert treadle.memory_usage(device) == before


@pytest.mark.parametrize("how", ["eager", "compiled"])
def test_cached_memory_makes_way_for_the_librarys_workspace(device, on_hardware, how):
    if on_hardware or not device.startswith("cuda"):
        pytest.skip("it needs a small card with cuBLASLt")
    script = """
        import contextlib, treadle.array as xp
        device, how = sys.argv[1:]
        x = xp.ones((24, 512), device=device)
        xp.empty(40 << 20, dtype=xp.uint8, device=device)
        multiply = xp.matmul
        if how == "compiled":
            multiply = treadle.compile(multiply)
            with contextlib.suppress(treadle.OutOfMemoryError):
                multiply(x, x.T)
        print(multiply(x, x.T)[0, 0].item())
    """
    small = os.environ | {"TREADLE_EMULATOR_MEGABYTES": "64", "TREADLE_GPU_EXACT_MEMORY": "0"}
    assert run(*python(script, device, how), env=small).lines == ["512.0"]


def test_blocks_nest_and_belong_to_their_thread(device):
    shared = Stream.current(device)
    with Stream(device) as outer, ThreadPoolExecutor(1) as pool:
        with Stream(device) as inner:
            assert Stream.current(device) == inner != outer
        assert Stream.current(device) == outer != shared
        assert pool.submit(Stream.current, device).result() == shared
    assert (Stream.current(device), shared.device) == (shared, device)


def test_blocks_must_end_in_order(device):
    refusal = pytest.raises(treadle.ArgumentError, match="after those inside it")
    with Stream(device) as outer, Stream(device), refusal:
        outer.__exit__()


def test_a_stream_waits_for_an_event_of_another(device):
    side = Stream(device)
    array = xp.asarray(VALUES).to_device(device, stream=side)
    assert Stream.current(device) != side
    Stream.current(device).wait(side.record())
    assert array.tolist() == VALUES.tolist()


@pytest.mark.parametrize("through", ["event", "stream", "device"])
def test_waiting_gets_the_work_done(device, on_hardware, through):
    with Stream(device) as stream:
        start = stream.record()
        xp.asarray(VALUES, device=device)
        end = stream.record()
    unasked = stream.record()
    assert on_hardware or not end.done()
    if through == "device":
        treadle.synchronize(device)
    else:
        (unasked if through == "event" else stream).synchronize()
    assert unasked.done()
    assert end.seconds_since(start) >= 0 >= start.seconds_since(end)


def test_wrong_arguments_are_named(device):
    with pytest.raises(treadle.ArgumentError, match="needs a GPU"):
        Stream("cpu")
    with pytest.raises(treadle.ArgumentError, match="'gpu'"):
        treadle.synchronize("gpu")
    with pytest.raises(treadle.ArgumentTypeError, match="event"):
        Stream(device).wait(None)
    with pytest.raises(treadle.ArgumentError, match="is no stream of cpu"):
        xp.ones(1).to_device("cpu", stream=Stream(device))
