"""Text files, paths and model folders as people have them, through everything that reads one.

Sound files are in tests/audio, and pictures in test_images.py.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import treadle
import treadle.compat.ctranslate2 as ctranslate2
from support import model_bin
from support.processes import run
from support.served_models import TEMPLATE, siren_file, write_chat_adapter, write_chat_model
from support.tiny import write_model
from support.tiny_heads import write_classifier
from treadle import fields

pytestmark = pytest.mark.filterwarnings("ignore::treadle.Warning")

TEXT = "Grüße aus Köln\n\nIt rains.\n"
WINDOWS = TEXT.replace("\n", "\r\n")
SAVED = {
    "with a BOM": TEXT.encode("utf-8-sig"),
    "with CRLF": WINDOWS.encode(),
    "with CR": TEXT.replace("\n", "\r").encode(),
    "in UTF-16": WINDOWS.encode("utf-16"),
    "in big-endian UTF-16 with no mark": TEXT.encode("utf-16-be"),
    "with no final newline": TEXT.rstrip().encode(),
}
NAME = "my Grüße (1).txt"
SHORT = "--max-new-tokens 4"
# The file under test is FILE, or else the standard input.
READERS = [
    f"translate FILE -m marian {SHORT}",
    "translate clean.txt --target-prefixes FILE -m t5 --max-new-tokens 30",
    "translate --src FILE -m ctranslate2 --max_decoding_length 4 --with_score",
    "score --src clean.txt --tgt FILE -m ctranslate2",
    "score FILE -m chat",
    "score clean.txt --target FILE -m t5",
    "embed FILE -m bert",
    "classify FILE -m classifier",
    "classify clean.txt --pairs FILE -m classifier",
    "rerank FILE --query rain -m classifier",
    f"generate -m chat {SHORT}",
    f"chat -m chat {SHORT}",
    f"chat --chat-template FILE -m chat {SHORT}",
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("t5", "bert", "whisper", "llama-sharded", "sentence-dense"):
        write_model(folder / name, name)
    write_chat_model(folder / "chat")
    write_chat_adapter(folder / "adapter")
    write_classifier(folder / "classifier", ["relevant"])
    model_bin.marian(folder / "marian")[1].write(folder / "ctranslate2")
    (folder / "clean.txt").write_text(TEXT, "utf-8")
    (folder / "a.wav").write_bytes(siren_file(1))
    return folder


@pytest.fixture
def answer(program, models, tmp_path):
    def answer_to(line, data):
        (tmp_path / NAME).write_bytes(data)
        words = [tmp_path / NAME if word == "FILE" else word for word in line.split()]
        return run(program, *words, stdin="rain" if "FILE" in line else data, cwd=models)

    return answer_to


@pytest.mark.parametrize("line", READERS)
def test_every_command_gives_the_clean_files_result_or_names_the_cause(answer, line):
    clean = answer(line, TEXT.encode())
    assert any(clean.lines)
    for form, data in SAVED.items():
        assert answer(line, data) == clean, form

    outcome = answer(line, TEXT.encode("latin-1"))
    assert outcome.status == 1
    assert f"{NAME if 'FILE' in line else 'standard input'}: line 1 is not" in outcome.errors
    assert "Latin-1" in outcome.errors


@pytest.mark.parametrize("line", READERS)
def test_a_very_long_line_is_named(answer, line):
    data = TEXT.replace("Köln", "The house is wonderful, " * 800).encode()
    errors = answer(line, data).errors
    assert any(cause in errors for cause in ("tokens", "positions")), errors
    outcome = answer(line, b"x" * (16 << 20) + TEXT.encode())
    assert outcome.status == 1
    assert "line 1 is longer than the limit" in outcome.errors


@pytest.mark.parametrize(
    "call",
    [
        lambda models, source, output: treadle.Translator(models / "t5").translate_file(
            source, output, max_new_tokens=4
        ),
        lambda models, source, output: treadle.Translator(models / "t5").score_file(
            source, source, output
        ),
        lambda models, source, output: ctranslate2.Translator(
            str(models / "ctranslate2")
        ).translate_file(str(source), str(output), max_decoding_length=4, with_scores=True),
        lambda models, source, output: ctranslate2.Translator(
            str(models / "ctranslate2")
        ).score_file(str(source), str(source), str(output)),
    ],
    ids=["translate_file", "score_file", "CTranslate2's translate_file", "its score_file"],
)
def test_pythons_file_methods_do_likewise(models, tmp_path, call):
    source, output = tmp_path / NAME, tmp_path / "the résult"
    call(models, models / "clean.txt", output)
    clean = output.read_bytes()
    assert clean.count(b"\n") == 3
    for form, data in SAVED.items():
        source.write_bytes(data)
        call(models, source, output)
        assert output.read_bytes() == clean, form

    source.write_bytes(TEXT.encode("latin-1"))
    with pytest.raises((treadle.FormatError, RuntimeError), match=r"line 1 is not .*Latin-1"):
        call(models, source, output)
    assert output.read_bytes() == clean


USES = [
    f"translate clean.txt {SHORT} -m marian",
    "score --src clean.txt --tgt clean.txt -m ctranslate2",
    "score clean.txt -m llama-sharded",
    "score clean.txt -m chat --adapter adapter",
    "embed clean.txt -m sentence-dense",
    "classify clean.txt -m classifier",
    f"chat {SHORT} -m chat",
    f"transcribe a.wav --temperature 0 {SHORT} -m whisper",
]


def link_to_blobs(folder):
    """As in the hub's cache, each file becomes a relative link that leads out of the folder."""
    for index, path in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        blob = path.rename(folder.parent / f"blob {index}")
        path.symlink_to(os.path.relpath(blob, path.parent))


