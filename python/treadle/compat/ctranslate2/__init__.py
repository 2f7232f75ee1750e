"""CTranslate2's runtime interface, on Treadle. docs/ctranslate2.md lists what differs."""

from treadle._public import publish
from treadle.compat.ctranslate2 import converters, models, specs
from treadle.compat.ctranslate2._encoder import Encoder
from treadle.compat.ctranslate2._generator import Generator
from treadle.compat.ctranslate2._process import (
    MpiInfo,
    clear_cpu_allocator_cache,
    contains_model,
    get_cuda_device_count,
    get_log_level,
    get_mps_device_count,
    get_supported_compute_types,
    set_log_level,
    set_random_seed,
)
from treadle.compat.ctranslate2._results import (
    AsyncGenerationResult,
    AsyncScoringResult,
    AsyncTranslationResult,
    EncoderForwardOutput,
    ExecutionStats,
    GenerationResult,
    GenerationStepResult,
    ScoringResult,
    TranslationResult,
)
from treadle.compat.ctranslate2._storage_view import DataType, Device, StorageView
from treadle.compat.ctranslate2._translator import Translator

# The release whose interface this is, since programs compare it to choose their arguments.
__version__ = "4.8.1"

__all__ = [
    "AsyncGenerationResult",
    "AsyncScoringResult",
    "AsyncTranslationResult",
    "DataType",
    "Device",
    "Encoder",
    "EncoderForwardOutput",
    "ExecutionStats",
    "GenerationResult",
    "GenerationStepResult",
    "Generator",
    "MpiInfo",
    "ScoringResult",
    "StorageView",
    "TranslationResult",
    "Translator",
    "clear_cpu_allocator_cache",
    "contains_model",
    "converters",
    "get_cuda_device_count",
    "get_log_level",
    "get_mps_device_count",
    "get_supported_compute_types",
    "models",
    "set_log_level",
    "set_random_seed",
    "specs",
]

__dir__ = publish(__name__)
