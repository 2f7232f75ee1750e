"""Chat templates in the styles of well-known models, random chats, and Jinja2 to compare with."""

import json
import random
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from support.tiny import vocabularies

STYLES = {
    path.stem: path.read_text("utf-8")
    for path in sorted((Path(__file__).parents[1] / "fixtures/chat_templates").glob("*.jinja"))
}
SPECIAL_TOKENS = [
    *("<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|im_start|>", "<|im_end|>"),
    *("[INST]", "[/INST]", "<start_of_turn>", "<end_of_turn>"),
    *("<|system|>", "<|user|>", "<|assistant|>", "<|end|>"),
]
UNFLAGGED_TOKENS = ["<think>", "</think>", "<｜User｜>", "<｜Assistant｜>", "<table>", "\n\n"]
NAMED_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
WORDS = [
    *("the", "Cat", "é", "ß", "日本", "🙂", "e\u0301", "0", "<table>", "/no_think", "{{ x }}"),
    *(" ", "  ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "\x1f", "'", '"', "\\", "<", "|>", "&"),
]


def write_tokenizer(folder: Path, *, normalizer: object = None, **settings: object) -> Path:
    """A byte-level tokenizer with every style's tokens. With a normalizer, they are normalized."""
    files = vocabularies.llama()
    parts = files["tokenizer.json"]
    parts["normalizer"] = normalizer
    first_id = len(parts["model"]["vocab"])
    for index, token in enumerate(SPECIAL_TOKENS + UNFLAGGED_TOKENS, first_id):
        flags = {"special": token in SPECIAL_TOKENS, "normalized": normalizer is not None}
        parts["added_tokens"].append({"id": index, "content": token, **flags})
    files["tokenizer_config.json"] |= settings
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def random_chat(generator: random.Random, words: list[str] = WORDS) -> list[dict[str, str]]:
    """Most have their roles in the usual order."""
    roles = ["system", "user", "assistant", "user", "assistant", "user"]
    roles = roles[generator.randrange(2) : generator.randint(2, len(roles))]
    if generator.random() < 0.25:
        roles = generator.choices([*roles, "tool", "critic"], k=len(roles))
    return [
        {"role": role, "content": "".join(generator.choices(words, k=generator.randrange(8)))}
        for role in roles
    ]


class _Generation(jinja2.ext.Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), True))


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@cache
def _compiled(source: str) -> jinja2.Template:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = lambda value, **style: json.dumps(
        value, **{"ensure_ascii": False, **style}
    )
    functions = {"raise_exception": _raise, "strftime_now": lambda f: datetime.now().strftime(f)}
    return environment.from_string(source, functions)


def render_with_jinja2(source: str, **variables: Any) -> str:
    """With the settings that Transformers gives it."""
    given = {"tools": None, "documents": None, "add_generation_prompt": True, **NAMED_TOKENS}
    return _compiled(source).render(given | variables)
