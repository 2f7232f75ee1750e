"""Treadle writes no CTranslate2 models, so each class here says that when it is called."""

from treadle._public import publish
from treadle.compat.ctranslate2._absent import absent_class

__all__: list[str] = []


def __getattr__(name: str) -> type:
    return absent_class("specs", name)


__dir__ = publish(__name__)
