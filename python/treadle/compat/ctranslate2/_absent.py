"""Classes of CTranslate2's that can be imported, but not used."""

from typing import NoReturn

from treadle._errors import UnsupportedError


def absent_class(module: str, name: str) -> type:
    """A program that converts only when it has no model yet still gets past its imports."""
    message = (
        f"Treadle runs CTranslate2's models but doesn't write them, so it has no "
        f"ctranslate2.{module}.{name}; convert with the ctranslate2 package, or give a Hugging "
        "Face model as it is to treadle.Translator, Generator, Transcriber or Encoder"
    )
    if not name[:1].isupper():
        raise AttributeError(message)

    class Refusal(type):
        def __call__(cls, *arguments: object, **keywords: object) -> NoReturn:
            raise UnsupportedError(message)

    return Refusal(name, (), {"__doc__": message})
