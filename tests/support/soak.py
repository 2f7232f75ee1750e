"""Mixed requests from many clients at once, some of which leave, dawdle or talk nonsense."""

import json
import random
import socket
import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from support.served_models import siren_file, write_every_task
from support.server import Json, Server, events_of, form_bytes, request_bytes, response_from

_CLIENTS = 16
_WORDS = [
    "the",
    "old",
    "miller",
    "counted",
    "seven",
    "sacks",
    "of",
    "grain",
    "before",
    "the",
    "rain",
    "came",
    "down",
    "on",
    "his",
    "roof",
]
_KINDS = {"whole": 40, "stream": 20, "leave": 15, "slow": 5, "damaged": 15, "junk": 5}


def soak_flags(folder: Path) -> list[object]:
    """For the server. Its cache is so small that the longest answers preempt each other."""
    limits = ["--cache-mb", 1, "--max-active", 12, "--max-queued", 64]
    return [*write_every_task(folder, context=1024), *limits]


def _generations(draw: random.Random) -> list[tuple[str, Json]]:
    cases: list[tuple[str, Json]] = []
    for index in range(40):
        text = " ".join(_WORDS * draw.randrange(5) + draw.choices(_WORDS, k=3))
        length = draw.choice([1, 4, 16, 40])
        options = {
            "model": draw.choice(["chat", "tuned"]),
            "temperature": 0,
            "n": 1 + index % 3 // 2,
        }
        options |= {"max_tokens": length, "min_tokens": length, "prompt_lookup": index % 4 == 0}
        cases.append(("/v1/completions", options | {"prompt": text}))
        cases.append(
            ("/v1/chat/completions", options | {"messages": [{"role": "user", "content": text}]})
        )
    longest = {"prompt": "rain", "temperature": 0, "n": 12, "max_tokens": 700, "min_tokens": 700}
    return [*cases, ("/v1/completions", longest)]


def _text_of(choice: Json) -> str:
    message = choice.get("message") or choice.get("delta") or {}
    return str(choice.get("text") or message.get("content", ""))


def _content(answer: Json) -> object:
    if "choices" in answer:
        return [_text_of(choice) for choice in answer["choices"]]
    return answer["data"] if "data" in answer else answer["text"]


class Soak:
    """For a server of `soak_flags`. It first asks for each answer alone."""

    def __init__(self, server: Server) -> None:
        self._server = server
        draw = random.Random(0)
        self._generations = _generations(draw)
        self._requests = [request_bytes(*case) for case in self._generations]
        for count in range(1, 11):
            texts = [" ".join(draw.choices(_WORDS, k=count)) for _ in range(count % 3 + 1)]
            self._requests.append(request_bytes("/v1/embeddings", {"input": texts}))
            self._requests.append(request_bytes("/v1/translate", {"input": texts, "max_tokens": 8}))
        self._requests.append(form_bytes("/v1/audio/transcriptions", siren_file(1), language="en"))
        self._alone = [self._whole(sent) for sent in self._requests]
        assert len({repr(answer) for answer in self._alone}) > len(self._alone) / 2

    def run(self, seeds: range) -> Counter[str]:
        """Makes a request for each seed, checks its answer, and counts them by kind."""
        with ThreadPoolExecutor(_CLIENTS) as clients:
            return Counter(clients.map(self._one, seeds))

    def _one(self, seed: int) -> str:
        draw = random.Random(seed)
        (kind,) = draw.choices(list(_KINDS), list(_KINDS.values()))
        getattr(self, f"_{kind}_client")(draw, draw.randrange(len(self._requests)))
        return kind

    def _whole(self, sent: bytes) -> object:
        status, data = self._server.exchange(sent)
        assert status == 200, data
        return _content(json.loads(data))

    def _whole_client(self, _: random.Random, index: int) -> None:
        assert self._whole(self._requests[index]) == self._alone[index]

    def _stream_client(self, _: random.Random, index: int) -> None:
        index %= len(self._generations)
        path, body = self._generations[index]
        texts = [""] * body["n"]
        with self._server.stream(path, body) as events:
            for event in events:
                texts[event["choices"][0]["index"]] += _text_of(event["choices"][0])
        assert texts == self._alone[index]

    def _leave_client(self, draw: random.Random, index: int) -> None:
        """While it sends, before the answer, or in the middle of a long one."""
        sent, when = self._requests[index], draw.randrange(3)
        if when == 0:
            sent = sent[: draw.randrange(len(sent))]
        elif when == 2:
            long = {"prompt": str(index), "min_tokens": 400, "stream": True}
            sent = request_bytes("/v1/completions", long)
        with self._server.connect(sent) as connection:
            if draw.random() < 0.5:  # with a reset
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if when == 2:
                with response_from(connection) as response:
                    next(events_of(response))

    def _slow_client(self, draw: random.Random, index: int) -> None:
        sent = self._requests[index]
        cuts = [0, *sorted(draw.sample(range(len(sent)), 5)), len(sent)]
        with self._server.connect() as connection:
            for start, end in pairwise(cuts):
                connection.sendall(sent[start:end])
                time.sleep(0.01)
            with response_from(connection) as response:
                data = b""
                while piece := response.read(500):
                    data += piece
                    time.sleep(0.005)
        assert _content(json.loads(data)) == self._alone[index]

    def _damaged_client(self, draw: random.Random, index: int) -> None:
        sent = bytearray(self._requests[index])
        start = sent.index(b"\r\n\r\n") + 4
        for _ in range(draw.randint(1, 3)):
            sent[draw.randrange(start, min(len(sent), start + 300))] = draw.choice(
                b'"{[,:9-\\\0\xff e'
            )
        status, data = self._server.exchange(bytes(sent))
        assert status in (200, 400, 404, 413), data
        assert ("error" in json.loads(data)) == (status != 200)

    def _junk_client(self, draw: random.Random, _: int) -> None:
        status, data = self._server.exchange(b"\x16" + draw.randbytes(200) + b"\r\n\r\n")
        assert status == 400, data
