"""Treadle, set up to answer the questions that `Reference` answers."""

from typing import Any

import treadle


def load(task: str, folder: object, compute_type: str = "float32", **options: Any) -> Any:
    """`task` names the class."""
    return getattr(treadle, task)(str(folder), compute_type=compute_type, **options)


def search(model: Any, inputs: list[Any], **decoding: Any) -> list[Any]:
    """Decodes each input as it stands. For speech, each result is the one segment of a window."""
    if isinstance(model, treadle.Generator):
        return list(model.generate(inputs, **decoding))
    if isinstance(model, treadle.Translator):
        return list(model.translate(inputs, split_sentences=False, **decoding))
    plain = {"language": "en", "timestamps": False, "skip_silence": False, "temperature": 0}
    transcripts = [model.transcribe(audio, **plain | decoding) for audio in inputs]
    return [segment for transcript in transcripts for segment in transcript.segments]
