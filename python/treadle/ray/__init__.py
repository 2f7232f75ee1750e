"""Translation, transcription and embedding over a Ray Data set, on a pool of actors.

    lines = ray.data.read_text("news.txt")
    german = treadle.ray.translate(lines, "google-t5/t5-small", target_language="de")
    german.write_parquet("german")

Each function adds columns to the set. A row that fails gets a message in one, and the rest go on.
"""

import importlib

try:
    importlib.import_module("ray.data")
except ImportError as error:
    raise ModuleNotFoundError(
        f"treadle.ray needs Ray Data, which can't be imported ({error}); "
        'install Treadle with its extra "ray", or run: pip install "ray[data]"',
        name="ray",
    ) from error

from treadle._public import publish
from treadle.ray._datasets import JobOptions, embed, transcribe, translate

__all__ = ["JobOptions", "embed", "transcribe", "translate"]

__dir__ = publish(__name__)
