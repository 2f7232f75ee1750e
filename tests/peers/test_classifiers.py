"""Classifiers and cross-encoders beside Transformers and Sentence Transformers."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sentence_transformers import CrossEncoder
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer, pipeline

import treadle
from support.measures import relative_error
from support.resources import news_lines

pytestmark = pytest.mark.filterwarnings("ignore:.*are read:treadle.Warning")

FIRSTS = ["The house is wonderful.", "it rains " * 90, "a", "the end " * 70]
SECONDS = ["Is it?", "So it does.", "b c " * 99, "of it " * 70]


@pytest.mark.parametrize("name", ["bert", "distilbert", "roberta", "xlm-roberta", "camembert"])
def test_tiny_classifiers_agree(tiny_model, name):
    folder = tiny_model("xlm-roberta" if name == "camembert" else name)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    settings = json.loads((Path(folder) / "config.json").read_text())
    del settings["model_type"]
    torch.manual_seed(0)
    config = AutoConfig.for_model(name, **settings, num_labels=3)
    model = AutoModelForSequenceClassification.from_config(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight.normal_(0, 0.25 if weight.ndim > 1 else 0.7)
    model.save_pretrained(folder)
    encoder = treadle.Encoder(folder, compute_type="float32")
    assert encoder.labels == list(config.id2label.values())
    for texts in [(FIRSTS,), (FIRSTS, SECONDS)]:
        inputs = tokenizer(*texts, truncation=True, max_length=128, padding=True)
        expected = model(**inputs.convert_to_tensors("pt")).logits
        assert relative_error([row.logits for row in encoder.classify(*texts)], expected) < 1e-4


@pytest.mark.parametrize("name", ["bert", "roberta", "xlm-roberta"])
@pytest.mark.parametrize(
    "changes", [{}, {"truncation_side": "left"}, {"tokenizer_class": "PreTrainedTokenizerFast"}]
)
def test_pairs_are_framed_and_cut_alike(tiny_model, name, changes):
    folder = tiny_model(name)
    path = Path(folder) / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    ours, theirs = treadle.Tokenizer(folder), AutoTokenizer.from_pretrained(folder)
    texts = ["a", "the house", "the house", "it rains in the end of a day"]
    for first, second, most in ((a, b, n) for a in texts for b in texts for n in range(6, 30)):
        expected = theirs(
            first, second, truncation=True, max_length=most, return_token_type_ids=True
        )
        actual = ours.encode_pair(first, second, max_tokens=most)
        assert actual == (expected.input_ids, expected.token_type_ids), (first, second, most)


def test_a_real_classifier_agrees(real_model, full_size):
    folder = real_model("distilbert-base-uncased-finetuned-sst-2-english")
    lines = news_lines(100 if full_size else 8)
    expected = pipeline("text-classification", folder, device="cpu")(lines)
    for compute_type, tolerance in [("float32", 1e-4), ("int8", 0.1)]:
        results = treadle.Encoder(folder, compute_type=compute_type).classify(lines)
        pairs = list(zip(results, expected, strict=True))
        same = sum(ours.label == theirs["label"] for ours, theirs in pairs)
        error = max(abs(ours.score - theirs["score"]) for ours, theirs in pairs)
        print(f"{compute_type}: {same} of {len(lines)} labels agree; scores within {error:.1e}")
        assert same >= len(lines) - (compute_type == "int8") and error < tolerance


def test_a_real_cross_encoder_agrees(real_model, full_size):
    folder, query = real_model("ms-marco-MiniLM-L6-v2"), "What will the Welsh Assembly be called?"
    lines = news_lines(100 if full_size else 8)
    lines.append(" ".join(lines * 4))
    expected = CrossEncoder(folder, device="cpu").predict([(query, line) for line in lines])
    for compute_type, tolerance in [("float32", 1e-4), ("int8", 0.5)]:
        ranking = treadle.Encoder(folder, compute_type=compute_type).rerank(query, lines)
        error = max(abs(item.score - expected[item.index]) for item in ranking)
        print(f"{compute_type}: scores up to {np.abs(expected).max():.1f}, within {error:.1e}")
        assert ranking[0].index == expected.argmax() and error < tolerance
