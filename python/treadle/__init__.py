"""Run Hugging Face Transformers checkpoints: translate, generate, transcribe and embed.

    translator = treadle.Translator("google-t5/t5-small")
    print(translator.translate("The house is wonderful.", target_language="de").text)

Models are safe to share between threads, release the GIL and answer Ctrl-C.
"""

from treadle import _native
from treadle._convert import convert
from treadle._errors import (
    ArgumentError,
    ArgumentTypeError,
    CancelledError,
    DownloadError,
    Error,
    FileError,
    FormatError,
    NotFoundError,
    NumericError,
    OutOfMemoryError,
    UnsupportedError,
    Warning,
)
from treadle._info import ModelInfo, SystemInfo, info, inspect
from treadle._options import DecodingOptions, TranscriptionOptions
from treadle._profiler import Profiler
from treadle._results import Result, Score, Segment, Transcript, Word
from treadle._stream import Stream
from treadle._text_tasks import Encoder, Generator, Translator
from treadle._tokenizer import Tokenizer
from treadle._transcriber import Transcriber

__version__ = _native.version

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "CancelledError",
    "DecodingOptions",
    "DownloadError",
    "Encoder",
    "Error",
    "FileError",
    "FormatError",
    "Generator",
    "ModelInfo",
    "NotFoundError",
    "NumericError",
    "OutOfMemoryError",
    "Profiler",
    "Result",
    "Score",
    "Segment",
    "Stream",
    "SystemInfo",
    "Tokenizer",
    "Transcriber",
    "Transcript",
    "TranscriptionOptions",
    "Translator",
    "UnsupportedError",
    "Warning",
    "Word",
    "convert",
    "info",
    "inspect",
]

# Tracebacks, help and pickles then use the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
