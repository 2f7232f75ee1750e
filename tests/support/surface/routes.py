"""The server's routes, their fields, the shapes of their answers, and its metrics.

All are asked of a running server. It lists neither its routes nor their fields, so each path and
each word that its sources spell out is tried.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from support.served_models import siren_file, write_every_task
from support.server import Json, Server, form_bytes, request_bytes, serving
from support.surface.shapes import shape_of

# The bias settles which token comes, so that no rounding can change an answer's shape.
_DECODING = {"max_tokens": 2, "logit_bias": {"70": 100}}
_STREAM = {"stream": True, "stream_options": {"include_usage": True}}
_CHAT = {"messages": [{"role": "user", "content": [{"type": "text", "text": "rain"}]}]}
_SPEECH: dict[str, Json] = {
    "": {"temperature": "1"},  # which turns the slow fallback off
    " as verbose_json": {"response_format": "verbose_json", "timestamp_granularities[]": "word"},
    " as a stream": {"stream": "true"},
}
# For each route its plainest request, and what other requests add to that.
_REQUESTS: dict[str, dict[str, Json]] = {
    "/v1/chat/completions": {
        "": _CHAT | _DECODING | {"model": "chat"},
        " with logprobs": {"logprobs": True, "top_logprobs": 1},
        " as a stream": _STREAM,
    },
    "/v1/completions": {
        "": _DECODING | {"model": "chat", "prompt": "rain"},
        " with logprobs": {"logprobs": 1},
        " as a stream": _STREAM,
    },
    "/v1/embeddings": {"": {"input": "rain"}, " as base64": {"encoding_format": "base64"}},
    "/v1/translate": {"": _DECODING | {"input": "rain"}},
    "/v1/audio/transcriptions": _SPEECH,
    "/v1/audio/translations": _SPEECH,
}
_FAULTS: dict[str, tuple[str, Json]] = {
    "an unknown route": ("/none", {}),
    "an unknown model": ("/v1/completions", {"model": "none"}),
    "a bad field": ("/v1/completions", {"temperature": -1}),
    "too long a prompt": ("/v1/completions", {"prompt": "rain " * 600}),
}
_SIREN = siren_file(1)
# Its header with no sound, which never reaches the model.
_SILENCE = _SIREN[:44].ljust(len(_SIREN), b"\0")
_NO_ROUTE = (404, 405)
# Fewer than the warnings that an answer can hold.
_WORDS_AT_ONCE = 12


def _literals(sources: Path, pattern: str) -> set[str]:
    texts = (path.read_text("utf-8") for path in sources.rglob("*") if path.is_file())
    return {found for text in texts for found in re.findall(f'"({pattern})"', text)}


def _post(server: Server, path: str, added: Json, sound: bytes = _SILENCE) -> tuple[int, bytes]:
    fields = _REQUESTS.get(path, {}).get("", {}) | added
    if "/audio/" in path:
        return server.exchange(form_bytes(path, sound, **fields))
    return server.exchange(request_bytes(path, fields))


def _answer_facts(name: str, status: int, data: bytes) -> Iterator[str]:
    if status != 200:
        yield f"{name} refuses its request in _REQUESTS, with {status}"
        return
    # A stream has a line for each event.
    for line in re.findall(rb"^(?:data: )?(\{.*)", data, re.MULTILINE):
        answer = json.loads(line)
        answer.pop("warnings", None)
        yield from (f"{name} answers with {leaf}" for leaf in shape_of(answer))


def _known_fields(server: Server, path: str, words: list[str]) -> list[str]:
    """A word is known unless the answer warns that it is unknown. Most known ones get an error."""
    status, data = _post(server, path, dict.fromkeys(words, "?"))
    if status == 200:
        warnings = "\n".join(json.loads(data).get("warnings", []))
        return [word for word in words if f'the field "{word}" is unknown' not in warnings]
    if len(words) == 1:
        return words
    return [known for word in words for known in _known_fields(server, path, [word])]


def _post_facts(server: Server, path: str, words: list[str]) -> Iterator[str]:
    for variant, added in _REQUESTS.get(path, {"": {}}).items():
        yield from _answer_facts(f"POST {path}{variant}", *_post(server, path, added, _SIREN))
    for start in range(0, len(words), _WORDS_AT_ONCE):
        known = _known_fields(server, path, words[start : start + _WORDS_AT_ONCE])
        yield from (f"POST {path} knows the field {word}" for word in known)


def _route_facts(server: Server, path: str, words: list[str]) -> Iterator[str]:
    """A path that ends with a slash goes on with a model's name."""
    name, asked = (f"{path}NAME", f"{path}chat") if path.endswith("/") else (path, path)
    status, data = server.get(asked)
    if status not in _NO_ROUTE:
        yield f"GET {name}"
        yield from _answer_facts(f"GET {name}", status, data)
    if _post(server, asked, {})[0] not in _NO_ROUTE:
        yield f"POST {name}"
        yield from _post_facts(server, asked, words)


def _metric_facts(text: str, spelled: set[str]) -> Iterator[str]:
    kinds = dict(re.findall(r"^# TYPE (\w+) (\w+)$", text, re.MULTILINE))
    yield from (f"metric {name} is a {kind}" for name, kind in kinds.items())
    yield from (f"metric {name} came from no request" for name in spelled - kinds.keys())
    for name, labels in re.findall(r"^(\w+?)(?:_count)?\{(.*)\} ", text, re.MULTILINE):
        for key, value in re.findall(r'(\w+)="(.*?)"', labels) if name in kinds else []:
            yield f"metric {name} has the label {key}{f'={value}' if key == 'kind' else ''}"


def server_facts(program: str, sources: Path, scratch: Path) -> Iterator[str]:
    """`scratch` is a folder for the models."""
    # A form has one part named `file`, which every request for speech fills.
    words = sorted(_literals(sources, r"[a-z][a-z0-9_]*") - {"file"})
    with serving(program, *write_every_task(scratch), "--compute-type", "float32") as server:
        for path in sorted(_literals(sources, r"/\w[\w/.-]*")):
            yield from _route_facts(server, path, words)
        for fault, request in _FAULTS.items():
            status, data = _post(server, *request)
            yield from (f"{fault} gets {status} with {leaf}" for leaf in shape_of(json.loads(data)))
        yield from _metric_facts(
            server.get("/metrics")[1].decode(), _literals(sources, r"treadle_\w+")
        )
