"""The server's limits, and what it does when clients leave and when it is told to stop."""

import contextlib
import http.client
import json
import socket

import pytest

from support.processes import TIMEOUT, run
from support.served_models import siren_file, write_chat_model, write_every_task
from support.server import form_bytes, request_bytes, response_from, serving, wait_for

ROUTE = "/v1/completions"
SHORT = {"prompt": "rain", "max_tokens": 4}
# It would take hours.
ENDLESS = {"prompt": "rain", "min_tokens": 900_000}
LIMITS = ("--max-body-mb", 1, "--max-audio-seconds", 2, "--timeout", 1)


@pytest.fixture(scope="module")
def server(program, tmp_path_factory):
    with serving(program, *write_every_task(tmp_path_factory.mktemp("served")), *LIMITS) as server:
        yield server


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    model = write_chat_model(tmp_path_factory.mktemp("endless"), context=1_000_000)
    return ("--model", model, "--max-tokens", 900_000)


def rest_of(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def load_of(server):
    return server.metric("treadle_requests_active"), server.metric("treadle_requests_queued")


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        (request_bytes("/completions", SHORT), 404, " /v1/completions "),
        (b"GET /v1/completions HTTP/1.1\r\n\r\n", 405, "takes POST"),
        (b"hello\r\n\r\n", 400, "not valid HTTP"),
        (b"GET /health HTTP/1.1\r\nX: " + b"x" * 20_000, 431, "headers"),
        (b"POST /v1/completions HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 413, "1048576"),
        (request_bytes(ROUTE, b" " * 3_000_000), 413, "1048576"),
        (
            b"POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n200000\r\n"
            + b" " * 2**21,
            413,
            "1048576",
        ),
        (request_bytes(ROUTE, SHORT)[:-3], 408, "too slowly"),
        (request_bytes(ROUTE, b""), 400, "JSON"),
        (request_bytes(ROUTE, b"[]"), 400, "JSON object"),
        (request_bytes(ROUTE, b'{"prompt": "\xff"}'), 400, "UTF-8"),
        (request_bytes(ROUTE, b'{"x":' + b"[" * 100_000), 400, "64 levels"),
        (request_bytes(ROUTE, {"prompt": [5, 99999]}), 400, "token 99999"),
        (request_bytes(ROUTE, {"prompt": ["a"] * 33, "n": 2}), 400, "66 choices"),
        (request_bytes(ROUTE, {"prompt": "a" * 20_000}), 400, "far past"),
        (request_bytes("/v1/translate", {"input": "Go on. " * 20_000}), 400, "131072"),
        (request_bytes("/v1/embeddings", {"input": ["a"] * 2049}), 400, "2048"),
        (request_bytes("/v1/embeddings", {"input": [[1, 2]]}), 400, "list of strings"),
        (request_bytes("/v1/audio/transcriptions", {"file": "/a.wav"}), 400, "multipart"),
        (form_bytes("/v1/audio/transcriptions", siren_file(3)), 413, "2 seconds"),
        (form_bytes("/v1/audio/transcriptions", b"", temperature="nan"), 400, "temperature"),
        (
            form_bytes("/v1/audio/transcriptions", b"").replace(b"edge--", b"egde--"),
            400,
            "closing boundary",
        ),
        (request_bytes(ROUTE, SHORT, "Origin: https://site.example\r\n"), 403, "web pages"),
        (b"GET /v1/models HTTP/1.1\r\nHost: site.example:80\r\n\r\n", 403, "host name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(server, sent, status, cause):
    got, data = server.exchange(sent)
    assert got == status
    assert cause in json.loads(data)["error"]["message"]


def test_requests_may_follow_each_other_unasked(server):
    body = json.dumps(SHORT).encode()
    chunked = (
        b"POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n"
        % (len(body), body)
    )
    sent = (
        request_bytes(ROUTE, SHORT | {"stream": True})
        + chunked
        + b"HEAD /health HTTP/1.1\r\nConnection: close\r\n\r\n"
    )
    with server.connect(sent) as connection:
        _, streamed, whole, head = rest_of(connection).split(b"HTTP/1.1 200 OK\r\n")
    assert streamed.endswith(b"data: [DONE]\n\n\r\n0\r\n\r\n")
    assert json.loads(whole.split(b"\r\n\r\n")[1])["object"] == "text_completion"
    assert head.endswith(b"Content-Length: 15\r\n\r\n")


def test_a_client_that_asks_first_is_told_to_go_on(server):
    head, body = request_bytes(ROUTE, SHORT, "Expect: 100-continue\r\n").split(b"\r\n\r\n")
    with server.connect(head + b"\r\n\r\n") as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert connection.recv(15) == b"HTTP/1.1 200 OK"


def test_an_old_client_gets_events_without_chunks(server):
    sent = request_bytes(ROUTE, SHORT | {"stream": True}).replace(b"HTTP/1.1", b"HTTP/1.0")
    with server.connect(sent) as connection:
        events = rest_of(connection).split(b"\r\n\r\n")[1]
    assert events.startswith(b"data: {")
    assert events.endswith(b"data: [DONE]\n\n")


def test_an_idle_connection_is_closed(server):
    with server.connect() as connection:
        assert rest_of(connection) == b""


def test_uploads_share_a_limit(program, endless):
    unfinished = request_bytes(ROUTE, b" " * 1_000_000)[:-1]
    with serving(program, *endless, "--max-body-mb", 1) as server, contextlib.ExitStack() as held:
        for _ in range(11):
            held.enter_context(server.connect(unfinished))
        wait_for(lambda: server.metric("treadle_requests_total", "429") >= 1)
        assert server.post(ROUTE, SHORT)[0] == 200


def test_a_full_queue_refuses_and_clients_that_leave_make_room(program, endless):
    with serving(program, *endless, "--max-active", 1, "--max-queued", 1) as server:
        with server.connect(request_bytes(ROUTE, ENDLESS)):
            wait_for(lambda: load_of(server) == (1, 0))
            with server.connect(request_bytes(ROUTE, ENDLESS)):
                wait_for(lambda: load_of(server) == (1, 1))
                status, answer = server.post(ROUTE, SHORT)
                assert (status, answer["error"]["code"]) == (429, "queue_full")
            wait_for(lambda: load_of(server) == (1, 0))
        wait_for(lambda: load_of(server) == (0, 0))
        assert server.metric("treadle_requests_total", "499") == 2
        assert server.post(ROUTE, SHORT)[0] == 200


@pytest.mark.parametrize(
    "options",
    # Token 67 is "a". Text that may begin a stop string is held, and is all that a cancel gives.
    [{"n": 4}, {"n": 32, "logit_bias": {"67": 100}, "stop": "a" * 1000 + "b"}],
    ids=["flowing", "held"],
)
def test_a_client_that_leaves_frees_its_caches_however_much_it_has_sent(program, endless, options):
    # Each thread keeps a little scratch memory, so only one does the work.
    alone = ("--max-active", 1, "--threads", 1)
    with serving(program, *endless, "--no-prefix-cache", *alone) as server:
        server.post(ROUTE, SHORT)
        idle = server.metric("treadle_tensor_bytes")
        with server.connect(request_bytes(ROUTE, ENDLESS | options) + b" " * 200_000):
            wait_for(lambda: server.metric("treadle_tensor_bytes") > idle + 2**19)
        wait_for(lambda: load_of(server) == (0, 0))
        assert server.metric("treadle_tensor_bytes") == idle


def test_a_large_embedding_lets_small_ones_by(program, real_model):
    large = request_bytes("/v1/embeddings", {"input": ["word " * 250] * 2048})
    with serving(program, "--model", real_model("all-MiniLM-L6-v2")) as server:
        with server.connect(large):
            wait_for(lambda: load_of(server) == (1, 0))
            for _ in range(3):
                assert server.post("/v1/embeddings", {"input": "hi"})[0] == 200
        wait_for(lambda: server.metric("treadle_requests_total", "499") == 1)


def test_unread_answers_share_a_limit(program, endless):
    wordy = {"messages": [{"role": "user", "content": "rain"}], "n": 64, "logprobs": True}
    wordy |= {"top_logprobs": 20, "min_tokens": 360, "max_tokens": 360}
    sent = request_bytes("/v1/chat/completions", wordy)  # for an answer of over 20 MB
    with serving(program, *endless, "--max-body-mb", 1) as server, contextlib.ExitStack() as held:
        readers = []
        for count in (1, 2):
            readers.append(held.enter_context(server.connect(sent)))
            wait_for(lambda count=count: server.metric("treadle_requests_total", "compl") == count)
        answer = json.loads(response_from(readers.pop()).read())
        assert answer["usage"]["completion_tokens"] == 64 * 360
        with pytest.raises(http.client.IncompleteRead):
            response_from(readers.pop()).read()


def test_a_client_that_reads_nothing_holds_nobody_up_and_is_dropped(program, endless):
    wordy = ENDLESS | {"stream": True, "n": 64}
    with serving(program, *endless, "--timeout", 1) as server, socket.socket() as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect(("127.0.0.1", server.port))
        deaf.sendall(request_bytes(ROUTE, wordy))
        assert server.post(ROUTE, SHORT)[0] == 200
        wait_for(lambda: server.metric("treadle_requests_total", "499") == 1)


def test_sigterm_lets_requests_end_and_takes_no_more(program, endless):
    sent = request_bytes(ROUTE, SHORT)
    with (
        serving(program, *endless) as server,
        server.connect() as idle,
        server.connect(sent[:-5]) as slow,
    ):
        with server.stream(
            ROUTE, {"prompt": "rain", "min_tokens": 900, "max_tokens": 900}
        ) as events:
            next(events)
            server.process.terminate()
            assert rest_of(idle) == b""
            with pytest.raises(ConnectionRefusedError):
                server.connect()
            assert list(events)[-1]["choices"][0]["finish_reason"] == "length"
        slow.sendall(sent[-5:])
        with response_from(slow) as response:
            assert (response.status, response.getheader("Connection")) == (200, "close")
        assert server.process.wait(TIMEOUT) == 0


def test_draining_has_an_end(program, endless):
    with serving(program, *endless, "--drain-timeout", 0) as server, server.stream(ROUTE, ENDLESS):
        server.process.terminate()
        assert server.process.wait(TIMEOUT) == 0
        assert "cut off 1 connection" in server.log.read_text()


def test_the_least_busy_replica_answers(program, endless):
    request = {"prompt": "the old miller counted", "max_tokens": 8}
    with serving(program, *endless, "--device", "cpu,cpu") as server:

        def ask():
            answer = server.post(ROUTE, request)[1]
            return answer["choices"], answer["usage"]["prompt_tokens_details"]["cached_tokens"]

        with server.stream(ROUTE, ENDLESS):
            second, _ = ask()
        wait_for(lambda: load_of(server) == (0, 0))
        first, cached = ask()
        assert first == second
        assert cached <= 2 < ask()[1]


def test_a_port_that_is_taken_is_named(program, server):
    outcome = run(program, "serve", "--model", "unread", "--port", server.port)
    assert outcome.status == 1
    assert f"can't listen on 127.0.0.1 port {server.port}" in outcome.errors
    assert "--port" in outcome.errors


def test_a_route_that_no_model_fits_says_so(program, endless):
    with serving(program, *endless) as server:
        status, answer = server.post("/v1/embeddings", {"input": "rain"})
    assert status == 400
    assert "no model to embed with" in answer["error"]["message"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "somewhere"], "IP address"),
        (["--port", "70000"], "65535"),
        (["--model", "a=x", "a=y"], 'two models are named "a"'),
        (["--model", "a="], "a name, then ="),
        (["--device", "cpu,cpu", "--tensor-parallel"], "one model"),
    ],
)
def test_wrong_usage(program, flags, cause):
    outcome = run(program, "serve", "--port", 0, "--model", "unread", *flags)
    assert outcome.status == 2
    assert cause in outcome.errors
