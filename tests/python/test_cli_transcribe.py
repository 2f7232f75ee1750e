"""`treadle transcribe`: formats, and many files in one run."""

import json
import resource
import shutil

import pytest

import treadle
from support.processes import run
from support.resources import ROOT

SAMPLE = ROOT / "samples/talk.mp3"


@pytest.fixture
def transcribe(program, tiny_model, tmp_path):
    """Runs the command in a folder that has a.mp3 and `b é.mp3`, with a model that babbles."""
    for name in ("a.mp3", "b é.mp3"):
        shutil.copy(SAMPLE, tmp_path / name)
    command = [program, "transcribe", "--model", tiny_model("whisper"), "--temperature", 0]
    return lambda *arguments, **options: run(*command, *arguments, cwd=tmp_path, **options)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_every_format_is_the_packages(program, real_model, tmp_path):
    model, formats = real_model("whisper-tiny"), ["txt", "srt", "vtt", "tsv", "json"]
    flags = [
        "--format",
        "txt,srt",
        "-f",
        "vtt,tsv,json,srt",
        "--max-line-width=16",
        "--max-lines=1",
    ]
    assert run(program, "transcribe", *flags, SAMPLE, "-m", model, "-o", tmp_path).lines == []
    # Subtitles turn word times on.
    transcript = treadle.Transcriber(model).transcribe(SAMPLE, word_timestamps=True)
    assert names_in(tmp_path) == sorted(f"talk.{name}" for name in formats)
    for name in formats:
        expected = transcript.format(name, max_line_width=16, max_lines=1)
        assert (tmp_path / f"talk.{name}").read_text() == expected


def test_audio_can_come_through_a_pipe(transcribe):
    expected = transcribe("a.mp3").lines
    assert expected
    assert transcribe(stdin=SAMPLE.read_bytes()).lines == expected
    assert transcribe("-", stdin=SAMPLE.read_bytes()).lines == expected


@pytest.mark.parametrize(
    "flags",
    ["--task translate", "--prompt Hello", "--no-timestamps", "--word-timestamps", "--beam-size 1"],
)
def test_flags_reach_the_model(transcribe, flags):
    plain = ["a.mp3", "--format", "json"]
    assert transcribe(*plain, *flags.split()).lines != transcribe(*plain).lines


def test_several_transcripts_on_stdout_stay_apart(transcribe):
    text = transcribe("a.mp3").output
    assert (
        transcribe("a.mp3", "b é.mp3").output == f"==> a.mp3 <==\n{text}\n==> b é.mp3 <==\n{text}\n"
    )
    lines = transcribe("a.mp3", "b é.mp3", "--format", "json", "--language", "de").lines
    assert [json.loads(line)["language"] for line in lines] == ["de", "de"]
    assert [json.loads(line)["file"] for line in lines] == ["a.mp3", "b é.mp3"]


@pytest.mark.parametrize("language", ["German", "deu", "de-AT"])
def test_a_language_may_be_named_as_for_translate(transcribe, language):
    outcome = transcribe("a.mp3", "--format", "json", "--language", language)
    assert json.loads(outcome.output)["language"] == "de"


def test_a_folder_may_be_named_like_a_transcript(transcribe, tmp_path):
    assert transcribe("a.mp3", "-o", "all.txt/").status == 0
    assert transcribe("b é.mp3", "-o", "all.txt").status == 0
    assert names_in(tmp_path / "all.txt") == ["a.txt", "b é.txt"]


def test_an_output_that_cannot_be_written_does_not_end_the_run(transcribe, tmp_path):
    (tmp_path / "out/a.txt").mkdir(parents=True)
    outcome = transcribe("a.mp3", "b é.mp3", "-o", "out")
    assert outcome.status == 1
    assert "1 of 2 files failed" in outcome.errors
    assert (tmp_path / "out/b é.txt").is_file()


def test_bad_files_are_reported_and_the_rest_are_done(transcribe, tmp_path):
    (tmp_path / "notes.wav").write_text("This is not audio.\n" * 50)
    outcome = transcribe("notes.wav", "a.mp3", "absent.mp3", "b é.mp3", "-o", "out/new", "--quiet")
    assert outcome.status == 1
    assert names_in(tmp_path / "out/new") == ["a.txt", "b é.txt"]
    absent, not_audio, summary = outcome.errors.splitlines()
    assert "absent.mp3" in absent
    assert "notes.wav" in not_audio
    assert "audio" in not_audio
    assert "2 of 4" in summary


def test_an_unknown_language_stops_the_whole_run(transcribe):
    outcome = transcribe("a.mp3", "b é.mp3", "--language", "klingon")
    assert outcome.status == 2
    assert outcome.errors.count("klingon") == 1


def test_skip_existing_resumes_a_run(transcribe, tmp_path):
    (tmp_path / "a.txt").write_text("corrected by hand")
    arguments = ["a.mp3", "b é.mp3", "--format", "txt,tsv", "--output-dir", ".", "--skip-existing"]
    assert transcribe(*arguments).status == 0
    assert (tmp_path / "a.txt").read_text() == "corrected by hand"
    assert (tmp_path / "a.tsv").read_text() == (tmp_path / "b é.tsv").read_text()
    assert transcribe(*arguments, "--model", "/no/such/model").status == 0

    assert transcribe(*arguments[:-1]).status == 0
    assert (tmp_path / "a.txt").read_text() == (tmp_path / "b é.txt").read_text()


def test_outputs_that_would_collide_are_refused(transcribe, tmp_path):
    shutil.copy(SAMPLE, tmp_path / "a.wav")
    outcome = transcribe("a.mp3", "a.wav", "--output-dir", "out")
    assert outcome.status == 2
    assert "a.mp3 and a.wav" in outcome.errors
    assert not (tmp_path / "out").exists()


def test_an_input_is_never_overwritten(transcribe, tmp_path):
    shutil.copy(SAMPLE, tmp_path / "misnamed.txt")
    (tmp_path / "link").symlink_to(tmp_path)
    assert transcribe("misnamed.txt", "--output-dir", "link").status == 2
    assert (tmp_path / "misnamed.txt").read_bytes() == SAMPLE.read_bytes()


def test_a_failed_write_leaves_the_earlier_output_whole(transcribe, tmp_path):
    (tmp_path / "a.json").write_text("{}")
    outcome = transcribe(
        *["a.mp3", "--format", "json", "--output-dir", "."],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)),
    )
    assert outcome.status == 1
    assert "a.json" in outcome.errors
    assert names_in(tmp_path) == ["a.json", "a.mp3", "b é.mp3"]
    assert (tmp_path / "a.json").read_text() == "{}"
