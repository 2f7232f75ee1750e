"""The program against the package, on each task. `./test platforms` gives it other programs."""

import json

import numpy as np
import pytest

import treadle
from support.measures import relative_error
from support.processes import run
from support.served_models import siren_file

pytestmark = pytest.mark.filterwarnings("ignore::treadle.Warning")

TEXTS = ["The house is wonderful.", "A cat sat on the mat, and then it ran off to the barn"]
# Other CPUs sum in another order, which can move a quantized activation by a step.
TOLERANCES = {"float32": 1e-4, "bfloat16": 2e-3, "int8": 2e-2, "int4": 2e-2}


def output_of(program, command, model, compute_type, *more):
    flags = ["--model", model, "--compute-type", compute_type]
    return run(program, command, *more, *flags, stdin="\n".join(TEXTS)).lines


@pytest.mark.parametrize("compute_type", TOLERANCES)
def test_scores_and_embeddings(program, tiny_model, compute_type):
    llama, bert = tiny_model("llama"), tiny_model("bert")
    scores = treadle.Generator(llama, compute_type=compute_type).score(TEXTS)
    for line, score in zip(output_of(program, "score", llama, compute_type), scores, strict=True):
        error = relative_error(json.loads(line)["log_probs"], score.log_probs)
        assert error <= TOLERANCES[compute_type]
    rows = np.array([json.loads(line) for line in output_of(program, "embed", bert, compute_type)])
    expected = treadle.Encoder(bert, compute_type=compute_type).embed(TEXTS)
    assert relative_error(rows, expected) <= TOLERANCES[compute_type]


def test_beam_search(program, tiny_model):
    model = tiny_model("t5")
    flags = ["--prompt", "say: ", "--beam-size", 4, "--max-new-tokens", 12]
    translator = treadle.Translator(model, compute_type="float32")
    expected = translator.translate(TEXTS, prompt="say: ", beam_size=4, max_new_tokens=12)
    lines = output_of(program, "translate", model, "float32", *flags)
    assert lines == [result.text for result in expected]


def test_speech(program, tiny_model, tmp_path):
    model, path = tiny_model("whisper"), tmp_path / "siren.wav"
    path.write_bytes(siren_file(2))
    flags = [path, "--format", "json", "--temperature", 0, "--max-new-tokens", 12]
    printed = json.loads("".join(output_of(program, "transcribe", model, "float32", *flags)))
    transcriber = treadle.Transcriber(model, compute_type="float32")
    expected = transcriber.transcribe(path, temperature=0, max_new_tokens=12)
    assert printed["text"] == expected.text != ""
