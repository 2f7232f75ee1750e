"""Models as CTranslate2's converter saves them, kept in the user's cache folder."""

from importlib.metadata import version
from pathlib import Path

from support.resources import CACHE


def ctranslate2_folder(source: Path, quantization: str) -> Path:
    """The name of `source` must stand for its contents, as that of a snapshot of the hub does."""
    folder = CACHE / f"ctranslate2-{version('ctranslate2')}" / f"{source.name}-{quantization}"
    if not folder.exists():
        from ctranslate2.converters import TransformersConverter

        wanted = ["tokenizer.json", "preprocessor_config.json"]
        converter = TransformersConverter(
            str(source), copy_files=[name for name in wanted if (source / name).exists()]
        )
        partial = folder.with_suffix(".partial")
        converter.convert(str(partial), quantization=quantization, force=True)
        partial.rename(folder)
    return folder
