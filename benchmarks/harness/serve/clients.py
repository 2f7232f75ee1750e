"""Clients that stream completions from a server, and time them."""

import json
import selectors
import socket
import time
from dataclasses import dataclass, field
from typing import cast

from support.server import Json, Server, request_bytes


@dataclass
class Timing:
    seconds: float = 0  # for all the requests
    first_token_seconds: list[float] = field(default_factory=list)


def run_clients(server: Server, prompts: list[str], clients: int, new_tokens: int) -> Timing:
    """Each client sends the next prompt once it has all of its last answer.

    They share one thread, and parse little, since they run on the server's cores.
    """
    options: Json = {"max_tokens": new_tokens, "min_tokens": new_tokens, "temperature": 0}
    options |= {"stream": True, "stream_options": {"include_usage": True}}
    timing, waiting, start = Timing(), prompts[::-1], time.perf_counter()
    with selectors.DefaultSelector() as selector:
        while waiting or selector.get_map():
            while waiting and len(selector.get_map()) < clients:
                sent = request_bytes("/v1/completions", options | {"prompt": waiting.pop()})
                state = (time.perf_counter(), bytearray())
                selector.register(server.connect(sent), selectors.EVENT_READ, state)
            for key, _ in selector.select():
                (sent_at, received), connection = key.data, cast(socket.socket, key.fileobj)
                had_text = b"data: " in received
                received += (piece := connection.recv(65536))
                if not piece or not received.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"the server answered {received[-300:]!r}")
                if not had_text and b"data: " in received:
                    timing.first_token_seconds.append(time.perf_counter() - sent_at)
                if received.endswith(b"\r\n0\r\n\r\n"):
                    _check_length(received, new_tokens)
                    selector.unregister(connection)
                    connection.close()
    timing.seconds = time.perf_counter() - start
    return timing


def _check_length(received: bytes, new_tokens: int) -> None:
    last = received.rsplit(b"data: {", 1)[1].split(b"\n")[0]
    if json.loads(b"{" + last)["usage"]["completion_tokens"] != new_tokens:
        raise RuntimeError(f"an answer hasn't {new_tokens} tokens: {last!r}")
