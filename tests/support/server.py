"""Runs `treadle serve` on a free loopback port, and talks to it with the standard library."""

import contextlib
import http.client
import json
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.processes import TIMEOUT

Json = dict[str, Any]


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def request_bytes(path: str, body: Json | bytes, headers: str = "") -> bytes:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {len(data)}\r\n"
    return f"{head}\r\n".encode() + data


def form_bytes(path: str, file: bytes, **fields: str) -> bytes:
    parts = {"file": file} | {name: value.encode() for name, value in fields.items()}
    body = b"".join(
        b'--edge\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n' % (name.encode(), data)
        for name, data in parts.items()
    )
    kind = "Content-Type: multipart/form-data; boundary=edge\r\n"
    return request_bytes(path, body + b"--edge--\r\n", kind)


def response_from(connection: socket.socket) -> http.client.HTTPResponse:
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def events_of(response: http.client.HTTPResponse) -> Iterator[Json]:
    """Those of a completion, which must end with [DONE]."""
    for line in response:
        if line == b"data: [DONE]\n":
            return
        if line.strip():
            yield json.loads(line.removeprefix(b"data: "))
    raise AssertionError("the stream broke off")


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    def connect(self, sent: bytes = b"") -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port), TIMEOUT)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(sent)
        return connection

    def exchange(self, sent: bytes) -> tuple[int, bytes]:
        with self.connect(sent) as connection, response_from(connection) as response:
            return response.status, response.read()

    def get(self, path: str, headers: str = "") -> tuple[int, bytes]:
        return self.exchange(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode())

    def post(self, path: str, body: Json | bytes, headers: str = "") -> tuple[int, Json]:
        status, data = self.exchange(request_bytes(path, body, headers))
        return status, json.loads(data)

    @contextlib.contextmanager
    def stream(self, path: str, body: Json) -> Iterator[Iterator[Json]]:
        sent = request_bytes(path, body | {"stream": True})
        with self.connect(sent) as connection, response_from(connection) as response:
            assert response.status == 200, response.read()
            yield events_of(response)

    def metric(self, name: str, containing: str = "") -> float:
        """The sum of the series whose labels contain that text."""
        found = re.findall(rf"^{name}(\{{.*\}})? (.*)$", self.get("/metrics")[1].decode(), re.M)
        return sum(float(value) for labels, value in found if containing in labels)


@contextlib.contextmanager
def serving(
    program: str,
    *flags: object,
    launcher: Sequence[str] = (),
    status: int | None = 0,
    **options: Any,
) -> Iterator[Server]:
    """The block ends with SIGTERM, at which the server must exit with `status`, if there is one."""
    command = [*launcher, program, "serve", "--port", "0", *map(str, flags)]
    with (
        tempfile.NamedTemporaryFile() as file,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=file, **options) as process,
    ):
        log = Path(file.name)
        try:
            wait_for(lambda: "listening on" in log.read_text() or process.poll() is not None)
            found = re.search(r"listening on .*:(\d+)", log.read_text())
            assert found, log.read_text()
            yield Server(process, int(found[1]), log)
            process.terminate()
            ended = process.wait(TIMEOUT)
            assert status in (None, ended), f"status {ended}: {log.read_text()}"
        finally:
            process.kill()
