"""Run Hugging Face Transformers checkpoints: translate, generate, transcribe and embed.

    translator = treadle.Translator("google-t5/t5-small")
    print(translator.translate("The house is wonderful.", target_language="de").text)

Models are safe to share between threads, release the GIL and answer Ctrl-C.
"""

import importlib
from types import ModuleType

from treadle import _native, array, gpu
from treadle._autograd import (
    backward,
    check_gradients,
    custom_gradient,
    enable_grad,
    grad,
    gradients,
    no_grad,
    value_and_grad,
)
from treadle._compile import Compiled, compile, lazy
from treadle._convert import convert
from treadle._encoder import Classification, Encoder, Relevance
from treadle._errors import (
    ArgumentError,
    ArgumentTypeError,
    CancelledError,
    DownloadError,
    DTypeError,
    Error,
    ExchangeError,
    FileError,
    FormatError,
    GradientError,
    IndexError,
    NotFoundError,
    NumericError,
    OutOfMemoryError,
    RecordingError,
    UnsupportedError,
    Warning,
)
from treadle._files import load, load_checkpoint, load_metadata, save, save_checkpoint
from treadle._info import ModelInfo, SystemInfo, info, inspect
from treadle._lora import LoraModel
from treadle._native.arrays import get_threads, set_threads
from treadle._native.devices import release_cached_memory, synchronize
from treadle._native.transforms import eval, is_grad_enabled, stop_gradient
from treadle._options import (
    DecodingOptions,
    GenerationOptions,
    TranscriptionOptions,
    TranslationOptions,
)
from treadle._parallel import follow, parallel_rank
from treadle._permissions import set_permissions
from treadle._profiler import Profiler
from treadle._public import publish
from treadle._resources import MemoryUsage, available_devices, memory_usage
from treadle._results import Result, Score, Segment, TokenEvent, Transcript, Usage, Word
from treadle._stream import Stream
from treadle._text_tasks import Generator, Translator
from treadle._tokenizer import Tokenizer
from treadle._transcriber import Transcriber

__version__ = _native.version

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "CancelledError",
    "Classification",
    "Compiled",
    "DTypeError",
    "DecodingOptions",
    "DownloadError",
    "Encoder",
    "Error",
    "ExchangeError",
    "FileError",
    "FormatError",
    "GenerationOptions",
    "Generator",
    "GradientError",
    "IndexError",
    "LoraModel",
    "MemoryUsage",
    "ModelInfo",
    "NotFoundError",
    "NumericError",
    "OutOfMemoryError",
    "Profiler",
    "RecordingError",
    "Relevance",
    "Result",
    "Score",
    "Segment",
    "Stream",
    "SystemInfo",
    "TokenEvent",
    "Tokenizer",
    "Transcriber",
    "Transcript",
    "TranscriptionOptions",
    "TranslationOptions",
    "Translator",
    "UnsupportedError",
    "Usage",
    "Warning",
    "Word",
    "array",
    "available_devices",
    "backward",
    "check_gradients",
    "compile",
    "convert",
    "custom_gradient",
    "enable_grad",
    "eval",
    "follow",
    "get_threads",
    "gpu",
    "grad",
    "gradients",
    "info",
    "inspect",
    "is_grad_enabled",
    "lazy",
    "load",
    "load_checkpoint",
    "load_metadata",
    "memory_usage",
    "no_grad",
    "parallel_rank",
    "release_cached_memory",
    "save",
    "save_checkpoint",
    "set_permissions",
    "set_threads",
    "stop_gradient",
    "synchronize",
    "value_and_grad",
]

# These load on first use. `dir` leaves out the two that need another package, since tools such as
# `help` load all that it lists.
_SUBMODULES = ("compat", "data", "fields", "nn", "optim", "random", "transducer")
__dir__ = publish(__name__, *_SUBMODULES)


def __getattr__(name: str) -> ModuleType:
    if name in (*_SUBMODULES, "ray", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
