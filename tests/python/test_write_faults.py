"""Every kind of file that Treadle writes, when a fault strikes in the middle of it."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import treadle
from support import model_bin
from support.processes import TIMEOUT, python, run, started
from support.resources import ROOT
from support.served_models import siren_file, write_chat_model
from support.tiny import write_model
from support.tiny_heads import write_classifier
from treadle import fields

EARLIER = b"earlier"
FULL_DISK = 0

# Each runs in the folder of inputs, and writes below `out`.
COMMANDS = {
    "transcript": "transcribe a.wav -m whisper --temperature 0 --max-new-tokens 9 -f json -o out",
    "tokens": "translate --src tokens.txt -m ctranslate2 --max_decoding_length 9 --out out/a.txt",
    "new model": "convert gpt2 -o out/new",
    "field": "fit a.png --steps 1 --batch-size 64 -o out/a.safetensors",
    "picture": "render a.field.safetensors --size 9x9 -o out/a.png",
    "trace": "embed lines.txt -m bert --trace out/trace.json",
}
CALLS = {
    "translations": "treadle.Translator('t5')"
    ".translate_file('lines.txt', 'out/a', max_new_tokens=9)",
    "scores": "treadle.Translator('t5').score_file('lines.txt', 'lines.txt', 'out/a')",
    "CTranslate2's scores": "import treadle.compat.ctranslate2 as ct2; "
    "ct2.Translator('ctranslate2').score_file('tokens.txt', 'tokens.txt', 'out/a')",
    "arrays": "treadle.save('out/a', {'x': np.ones(9)})",
    "checkpoint": "treadle.save_checkpoint('out/a', {'model': {'x': np.ones(9)}})",
    "adapter": "treadle.LoraModel('gpt2').save('out')",
    "new adapter": "treadle.LoraModel('gpt2').save('out/new')",
}
# A process that was started in the background ignores Ctrl-C.
PREAMBLE = "import signal, numpy as np; signal.signal(signal.SIGINT, signal.default_int_handler)\n"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs").resolve()
    for name in ("whisper", "gpt2", "bert", "t5"):
        write_model(folder / name, name)
    write_chat_model(folder / "chat")
    write_classifier(folder / "classifier", ["relevant"])
    _, converted = model_bin.marian(folder / "marian")
    converted.write(folder / "ctranslate2")
    (folder / "tokens.txt").write_text(" ".join(converted.files["shared_vocabulary.json"][5:9]))
    (folder / "lines.txt").write_text("It rains.\nThe house is wonderful.\n")
    (folder / "a.wav").write_bytes(siren_file(1))
    image = np.random.default_rng(0).random((8, 8, 3))
    fields.write_png(folder / "a.png", image)
    fields.fit_image(image, steps=1, batch_size=64).save(folder / "a.field.safetensors")
    source = ROOT / "tests/support/write_fault.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "fault.so"], check=True)
    return folder


@pytest.fixture
def out(inputs, monkeypatch):
    monkeypatch.chdir(inputs)
    shutil.rmtree(inputs / "out", ignore_errors=True)
    (inputs / "out").mkdir()
    return inputs / "out"


def struck(command, out, fault, **variables):
    variables |= {"FAULT_FOLDER": str(out), "FAULT_SIGNAL": str(int(fault))}
    return run(*command, env=os.environ | variables | {"LD_PRELOAD": str(out.parent / "fault.so")})


def state_of(folder):
    """Each file's size, which tells a whole one from a part. A trace's varies, so it is parsed."""

    def describe(path):
        data = path.read_bytes()
        if data == EARLIER:
            return "earlier"
        return sorted(json.loads(data)) if path.name == "trace.json" else len(data)

    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): describe(path) for path in files}


def visible(state):
    return {name: value for name, value in state.items() if not name.startswith(".treadle-")}


def make_earlier(out):
    """A folder is written only where there is none."""
    shutil.rmtree(out / "new", ignore_errors=True)
    for path in out.iterdir():
        path.write_bytes(EARLIER)
    return state_of(out)


def check_faults(command, out, interrupted_status):
    """`out` holds what the command writes when all goes well."""
    whole, before = state_of(out), make_earlier(out)
    assert whole

    outcome = struck(command, out, FULL_DISK)
    assert (outcome.status, state_of(out)) == (1, before)
    assert "out/" in outcome.errors
    assert "cannot write: No space left" in outcome.errors

    assert struck(command, out, signal.SIGINT).status == interrupted_status
    assert state_of(out) in (before, whole)

    make_earlier(out)
    assert struck(command, out, signal.SIGKILL).status == -signal.SIGKILL
    assert visible(state_of(out)) == before


@pytest.mark.parametrize("kind", COMMANDS)
def test_the_program_leaves_a_file_as_it_was_or_whole(program, out, kind):
    command = [program, *shlex.split(COMMANDS[kind])]
    assert run(*command).status == 0
    check_faults(command, out, 130)


@pytest.mark.filterwarnings("ignore::treadle.Warning")
@pytest.mark.parametrize("kind", CALLS)
def test_python_leaves_a_file_as_it_was_or_whole(out, kind):
    exec(CALLS[kind], {"treadle": treadle, "np": np})
    check_faults(python(PREAMBLE + CALLS[kind]), out, -signal.SIGINT)


def test_a_kill_leaves_no_file_at_all_where_files_can_have_no_name(program, out):
    try:
        os.close(os.open(out, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no nameless files")
    command = [program, *shlex.split(COMMANDS["picture"])]
    assert struck(command, out, signal.SIGKILL).status == -signal.SIGKILL
    assert list(out.iterdir()) == []


def test_elsewhere_only_a_kill_leaves_a_hidden_file(program, out):
    command = [program, *shlex.split(COMMANDS["picture"])]
    assert struck(command, out, FULL_DISK, FAULT_WITHOUT_PROC="1").status == 1
    assert state_of(out) == {}
    assert struck(command, out, signal.SIGINT, FAULT_WITHOUT_PROC="1").status == 130
    whole = state_of(out)
    assert fields.read_image(out / "a.png").shape == (9, 9, 3)
    assert struck(command, out, signal.SIGKILL, FAULT_WITHOUT_PROC="1").status == -signal.SIGKILL
    assert list(whole) == ["a.png"]
    assert visible(state_of(out)) == whole != state_of(out)


def test_what_a_killed_conversion_left_in_its_folder_is_named(program, out):
    command = [program, "convert", "gpt2", "-o", "out"]
    assert struck(command, out, signal.SIGKILL).status == -signal.SIGKILL
    [hidden] = out.iterdir()
    outcome = run(*command)
    assert outcome.status == 1
    assert f"a killed one left out/{hidden.name}" in outcome.errors
    shutil.rmtree(hidden)
    assert run(*command).status == 0


def test_a_bad_line_leaves_the_earlier_output_of_tokens(program, out):
    (out / "a.txt").write_bytes(EARLIER)
    command = shlex.split(COMMANDS["tokens"].replace("tokens.txt", "-"))
    outcome = run(program, *command, stdin=b"a\n\xe9\n")
    assert (outcome.status, state_of(out)) == (1, {"a.txt": "earlier"})
    assert "line 2" in outcome.errors


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize(
    "line",
    [
        "translate lines.txt -m t5 --max-new-tokens 3",
        "translate --src tokens.txt -m ctranslate2 --max_decoding_length 3",
        "generate Hello -m gpt2 --max-new-tokens 3",
        "chat -m chat --max-new-tokens 3",
        "transcribe a.wav a.wav -m whisper --temperature 0 --max-new-tokens 3",
        "embed -m bert",
        "classify -m classifier",
        "rerank -m classifier --query rain",
        "score -m gpt2",
        "inspect gpt2",
        COMMANDS["field"],
    ],
)
def test_a_closed_pipe_is_no_error_and_a_full_disk_is_one(program, out, closed_pipe, line):
    def ending(output):
        with started(program, *line.split(), "--quiet", stdout=output) as process:
            errors = process.communicate(b"It rains.\n", TIMEOUT)[1]
            return process.returncode, errors.decode()

    assert ending(closed_pipe) == (0, "")
    with Path("/dev/full").open("wb") as full:
        status, errors = ending(full)
    assert status == 1
    assert errors.count("standard output: cannot write: No space left") == 1


@pytest.mark.parametrize("kind", COMMANDS)
def test_files_are_written_though_nobody_reads_the_programs_streams(
    program, out, closed_pipe, kind
):
    command = [program, *shlex.split(COMMANDS[kind])]
    with started(*command, stdout=closed_pipe, stderr=closed_pipe) as process:
        assert process.wait(TIMEOUT) == 0
    unread = state_of(out)
    make_earlier(out)
    assert run(*command).status == 0
    assert unread == state_of(out)


def test_saving_to_a_closed_pipe_is_an_error(closed_pipe):
    with pytest.raises(treadle.FileError, match="Broken pipe"):
        treadle.save(f"/dev/fd/{closed_pipe}", {"x": np.ones(9)})
