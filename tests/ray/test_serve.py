"""examples/ray_serve.py, run as a program against the tests' cluster."""

import http.client
import json
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from ray import serve

import treadle
from support.processes import TIMEOUT, read_until, started
from support.resources import ROOT


@pytest.fixture
def port(cluster):
    """A free port for Serve, which is shut down afterwards."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        number = probe.getsockname()[1]
    yield number
    serve.shutdown()


def post(port, body):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
    try:
        connection.request("POST", "/", body)
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


@pytest.mark.filterwarnings("ignore::treadle.Warning")
def test_the_examples_replicas_answer_as_a_translator_does(cluster, port, t5):
    texts = [f"The {number} cats sleep." for number in range(12)]
    options = {"target_language": "de", "max_new_tokens": 6}
    command = [sys.executable, ROOT / "examples/ray_serve.py", "--model", t5, "--port", port]
    with started(*command, env=os.environ | {"RAY_ADDRESS": cluster}, stderr=None) as example:
        read_until(example.stdout, b"Ctrl-C stops it.\n")
        (deployment,) = serve.status().applications["translator"].deployments.values()
        assert deployment.replica_states == {"RUNNING": 2}

        for body, message in [
            ("{", "Expecting"),
            ('{"text": 1}', 'a string "text"'),
            ('{"text": "a", "beam_size": 999}', "beam_size must be between"),
        ]:
            status, answer = post(port, body)
            assert status == 400 and message in answer["error"]
        bodies = [json.dumps({"text": text, **options}) for text in texts]
        with ThreadPoolExecutor(len(bodies)) as executor:
            answers = list(executor.map(lambda body: post(port, body), bodies))
        assert answers == [
            (200, {"text": result.text, "finish_reason": result.finish_reason})
            for result in treadle.Translator(t5).translate(texts, **options)
        ]

        example.send_signal(signal.SIGINT)
        assert example.wait(TIMEOUT) == 0
    assert not serve.status().applications
