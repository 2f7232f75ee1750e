"""The server's routes, the keys of their answers, and its metrics, asked of a running server.

A server doesn't list its routes, so each path that its sources spell out is tried.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from support.served_models import siren_file, write_every_task
from support.server import Json, Server, form_bytes, request_bytes, serving

_BODIES: dict[str, Json] = {
    "/v1/chat/completions": {"messages": [{"role": "user", "content": "rain"}], "max_tokens": 2},
    "/v1/completions": {"prompt": "rain", "max_tokens": 2},
    "/v1/embeddings": {"input": "rain"},
    "/v1/translate": {"input": "rain", "max_tokens": 2},
}
_NO_ROUTE = (404, 405)


def _literals(sources: Path, pattern: str) -> set[str]:
    texts = (path.read_text("utf-8") for path in sources.rglob("*") if path.is_file())
    return {found for text in texts for found in re.findall(f'"({pattern})"', text)}


def _keys(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _keys(item, f"{path}.{key}")
    elif isinstance(value, list) and value:
        yield from _keys(value[0], f"{path}[]")
    else:
        yield path


def _post(server: Server, path: str) -> tuple[int, bytes]:
    if "/audio/" in path:
        return server.exchange(form_bytes(path, siren_file(1), temperature="0"))
    return server.exchange(request_bytes(path, _BODIES.get(path, {})))


def _route_facts(server: Server, path: str) -> Iterator[str]:
    """A path that ends with a slash goes on with a model's name."""
    name, asked = (f"{path}NAME", f"{path}chat") if path.endswith("/") else (path, path)
    for method, (status, data) in {"GET": server.get(asked), "POST": _post(server, asked)}.items():
        if status in _NO_ROUTE:
            continue
        yield f"{method} {name}"
        if status != 200:
            yield f"{method} {name} refuses its request in _BODIES, with {status}"
        elif data.startswith(b"{"):
            keys = (key for key in _keys(json.loads(data)) if not key.startswith(".warnings"))
            yield from (f"{method} {name} answers with {key}" for key in keys)


def _metric_facts(text: str, spelled: set[str]) -> Iterator[str]:
    kinds = dict(re.findall(r"^# TYPE (\w+) (\w+)$", text, re.MULTILINE))
    yield from (f"metric {name} is a {kind}" for name, kind in kinds.items())
    yield from (f"metric {name} came from no request" for name in spelled - kinds.keys())
    for name, labels in re.findall(r"^(\w+?)(?:_count)?\{(.*)\} ", text, re.MULTILINE):
        if name in kinds:
            yield from (
                f"metric {name} has the label {key}" for key in re.findall(r'(\w+)="', labels)
            )


def server_facts(program: str, sources: Path, scratch: Path) -> Iterator[str]:
    """`scratch` is a folder for the models."""
    with serving(program, *write_every_task(scratch)) as server:
        for path in sorted(_literals(sources, r"/\w[\w/.-]*")):
            yield from _route_facts(server, path)
        yield from (f"an error has {key}" for key in _keys(json.loads(server.get("/none")[1])))
        yield from _metric_facts(
            server.get("/metrics")[1].decode(), _literals(sources, r"treadle_\w+")
        )
