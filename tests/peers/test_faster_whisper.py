"""An unmodified faster-whisper program, on CTranslate2 and under `python -m treadle.compat`."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from support.conversions import ctranslate2_folder
from support.memo import memoized
from support.resources import ROOT, SAMPLE_RATE, model_folder, speech_clips

PROGRAM = ROOT / "tests/support/faster_whisper_program.py"
WORDS = {"word_timestamps": True}
# The small size takes the first two.
CASES = {
    "sequential": WORDS | {"vad_filter": True, "hotwords": "woodcutters Netherlands"},
    "batched": WORDS | {"batch_size": 4, "language": "en", "hotwords": "typography"},
    "defaults": {},
    "greedy": WORDS | {"beam_size": 1, "initial_prompt": "On printing.", "multilingual": True},
    "prefix": {"prefix": "Printing, in", "language": "en", "patience": 2, "length_penalty": 0.5},
    "penalties": {"repetition_penalty": 1.2, "no_repeat_ngram_size": 3, "without_timestamps": True},
    "batched-timed": WORDS | {"batch_size": 8, "without_timestamps": False, "multilingual": True},
}


def run(launcher, folder, recording, cases):
    command = [sys.executable, *launcher, PROGRAM, folder, recording, json.dumps(cases)]
    environment = os.environ | {"CT2_USE_MKL": "0"}  # MKL is slow on AMD's processors
    return json.loads(subprocess.check_output(command, env=environment))


@pytest.fixture(scope="module")
def transcripts(full_size, tmp_path_factory):
    """Ours and theirs, for each case."""
    pause = np.zeros(3 * SAMPLE_RATE, np.float32)
    clips = speech_clips(5 if full_size else 4)
    samples = np.concatenate([part for clip, _ in clips for part in (clip, pause)])
    recording = tmp_path_factory.mktemp("speech") / "samples.npy"
    np.save(recording, samples)
    folder = ctranslate2_folder(model_folder("whisper-tiny"), "float32")
    cases = list(CASES.values())[: None if full_size else 2]

    def on_ctranslate2(_):
        return [{"json": json.dumps(run([], folder, recording, cases))}]

    question = [folder.name, cases, PROGRAM.read_text()]
    [answer] = memoized(["faster-whisper", "ctranslate2"], question, [samples], on_ctranslate2)
    theirs = json.loads(str(answer["json"]))
    ours = run(["-m", "treadle.compat"], folder, recording, cases)
    assert (ours["engine"], theirs["engine"]) == ("treadle.compat.ctranslate2", "ctranslate2")
    return dict(zip(CASES, zip(ours["results"], theirs["results"], strict=True), strict=False))


@pytest.mark.parametrize("case", CASES)
def test_it_hears_the_same_text_at_the_same_times(transcripts, case):
    if case not in transcripts:
        pytest.skip("only at full size")
    ours, theirs = transcripts[case]
    assert len(" ".join(theirs["texts"]).split()) > 50
    assert (ours["language"], ours["texts"]) == (theirs["language"], theirs["texts"])
    assert bool(theirs["word_probabilities"]) == ("word_timestamps" in CASES[case])
    np.testing.assert_allclose(ours["times"], theirs["times"], rtol=0, atol=0.0401)
    for name in ("language_probability", "scores", "word_probabilities"):
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=1e-3, err_msg=name)
