"""What the model classes share: loading, and how a call is run."""

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, ClassVar, TypeVar

from treadle import _checks, release_cached_memory
from treadle._checks import Location
from treadle._errors import ArgumentError, UnsupportedError
from treadle._native import tokens as native
from treadle._watch import Watch
from treadle.compat.ctranslate2 import _arguments, _process
from treadle.compat.ctranslate2._arguments import Options, count, flag
from treadle.compat.ctranslate2._calls import Calls
from treadle.compat.ctranslate2._errors import RunError, as_its_errors
from treadle.compat.ctranslate2._results import AsyncResult, Fields, GenerationStepResult
from treadle.compat.ctranslate2._storage_view import StorageView

T = TypeVar("T")
Callback = Callable[[GenerationStepResult], object]

WATCH = Watch()  # answers Ctrl-C, and nothing else
_MOST_THREADS = 1024


def _contents_of(files: object) -> dict[str, bytes] | None:
    if files is None:
        return None
    if not isinstance(files, Mapping):
        raise _checks.wrong_type("files", "a dictionary from names to contents", files)
    contents = {}
    for name, file in files.items():
        content = file.read() if hasattr(file, "read") else file
        if not isinstance(content, bytes | str) or isinstance(file, str):
            raise _checks.wrong_type(f"files[{name!r}]", "bytes or a file object", file)
        content = content.encode() if isinstance(content, str) else content
        contents[_checks.text("a file's name", name)] = content
    return contents


def _thread_count(inter_threads: int, intra_threads: int) -> int:
    """Workers become one batch with all their threads. 0 is every core."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    each = intra_threads or (int(stated) if stated.isdecimal() else 0)
    return min(inter_threads * each, _MOST_THREADS)


def _native_callback(callback: Callback) -> Callable[[Fields], bool]:
    def report(fields: Fields) -> bool:
        if fields["logits"] is not None:
            fields["logits"] = StorageView(fields["logits"])
        return bool(callback(GenerationStepResult(**fields)))

    return report


class Model:
    _kind: ClassVar[str]

    def __init__(
        self,
        model_path: Location,
        device: str = "cpu",
        *,
        device_index: int | Sequence[int] = 0,
        compute_type: str | Mapping[str, str] = "default",
        inter_threads: int = 1,
        intra_threads: int = 0,
        max_queued_batches: int = 0,
        flash_attention: bool = False,
        tensor_parallel: bool = False,
        files: Mapping[str, bytes | IO[Any]] | None = None,
    ) -> None:
        """Loads a model that one of CTranslate2's converters made.

        device: "cpu", "cuda" or "auto". With a list as `device_index`, each GPU gets a copy, and
            calls go to them in turn.
        compute_type: One of `get_supported_compute_types`, "default" for the type that the model
            was saved in, or "auto" for the fastest. A dictionary gives one for each device.
        inter_threads, intra_threads: The model runs on their product; 0 takes every core.
        max_queued_batches: The asynchronous calls that may wait to run; -1 is any number.
        files: The folder's files in memory, by name. Then `model_path` only names the model.
        """
        flag("flash_attention", flash_attention)
        if flag("tensor_parallel", tensor_parallel):
            raise UnsupportedError("tensor_parallel is not supported; a model runs on one device")
        indices = _arguments.one_or_more_counts("device_index", device_index)
        self._indices = [indices] if isinstance(indices, int) else indices
        self._workers = count("inter_threads", inter_threads) * len(self._indices)
        if self._workers == 0:
            raise ArgumentError("a model needs a device_index, and inter_threads of at least 1")
        names = (_process.device_named(device, index) for index in self._indices)
        self._devices = list(dict.fromkeys(names))
        if isinstance(compute_type, Mapping):
            compute_type = compute_type.get(device) or compute_type.get(self.device, "default")
        self._asked_type = _checks.text("compute_type", compute_type)
        self._threads = _thread_count(inter_threads, count("intra_threads", intra_threads))
        self._most_waiting = _arguments.integer("max_queued_batches", max_queued_batches)
        self._most_waiting = self._most_waiting or 4 * self._workers
        self._files = native.Files(_checks.path("model_path", model_path), _contents_of(files))
        self._own_calls = Calls(self._most_waiting)
        self._turns = itertools.count()
        self._copies: list[native.Model] = []
        self.load_model()
        with as_its_errors():
            self._facts = self._copies[0].facts()

    @property
    def device(self) -> str:
        return "cpu" if self._devices == ["cpu"] else "cuda"

    @property
    def device_index(self) -> list[int]:
        return list(self._indices)

    @property
    def compute_type(self) -> str:
        """The type that the model runs in."""
        name: str = self._facts["weight_type"]
        return "int8_float32" if name == "int8" else name

    @property
    def tensor_parallel(self) -> bool:
        return False

    @property
    def num_queued_batches(self) -> int:
        """The calls that wait to run."""
        return len(self._calls.waiting)

    @property
    def num_active_batches(self) -> int:
        """The calls that run, or wait to."""
        return self._calls.running + len(self._calls.waiting)

    @property
    def model_is_loaded(self) -> bool:
        return bool(self._copies)

    def unload_model(self, to_cpu: bool = False) -> None:
        """Frees the weights, once the calls that have begun are over. On the CPU, `to_cpu` leaves
        them where they are.
        """
        if flag("to_cpu", to_cpu) and self.device == "cpu":
            return
        self._copies = []
        for device in self._devices:
            release_cached_memory(device)

    def load_model(self, keep_cache: bool = False) -> None:
        """Reads the model's files again, unless it is loaded."""
        flag("keep_cache", keep_cache)
        if self._copies:
            return
        with as_its_errors():
            self._copies = [
                native.Model(self._files, self._kind, device, self._asked_type, self._threads)
                for device in self._devices
            ]

    @property
    def _calls(self) -> Calls:
        if self._own_calls.process != os.getpid():  # a forked child has none of the threads
            self._own_calls = Calls(self._most_waiting)
        return self._own_calls

    def _copy(self, device: str | None = None) -> native.Model:
        """The one on `device` if there is one, and else the next in turn."""
        copies = self._copies
        if not copies:
            raise RunError("the model is unloaded; call load_model() first")
        if device in self._devices:
            return copies[self._devices.index(device)]
        return copies[next(self._turns) % len(copies)]

    def _options(self, arguments: Mapping[str, object], *inputs: str) -> Options:
        """As `_arguments.keywords`, with the settings of the process."""
        options = _arguments.keywords(arguments, *inputs)
        options["warns"] = _process.shows_warnings()
        if options.get("sampling_topk", 1) != 1 and (seed := _process.next_seed()) is not None:
            options["seed"] = seed
        if "callback" in options:
            options["callback"] = _native_callback(options["callback"])
        return options

    def _batch(
        self, work: Callable[[], list[T]], size: int, options: Options, later: type[AsyncResult[T]]
    ) -> list[Any]:
        """The `size` results of `work`, or for an asynchronous call a `later` for each."""
        if size == 0:
            return []
        if not options["asynchronous"]:
            return self._calls.run(work)
        call = self._calls.start(work)
        return [later(call, index) for index in range(size)]
