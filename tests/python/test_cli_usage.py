"""The command line itself: help, wrong usage, and the commands that print facts."""

import json
import os
import re
import shlex
import struct
from pathlib import Path

import pytest

import treadle
from support.processes import run
from support.resources import ROOT

COMMANDS = ["translate", "generate", "transcribe", "embed", "classify", "rerank", "score"]
COMMANDS += ["chat", "serve", "fit", "render", "convert", "inspect", "info"]
# A run that got as far as loading it would end with status 1 and name it.
ABSENT_MODEL = "/no/such/model"


def test_help_lists_every_command(program):
    assert set(COMMANDS) <= set(run(program, "--help").output.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_in_the_manual(program, command):
    page = "\n".join(run(program, command, "--tokenized", "--help").lines)
    flags = set(re.findall(r"--[a-z_-]+", page))
    assert "--quiet" in flags
    pages = ["cli.md", "server.md", "limits.md"] if command == "serve" else ["cli.md"]
    manual = "".join((ROOT / "docs" / name).read_text() for name in pages)
    assert flags <= set(re.findall(r"--[a-z_-]+", manual))
    assert max(map(len, page.splitlines())) <= 100


@pytest.mark.parametrize("command", COMMANDS[:-1])
def test_the_examples_in_the_help_are_valid_usage(program, command, tmp_path):
    examples = re.findall(
        r"^  (?:echo.*\| )?treadle ([^<>\n]*)", run(program, command, "-h").output, re.M
    )
    assert examples
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    for example in examples:
        any_port = ["--port", 0] if command == "serve" else []
        outcome = run(program, *shlex.split(example), *any_port, cwd=tmp_path, env=offline)
        assert outcome.status == 1, f"{example}: {outcome.errors}"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "no command"),
        ("translat", "translat"),
        ("translate", "--model"),
        ("translate --modle M", "--modle"),
        ("translate a.txt b.txt -m M", "b.txt"),
        ("translate -m M --beam-size 0", "--beam-size"),
        ("translate -m M --beam-size 2.5", "--beam-size"),
        ("translate -m M --threads -1", "--threads"),
        ("translate -m M --device gpu", "--device"),
        ("translate -m M --compute-type int7", "--compute-type"),
        ("translate -m M --early-stopping soon", "--early-stopping"),
        ("generate hello -m M --temperature nan", "--temperature"),
        ("generate hello -m M --temperature 0,8", "--temperature"),
        ("generate hello -m M --top-p 1.5", "--top-p"),
        ("generate hello -m M --seed -1", "--seed"),
        ("generate hello -m M --max-new-tokens 99999999999", "--max-new-tokens"),
        ("generate hello -m M --stop ''", "--stop"),
        ("generate once upon -m M", "upon"),
        ("score -m M --to de", "--target"),
        ("score -m M --target -", "standard input"),
        ("transcribe a.wav -m M --format doc", "doc"),
        ("transcribe a.wav -m M --task summarize", "--task"),
        ("transcribe a.wav -m M --format srt,txt", "--output-dir"),
        ("transcribe a.wav b.wav -m M --format srt", "--output-dir"),
        ("transcribe a.wav -m M --skip-existing", "--output-dir"),
        ("transcribe a.wav -m M -o a.srt", "--format srt > a.srt"),
        ("convert M", "--output"),
        ("convert -o out", "MODEL"),
        ("convert M -o out --tokenizer T", "--tokenizer"),
        ("translate -m M --target-prefixes -", "standard input"),
        ("classify -m M --pairs -", "standard input"),
        ("rerank -m M", "--query"),
        ("inspect", "MODEL"),
    ],
)
def test_wrong_usage_is_named_before_a_model_is_loaded(program, arguments, complaint):
    outcome = run(program, *[ABSENT_MODEL if x == "M" else x for x in shlex.split(arguments)])
    assert (outcome.status, outcome.output) == (2, "")
    assert complaint in outcome.errors


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("transcibe a.wav", "transcribe"),
        ("translate --modle M", "--model"),
        ("translate --target-language=de", "--to"),
        ("translate --ou x", None),  # --out is for lines of tokens
        ("generate --max-tokens 5", "--max-new-tokens"),
        ("generate --top_p 0.5", "--top-p"),
        ("transcribe --output_format srt", "--format"),
        ("embed --language de", None),
        ("transcribe --lang de", "--language"),
        ("embed --no-quiet", None),
        ("embed -x", None),
        ("dance", None),
    ],
)
def test_a_slip_gets_the_name_that_was_meant(program, arguments, meant):
    outcome = run(program, *arguments.split())
    assert outcome.status == 2
    assert re.findall(r"did you mean (\S+)\?", outcome.errors) == ([meant] if meant else [])


@pytest.mark.parametrize("arguments", ["translate", "chat MODEL", "generate once upon", "render"])
def test_a_missing_or_extra_argument_gets_an_example(program, arguments):
    command, *rest = arguments.split()
    _, example = run(program, command, *rest).errors.splitlines()
    assert f"treadle {command} " in example
    assert example in run(program, command, "--help").lines


def test_habits_from_other_programs_get_advice(program, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    for arguments, advice in [
        (["translate", "-m", "M", "-o", "out.txt"], "> FILE"),
        (["translate", "-m", "M", "Good morning."], "echo TEXT |"),
        (["transcribe", ROOT / "samples/talk.mp3", "-m", "base"], "openai/whisper-"),
    ]:
        assert advice in run(program, *arguments, cwd=tmp_path, env=offline).errors


@pytest.mark.parametrize("command", ["translate", "embed", "score", "score --target", "transcribe"])
@pytest.mark.parametrize("name", ["absent.txt", "."])
def test_an_unreadable_input_is_named_before_a_model_is_loaded(program, command, name, tmp_path):
    outcome = run(program, *command.split(), tmp_path / name, "--model", ABSENT_MODEL)
    assert outcome.status == 1
    assert str(tmp_path / name) in outcome.errors
    assert ABSENT_MODEL not in outcome.errors


def test_info_agrees_with_the_package(program):
    facts = json.loads(run(program, "info", "--json").output)
    assert treadle.SystemInfo(**facts) == treadle.info()
    assert facts["cpu_isa"] in facts["cpu_isas"]
    assert run(program, "--version").lines == [f"treadle {treadle.__version__}"]
    assert ["cpu", "isa", facts["cpu_isa"]] in [line.split() for line in run(program, "info").lines]


def test_inspect_describes_the_checkpoint(program, tiny_model, tmp_path):
    folder = Path(tiny_model("llama")).rename(tmp_path / 'a "quoted" modèle')
    checkpoint = (folder / "model.safetensors").read_bytes()
    weight_bytes = len(checkpoint) - 8 - struct.unpack_from("<Q", checkpoint)[0]
    facts = json.loads(run(program, "inspect", folder, "--json").output)
    assert treadle.ModelInfo(**facts) == treadle.inspect(folder)
    assert (facts["folder"], facts["family"], facts["task"]) == (str(folder), "llama", "generate")
    assert (facts["weight_bytes"], facts["parameters"]) == (weight_bytes, weight_bytes // 4)
    assert f"{weight_bytes:,}" in run(program, "inspect", folder).output
