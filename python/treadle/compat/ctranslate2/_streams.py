"""Results that come a few at a time, made from the methods that take a batch."""

import asyncio
import contextlib
import itertools
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any

from treadle._errors import ArgumentError
from treadle.compat.ctranslate2 import _arguments
from treadle.compat.ctranslate2._arguments import Options
from treadle.compat.ctranslate2._results import GenerationStepResult

BatchMethod = Callable[..., list[Any]]
Event = GenerationStepResult | Future[Any]  # the call's future ends a stream

_BATCHES_READ_AHEAD = 16
_ENDED = object()


def _groups(inputs: list[Iterable[Any]], size: int, of_tokens: bool) -> Iterator[list[Any]]:
    group: list[tuple[Any, ...]] = []
    taken = 0
    for example in itertools.zip_longest(*inputs, fillvalue=_ENDED):
        if any(part is _ENDED for part in example):
            raise ArgumentError("the iterables have different lengths")
        group.append(example)
        taken += max(len(example[0]), 1) if of_tokens else 1
        if taken >= size:
            yield group
            group, taken = [], 0
    if group:
        yield group


def results_of(
    method: BatchMethod, inputs: list[Iterable[Any]], size: int, batch_type: str, options: Options
) -> Iterator[Any]:
    """A result for each example, in order. A batch size of 1 reads no example ahead."""
    if _arguments.integer("max_batch_size", size) < 1:
        raise ArgumentError(f"max_batch_size must be at least 1, not {size}")
    of_tokens = _arguments.batch_type("batch_type", batch_type) == "tokens"
    options = options | {"max_batch_size": size, "batch_type": batch_type, "asynchronous": False}
    for group in _groups(inputs, size if size == 1 else size * _BATCHES_READ_AHEAD, of_tokens):
        yield from method(*map(list, zip(*group, strict=True)), **options)


def step_options(arguments: dict[str, Any], *inputs: str) -> Options:
    """The options of a batch method, from the `locals()` of a method that streams tokens."""
    options = {name: value for name, value in arguments.items() if name not in ("self", *inputs)}
    options["return_scores"] = options.pop("return_log_prob")
    return options | {"beam_size": 1, "asynchronous": True}


@contextlib.contextmanager
def _running(
    method: BatchMethod, inputs: list[Any], options: Options, put: Callable[[Event], object]
) -> Iterator[None]:
    """Starts the call, and stops it at the end of the block."""
    closed = threading.Event()
    callback = options.get("callback")

    def report(step: GenerationStepResult) -> bool:
        if closed.is_set():
            return True
        stops = callback is not None and callback(step)
        put(step)
        return bool(stops)

    try:
        results = method(*inputs, **options | {"callback": report})
        if results:
            call = results[0]._call
        else:
            call = Future()
            call.set_result([])
        call.add_done_callback(put)
        yield
    finally:
        closed.set()


def steps_of(
    method: BatchMethod, inputs: list[Any], options: Options
) -> Iterator[GenerationStepResult]:
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()
    with _running(method, inputs, options, events.put):
        while not isinstance(event := events.get(), Future):
            yield event
    event.result()


async def async_steps_of(
    method: BatchMethod, inputs: list[Any], options: Options
) -> AsyncGenerator[GenerationStepResult, None]:
    events: asyncio.Queue[Event] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def put(event: Event) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has been closed
            loop.call_soon_threadsafe(events.put_nowait, event)

    with _running(method, inputs, options, put):
        while not isinstance(event := await events.get(), Future):
            yield event
    event.result()
