"""The shapes of what the program prints for other programs to read."""

import json
from collections.abc import Iterator
from pathlib import Path

from support.processes import run
from support.served_models import siren_file
from support.surface.shapes import shape_of
from support.tiny import write_model
from support.tiny_heads import write_classifier


def output_facts(program: str, scratch: Path) -> Iterator[str]:
    """`scratch` is a folder for the models."""
    gpt2, bert, whisper = (
        write_model(scratch / name, name) for name in ("gpt2", "bert", "whisper")
    )
    ranker, _ = write_classifier(scratch / "ranker", ["relevant"])
    converted, sound = scratch / "converted", scratch / "siren.wav"
    sound.write_bytes(siren_file(1))
    assert run(program, "convert", gpt2, "--output", converted).status == 0
    transcribe: list[object] = ["transcribe", sound, "--model", whisper, "--word-timestamps"]
    transcribe += ["--temperature", 0, "--compute-type", "float32"]
    commands: dict[str, list[object]] = {
        "info --json": ["info", "--json"],
        "inspect --json": ["inspect", converted, "--json"],
        "embed": ["embed", "--model", bert],
        "classify": ["classify", "--model", ranker],
        "rerank": ["rerank", "--model", ranker, "--query", "sun"],
        "score": ["score", "--model", gpt2],
        "transcribe --format json": [*transcribe, "--format", "json", sound],
    }
    for name, arguments in commands.items():
        lines = run(program, *arguments, stdin="rain and sun\n").lines
        values = ["".join(lines)] if "--json" in arguments else lines
        for leaf in (leaf for value in values for leaf in shape_of(json.loads(value))):
            yield f"treadle {name} prints {leaf}"
    columns = run(program, *transcribe, "--format", "tsv").lines[0].split("\t")
    yield f"treadle transcribe --format tsv has the columns {', '.join(columns)}"
