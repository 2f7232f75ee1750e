"""What the C API has besides its header: the keys of its options, and the JSON of its results."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from support.c_api import FailureError, Library
from support.served_models import siren_file, write_chat_model
from support.surface.shapes import shape_of
from support.tiny import write_model


def _option_facts(name: str, call: Callable[..., object]) -> list[str]:
    """The error for an unknown key lists the known ones."""
    try:
        call(unheard_of=1)
    except FailureError as error:
        keys = str(error).partition(" takes ")[2].split(", ")
        return [f"treadle_{name} takes {key}" for key in keys if key != "none"]
    return [f"treadle_{name} takes any key"]


def c_facts(library: Library, scratch: Path) -> Iterator[str]:
    """`scratch` is a folder for the models."""
    sound = scratch / "siren.wav"
    sound.write_bytes(siren_file(1))
    texts, short = (["rain"], 1), {"max_new_tokens": 4, "temperature": 0}
    chat, bert = write_chat_model(scratch / "chat"), write_model(scratch / "bert", "bert")
    marian, whisper = (write_model(scratch / name, name) for name in ("marian", "whisper"))
    words = {"word_timestamps": True, "temperature": 0}
    calls: dict[str, tuple[str, Path, tuple[object, ...], dict[str, int]]] = {
        "translate": ("TRANSLATE", marian, texts, short),
        "generate": ("GENERATE", chat, texts, short),
        "chat": ("GENERATE", chat, (["user"], *texts), short),
        "embed": ("EMBED", bert, texts, {}),
        "transcribe_file": ("TRANSCRIBE", whisper, (bytes(sound),), words),
    }
    yield from _option_facts("load", partial(library.load, "EMBED", bert))
    for name, (task, folder, arguments, options) in calls.items():
        model = library.load(task, folder, compute_type="float32")
        call = partial(library.call, name, model, *arguments)
        yield from _option_facts(name, call)
        (result,) = call(monitor=None, **options)
        yield from (f"treadle_{name} gives {leaf}" for leaf in shape_of(result))
        library.c.treadle_model_free(model)
