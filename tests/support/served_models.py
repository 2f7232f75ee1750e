"""Tiny models and recordings for the tests of chats, the scheduler and the server."""

import io
import json
import wave
from pathlib import Path

from support.adapters import write_adapter
from support.recordings import siren
from support.resources import SAMPLE_RATE
from support.tiny import write_model

TEMPLATE = (
    "{% for m in messages %}{{ bos_token }}{{ m.role }}: {{ m.content }}{{ eos_token }}"
    "{% endfor %}{{ mood }}{% if add_generation_prompt %}{{ bos_token }}assistant:{% endif %}"
)


def write_chat_model(folder: Path, context: int = 512, seed: int = 0) -> Path:
    write_model(folder, "llama-untied", config={"max_position_embeddings": context}, seed=seed)
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"chat_template": TEMPLATE}))
    return folder


def write_chat_adapter(folder: Path, module: str = "self_attn.o_proj") -> Path:
    """For one of the modules whose matrix is square."""
    shapes = {f"model.layers.{layer}.{module}": (60, 60, 3) for layer in range(2)}
    return write_adapter(folder, shapes, lora_alpha=60)


def write_every_task(folder: Path, context: int = 512) -> list[str]:
    """The flags that serve a model of each task, and an adapter, all named for what they do."""
    return [
        "--model",
        f"chat={write_chat_model(folder / 'chat', context)}",
        f"translate={write_model(folder / 'translate', 'marian')}",
        f"transcribe={write_model(folder / 'transcribe', 'whisper')}",
        f"embed={write_model(folder / 'embed', 'bert')}",
        "--lora",
        f"tuned={write_chat_adapter(folder / 'tuned')}",
    ]


def siren_file(seconds: float) -> bytes:
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((siren(seconds) * 32767).astype("<i2").tobytes())
    return data.getvalue()
