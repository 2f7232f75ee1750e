"""Every family in float32, against what tests/fixtures/record.py recorded from Transformers."""

import pytest

from support.measures import relative_error
from support.recordings import read_recording, siren, sketch
from support.resources import ROOT
from support.subject import load, search
from support.tiny import RECIPES

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")

TOLERANCE = 1e-4


def cases_of(recording, *tasks):
    cases = [case for case in read_recording(recording) if case["task"] in tasks]
    names = [
        case["model"] + (f"-beam-{case['decoding']['beam_size']}" if "decoding" in case else "")
        for case in cases
    ]
    return pytest.mark.parametrize("case", cases, ids=names)


@pytest.fixture
def model(case, tiny_model, real_model):
    name = case["model"]
    return load(case["task"], tiny_model(name) if name in RECIPES else real_model(name))


def assert_matches_sketch(values, case):
    assert relative_error(sketch(values), case["sketch"]) <= TOLERANCE


@cases_of("forward", "Encoder")
def test_hidden_states_are_transformers(model, case):
    assert_matches_sketch(model.hidden_states(case["token_ids"]), case)


@cases_of("forward", "Generator")
def test_language_model_logits_and_scores_are_transformers(model, case):
    assert_matches_sketch(model.logits(case["token_ids"]), case)
    score = model.score(case["text"])
    assert score.token_ids == case["token_ids"][1:]
    assert relative_error(score.log_probs, case["log_probs"]) <= TOLERANCE


@cases_of("forward", "Translator")
def test_translation_logits_and_scores_are_transformers(model, case):
    decoder_ids = [case["start_id"], *case["token_ids"][:-1]]
    assert_matches_sketch(model.logits(case["source_ids"], decoder_ids), case)
    [score] = model.score([case["source"]], [case["text"]])
    assert score.token_ids == case["token_ids"]
    assert relative_error(score.log_probs, case["log_probs"]) <= TOLERANCE


@cases_of("forward", "Transcriber")
def test_speech_logits_are_transformers(model, case):
    assert_matches_sketch(model.logits(siren(case["siren"]), case["token_ids"]), case)


@cases_of("search", "Generator", "Translator")
def test_search_finds_transformers_tokens_and_scores(model, case):
    results = search(model, case["inputs"], **case["decoding"])
    token_ids, scores = zip(*case["outputs"], strict=True)
    assert tuple(result.token_ids for result in results) == token_ids
    assert [result.score for result in results] == pytest.approx(scores, rel=1e-4, abs=1e-4)


@cases_of("search", "Transcriber")
def test_speech_search_finds_transformers_tokens(model, case):
    audio = [ROOT / item if isinstance(item, str) else siren(item) for item in case["inputs"]]
    segments = search(model, audio, **case["decoding"])
    assert [segment.token_ids for segment in segments] == [ids for ids, _ in case["outputs"]]


@pytest.mark.filterwarnings("ignore:.*are embedded:treadle.Warning")
@cases_of("embeddings", "Encoder")
def test_embeddings_are_sentence_transformers(model, case):
    embeddings = model.embed(case["texts"])
    assert embeddings.shape == (len(case["texts"]), case["width"])
    assert_matches_sketch(embeddings, case)
