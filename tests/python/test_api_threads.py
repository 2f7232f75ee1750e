"""The package under threads, fork, Ctrl-C and interpreter exit."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import treadle
from support.processes import TIMEOUT, python, read_until, run, started

pytestmark = pytest.mark.filterwarnings("ignore::treadle.Warning")

# `entered` is set from inside a call that never ends by itself.
PRELUDE = """
        import os, threading, warnings
        warnings.simplefilter("ignore")
        generator = treadle.Generator(sys.argv[1], threads=2)
        endless = {"min_new_tokens": 900_000, "temperature": 1}
        entered = threading.Event()

        class Witness:
            def is_set(self):
                entered.set()
"""


@pytest.fixture(scope="module")
def model(tiny_model):
    return tiny_model("llama", config={"max_position_embeddings": 1_000_000})


class Switch(threading.Event):
    """An event that tells when a call has first looked at it."""

    def __init__(self):
        super().__init__()
        self.seen = threading.Event()

    def is_set(self):
        self.seen.set()
        return super().is_set()


def test_threads_get_the_results_that_they_would_get_alone(model):
    generator = treadle.Generator(model)

    def work(index):
        options = {"max_new_tokens": 5 + index, "temperature": 1, "seed": index}
        prompt = "It rains. " * (1 + index % 5)
        streamed = "".join(generator.stream(prompt, **options))
        return generator.generate(prompt, **options), streamed, generator.score(prompt)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(32))) == [work(index) for index in range(32)]


def test_another_thread_runs_during_a_call_and_can_cancel_it(model):
    generator, cancel = treadle.Generator(model), Switch()
    with ThreadPoolExecutor() as pool:
        endless = pool.submit(generator.generate, "Hello", min_new_tokens=900_000, cancel=cancel)
        try:
            assert cancel.seen.wait(TIMEOUT)
            assert generator.generate("Hi", max_new_tokens=3).finish_reason != "cancelled"
        finally:
            cancel.set()
        assert endless.result(TIMEOUT).finish_reason == "cancelled"


def test_another_thread_can_close_a_stream_that_is_being_read(model):
    switch = Switch()
    stream = treadle.Generator(model).stream(
        "Hello", min_new_tokens=900_000, beam_size=2, cancel=switch
    )
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(list, stream)
        assert switch.seen.wait(TIMEOUT)
        stream.close()
        reading.result(TIMEOUT)
    assert stream.result.finish_reason == "cancelled"


def test_ctrl_c_ends_a_call_and_the_model_still_works(model):
    script = """
        expected = generator.generate("Hello", max_new_tokens=5)
        def announce():
            entered.wait()
            print("running", flush=True)
        threading.Thread(target=announce).start()
        try:
            generator.generate("Hello", cancel=Witness(), **endless)
        except KeyboardInterrupt:
            print(generator.generate("Hello", max_new_tokens=5) == expected)
    """
    handle_ctrl_c = "        import signal; signal.signal(2, signal.default_int_handler)"
    with started(*python(handle_ctrl_c + PRELUDE + script, model)) as process:
        read_until(process.stdout, b"running\n")
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=TIMEOUT) == (b"True\n", b"")


def test_a_signal_ends_a_call_that_has_no_callbacks(model):
    script = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            generator.generate("Hello", **endless)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run(*python(PRELUDE + script, model)).lines == ["interrupted"]


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "during-another-threads-call"])
def test_a_model_works_in_a_forked_child(model, busy):
    script = f"""
        expected = generator.generate("Hello", max_new_tokens=5)
        if {busy}:
            work = lambda: generator.generate("Hi", cancel=Witness(), **endless)
            threading.Thread(target=work, daemon=True).start()
            entered.wait()
        for _ in range(5):
            if (child := os.fork()) == 0:
                sys.exit(generator.generate("Hello", max_new_tokens=5) != expected)
            print(os.waitpid(child, 0)[1], flush=True)
    """
    assert run(*python(PRELUDE + script, model)).lines == ["0"] * 5


@pytest.mark.parametrize(
    "work",
    [
        "generator.generate('Hello', **endless)",
        "list(generator.stream('Hello', **endless))",
        "generator.generate(['Hello'] * 9, max_new_tokens=1, progress=lambda *_: time.sleep(1e-3))",
        "treadle.Generator(sys.argv[1])",
    ],
    ids=["call", "stream", "callback", "load"],
)
def test_the_interpreter_exits_cleanly_under_daemon_threads(model, work):
    script = f"""
        import time
        live = generator.stream("Hello", **endless)
        next(live)
        def work():
            while True:
                entered.set()
                {work}
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        entered.wait()

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)  # so that the threads ask for the GIL during shutdown
        sys.slow = Slow()
        time.sleep(0.05)
    """
    outcome = run(*python(PRELUDE + script, model))
    assert (outcome.status, outcome.errors) == (0, "")