def edit_on_windows(folder):
    for path in folder.rglob("*.json"):
        text = json.dumps(json.loads(path.read_bytes()), indent=1, ensure_ascii=False)
        commented = "// Edited.\n" + text.replace("\n", " /* a note */\n", 1)
        path.write_text(commented, "utf-8-sig", newline="\r\n")


@pytest.mark.parametrize("change", [link_to_blobs, edit_on_windows])
@pytest.mark.parametrize("line", USES)
def test_a_model_folder_may_have_any_name_links_and_comments(
    program, models, tmp_path, line, change
):
    *words, name = line.split()
    change(shutil.copytree(models / name, tmp_path / "mön modèle"))
    (tmp_path / "a link").symlink_to("mön modèle")
    changed, clean = (
        run(program, *words, model, stdin="rain", cwd=models).lines
        for model in (f"{tmp_path}/a link/", name)
    )
    assert any(clean)
    assert changed == clean


def test_a_folder_of_links_converts_to_one_of_files(models, tmp_path):
    linked = shutil.copytree(models / "sentence-dense", tmp_path / "mön modèle")
    link_to_blobs(linked)
    treadle.convert(linked, tmp_path / "à 8 bits", compute_type="int8")
    assert not any(path.is_symlink() for path in (tmp_path / "à 8 bits").rglob("*"))
    np.testing.assert_array_equal(
        treadle.Encoder(tmp_path / "à 8 bits").embed("It rains."),
        treadle.Encoder(models / "sentence-dense", compute_type="int8").embed("It rains."),
    )


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_broken_link_in_a_model_folder_is_named(models, tmp_path, name):
    folder = shutil.copytree(models / "bert", tmp_path / "model")
    link_to_blobs(folder)
    (folder / name).resolve().unlink()
    with pytest.raises(treadle.FileError, match=name):
        treadle.Encoder(folder)


def test_a_models_chat_template_may_be_saved_on_windows(models, tmp_path):
    folder = shutil.copytree(models / "chat", tmp_path / "chat")
    rendered = []
    for encoding, newline in (("utf-8", "\n"), ("utf-8-sig", "\r\n")):
        text = f"Rules\n{TEMPLATE}\n"
        (folder / "chat_template.jinja").write_text(text, encoding, newline=newline)
        rendered.append(treadle.Tokenizer(folder).render_chat([{"role": "user", "content": "a"}]))
    assert rendered[0].startswith("Rules\n")
    assert rendered[1] == rendered[0]


def test_a_fields_config_gives_the_clean_result_or_names_the_cause(program, tmp_path):
    def fit(data):
        (tmp_path / NAME).write_bytes(data)
        flags = ["--steps", 2, "--batch-size", 64, "--quiet"]
        return run(program, "fit", "a.png", "--config", NAME, *flags, cwd=tmp_path)

    fields.write_png(tmp_path / "a.png", np.random.default_rng(0).random((8, 8, 3)))
    config = json.dumps(
        {"encoding": {"otype": "Frequency"}, "network": {"n_neurons": 16}}, indent=1
    )
    commented = f"// Größe\n{config} /* ends */".replace("\n", "\r\n")
    clean = fit(config.encode()).lines
    assert (
        fit(commented.encode("utf-8-sig")).lines == fit(commented.encode("latin-1")).lines == clean
    )
    assert f"{NAME}: the file is in UTF-16; save it as UTF-8" in fit(config.encode("utf-16")).errors


def test_a_name_in_latin_1_is_a_path_like_any_other(program, models, tmp_path):
    name = os.fsdecode("café".encode("latin-1"))
    folder = shutil.copytree(models / "whisper", tmp_path / name)
    recording = Path(shutil.copy(models / "a.wav", tmp_path / f"{name}.wav"))
    options = {"temperature": 0, "max_new_tokens": 4}
    expected = treadle.Transcriber(folder).transcribe(recording, **options).format("txt")
    command = [program, "transcribe", "-m", folder, "--temperature", 0, *SHORT.split(), "-q"]
    assert run(*command, recording, "-o", tmp_path).status == 0
    assert recording.with_suffix(".txt").read_text() == expected != ""
    lines = run(*command, recording, recording, "--format", "json").lines
    assert json.loads(lines[0])["file"].endswith("caf\ufffd.wav")
    with pytest.raises(treadle.NotFoundError, match="caf"):
        treadle.Transcriber(folder).transcribe(recording.with_suffix(".mp3"))
