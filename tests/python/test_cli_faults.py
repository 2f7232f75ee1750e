"""The program when things go wrong around it, and on a terminal."""

import contextlib
import fcntl
import json
import os
import pty
import shutil
import signal
import socket
import struct
import subprocess
import termios
from pathlib import Path

import pytest

from support.processes import TIMEOUT, read_until, run, started

ENDLESS = ["--min-new-tokens", 900_000, "--temperature", 1]


@pytest.fixture(scope="module")
def endless_model(tiny_model):
    return tiny_model("llama", config={"max_position_embeddings": 1_000_000})


def truncate_checkpoint(folder):
    path = folder / "model.safetensors"
    os.truncate(path, path.stat().st_size // 2)


def replace_checkpoint(folder):
    (folder / "model.safetensors").write_text("<!DOCTYPE html><title>Sign in</title>" * 9)


def rename_architecture(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "unheard-of"}))


def remove_tokenizer(folder):
    for path in folder.iterdir():
        if path.name not in ("config.json", "model.safetensors"):
            path.unlink()


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (truncate_checkpoint, "incomplete"),
        (replace_checkpoint, "model.safetensors"),
        (rename_architecture, "unheard-of"),
        (remove_tokenizer, "tokenizer"),
        (shutil.rmtree, "no such folder"),
    ],
)
def test_a_damaged_model_gets_one_clear_error(program, tiny_model, damage, complaint):
    folder = Path(tiny_model("t5"))
    damage(folder)
    outcome = run(program, "translate", "--model", folder, stdin="Hello\n")
    assert (outcome.status, outcome.output) == (1, "")
    [message] = outcome.errors.splitlines()
    assert message.startswith(f"treadle: error: {folder}")
    assert complaint in message


def test_another_familys_checkpoint_names_the_missing_tensor(program, tiny_model):
    folder = tiny_model("t5")
    shutil.copy(Path(tiny_model("gpt2"), "model.safetensors"), folder)
    outcome = run(program, "translate", "--model", folder, stdin="Hello\n")
    assert outcome.status == 1
    assert "tensor" in outcome.errors


def test_a_model_for_another_task_names_the_right_one(program, tiny_model):
    outcome = run(program, "translate", "--model", tiny_model("gpt2"), stdin="Hello\n")
    assert outcome.status != 0
    assert "generat" in outcome.errors.lower()


@pytest.fixture
def hub():
    """A loopback socket that isn't listening yet."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(TIMEOUT)
        yield server


def environment_for(hub, folder):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("HF_", "TRANSFORMERS_")) and not name.lower().endswith("_proxy")
    }
    return kept | {
        "HF_HOME": str(folder),
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}",
    }


def test_no_network_is_named_as_the_cause(program, hub, tmp_path):
    outcome = run(program, "embed", "--model", "owner/model", env=environment_for(hub, tmp_path))
    assert outcome.status == 1
    assert "owner/model" in outcome.errors
    assert "network" in outcome.errors


def interrupt(process):
    process.send_signal(signal.SIGINT)
    assert process.wait(TIMEOUT) == 130
    assert b"error" not in process.stderr.read()


def test_ctrl_c_ends_a_download(program, hub, tmp_path):
    hub.listen()
    command = [program, "embed", "--model", "owner/model"]
    with started(*command, env=environment_for(hub, tmp_path), process_group=0) as process:
        connection, _ = hub.accept()
        with connection:
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
            assert process.wait(TIMEOUT) == 130


def test_ctrl_c_ends_a_wait_for_input(program, tiny_model):
    with started(program, "embed", "--model", tiny_model("bert")) as process:
        process.stdin.write(b"Hello\n")
        read_until(process.stdout, b"\n")
        interrupt(process)


def test_generated_text_streams_until_ctrl_c(program, endless_model):
    with started(program, "generate", "Hello", "--model", endless_model, *ENDLESS) as process:
        read_until(process.stdout, b"e")
        interrupt(process)


def test_a_closed_pipe_ends_the_run_quietly(program, endless_model):
    with started(program, "generate", "Hello", "--model", endless_model, *ENDLESS) as process:
        read_until(process.stdout, b"e")
        process.stdout.close()
        assert (process.wait(TIMEOUT), process.stderr.read()) == (0, b"")


def test_a_full_disk_is_an_error(program):
    with Path("/dev/full").open("wb") as full, started(program, "info", stdout=full) as process:
        assert process.wait(TIMEOUT) == 1
        assert b"No space left" in process.stderr.read()


def on_terminal(*command, columns=60):
    """What a command writes when stdout and stderr are a terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    written = b""
    with started(*command, **streams, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # the end of a terminal's output
            while chunk := os.read(ours, 4096):
                written += chunk
        os.close(ours)
        assert process.wait(TIMEOUT) == 0
    return written.decode()


def test_the_progress_bar_fits_the_terminal_and_leaves_no_trace(program, tiny_model, tmp_path):
    path = tmp_path / ("a löng name " * 9 + ".txt")
    path.write_text("It rains.\n" * 3)
    command = [program, "score", path, "--model", tiny_model("gpt2")]
    piped = run(*command)
    assert piped.errors == ""

    written = on_terminal(*command)
    rows = [row.split("\r") for row in written.replace("\x1b[K", "").split("\r\n")]
    assert [row[-1] for row in rows] == [*piped.lines, ""]
    drawings = [drawing for row in rows for drawing in row[:-1]]
    assert any("% " in drawing and drawing.startswith("a löng") for drawing in drawings)
    assert max(map(len, drawings)) < 60
    assert on_terminal(*command, "--quiet") == piped.output.replace("\n", "\r\n")
