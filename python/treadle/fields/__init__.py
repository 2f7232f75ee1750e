"""Neural fields: an encoding of a few coordinates, and a small network.

    trainer = treadle.fields.Trainer(2, 3, "config_hash.json")
    loss = trainer.step(positions, colours)
    colours = trainer(positions)

Configs and parameters are tiny-cuda-nn's. See docs/fields.md.
"""

from treadle._native.fields import loss, psnr
from treadle._public import publish
from treadle.fields._field import Field, Options
from treadle.fields._images import fit_image, read_image, render_image, write_png
from treadle.fields._layers import Encoding, Network, NetworkWithInputEncoding
from treadle.fields._trainer import BatchResult, Trainer

__all__ = [
    "BatchResult",
    "Encoding",
    "Field",
    "Network",
    "NetworkWithInputEncoding",
    "Options",
    "Trainer",
    "fit_image",
    "loss",
    "psnr",
    "read_image",
    "render_image",
    "write_png",
]

__dir__ = publish(__name__)
