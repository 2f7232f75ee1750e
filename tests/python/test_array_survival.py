"""Nothing done to arrays crashes the interpreter. Each test runs in a process of its own."""

import subprocess
import sys

import pytest

from support.resources import ROOT


def run_python(*arguments):
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT / "tests",
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert result.returncode == 0, result.stdout[-300:] + result.stderr
    return result


def test_junk_arguments_raise_treadles_errors():
    lines = run_python("-m", "support.junk", "200").stdout.splitlines()
    assert {"calling treadle.array.add", "calling Array.__setitem__"} <= set(lines)
    # The methods keep Python's own errors, as for a format, a keyword or a read-only attribute.
    assert sorted({line for line in lines if line.startswith("foreign treadle")}) == []


PROGRAMS = {
    "a long chain of arrays over each other's memory": """
x = xp.ones(1)
for _ in range(50000):
    x = xp.from_dlpack(np.from_dlpack(xp.asarray(np.asarray(x))))
del x
""",
    "exit with shared memory in cycles and capsules": """
cycle = [xp.asarray(np.ones(3)), np.asarray(xp.ones(3)), memoryview(xp.ones(3))]
cycle += [cycle, xp.from_dlpack(np.ones(3)).__dlpack__(), xp.ones(3).__dlpack__(max_version=(1, 0))]
""",
    "exit while daemon threads compute": """
def work(size):
    while True:
        x = xp.asarray(np.ones(size))
        x.requires_grad = True
        xp.sum(xp.exp(x)[[0, 1]], axis=np.int64(0)).backward()
        started.set()

for size in (2, 2, 2**17, 2**17):
    started = threading.Event()
    threading.Thread(target=work, args=(size,), daemon=True).start()
    started.wait()
""",
    "threads that rebind, write and differentiate one array": """
sys.setswitchinterval(1e-5)
x = xp.ones(2**17)

def work(action):
    for _ in range(150):
        with contextlib.suppress(treadle.Error):
            action()

actions = [
    lambda: setattr(x, "requires_grad", not x.requires_grad),
    lambda: setattr(x, "grad", None),
    lambda: x.__iadd__(1),
    lambda: (x * x).sum().backward(),
    lambda: (x + x).sum().backward(),
    lambda: (x.grad, np.asarray(x[::2]).sum()),
]
with concurrent.futures.ThreadPoolExecutor(len(actions)) as pool:
    list(pool.map(work, actions))
""",
    "fork while another thread computes": """
x = xp.asarray(np.ones(2**18, np.float32))

def work():
    while True:
        xp.sum(x * np.ones(1, np.float32))

threading.Thread(target=work, daemon=True).start()
for _ in range(10):
    if os.fork() == 0:
        signal.alarm(20)
        os._exit(0 if xp.sum(x + x).item() == 2**19 else 1)
    assert os.wait()[1] == 0
""",
    "a list that changes while it is read": """
class Shrinking:
    def __index__(self):
        shape.clear()
        return 1

for function in (xp.zeros, lambda sizes: xp.split(xp.ones(9), sizes), xp.ones(9).__getitem__):
    shape = [Shrinking(), *range(1000, 1005)]
    with contextlib.suppress(treadle.Error):
        function(shape)
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_interpreter_survives(name):
    imports = (
        "import concurrent.futures, contextlib, os, signal, sys, threading\n"
        "import numpy as np, treadle, treadle.array as xp\n"
    )
    assert run_python("-W", "ignore", "-c", imports + PROGRAMS[name]).stderr == ""
