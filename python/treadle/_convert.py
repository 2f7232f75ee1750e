"""Saving a model in a compute type."""

from treadle import _checks, _native
from treadle._checks import Location
from treadle._options import ModelOptions, checked
from treadle._watch import Event, Progress, watch


def convert(
    model: Location,
    output: Location,
    *,
    compute_type: str = "auto",
    threads: int | None = None,
    adapter: Location | None = None,
    cancel: Event | None = None,
    progress: Progress | None = None,
) -> None:
    """Saves a model quantized, as a folder that every task loads quickly, on any CPU.

    model: A folder, or a Hugging Face model as "name" or "name@revision".
    output: A new or empty folder. It is left as it was if the call fails or is cancelled.
    compute_type: The one type in which the folder will run, with the original's results in it.
    adapter: A LoRA adapter to merge into the saved weights.
    progress: Counts parameters.
    """
    _native.convert(
        _checks.path("model", model),
        _checks.path("output", output),
        checked(
            ModelOptions, {"compute_type": compute_type, "threads": threads, "adapter": adapter}
        ),
        watch(cancel, progress),
    )
