"""Images, which are float32 [height, width, channels] from 0 to 1, and fields fitted to them."""

from collections.abc import Callable
from typing import Unpack

from treadle import _checks, _configs
from treadle._checks import Location
from treadle._configs import Config
from treadle._native import fields as _native
from treadle._native.arrays import Array
from treadle.fields._field import DEFAULT_SEED, Data, Options, choices_of
from treadle.fields._trainer import Trainer


def read_image(path: Location) -> Array:
    """A PNG or a JPEG file, as grey, grey and alpha, RGB or RGBA."""
    return _native.read_image(_checks.path("path", path))


def write_png(path: Location, image: Data) -> None:
    _native.write_png(_checks.path("path", path), image)


def fit_image(
    image: Data,
    config: Config | None = None,
    *,
    steps: int | None = None,
    batch_size: int = 16384,
    seed: int = DEFAULT_SEED,
    device: str = "cpu",
    progress: Callable[[int, int, float], object] | None = None,
    **options: Unpack[Options],
) -> Trainer:
    """What `treadle fit` does. `progress` is called with the step, the steps in all, and a PSNR."""
    if progress is not None and not callable(progress):
        raise _checks.wrong_type("progress", "a function", progress)
    text = None if config is None else _configs.text_of("config", config)
    report = progress or (lambda *_: None)  # a call into Python also lets Ctrl-C through
    choices = choices_of(options)
    return Trainer._of(
        _native.fit_image(image, text, steps, batch_size, choices, seed, device, report)
    )


def render_image(trainer: Trainer, width: int, height: int, *, samples: int = 1) -> Array:
    """Each pixel is the mean of `samples` × `samples` values."""
    if not isinstance(trainer, Trainer):
        raise _checks.wrong_type("trainer", "a Trainer", trainer)
    return _native.render_image(trainer._native, width, height, samples)
