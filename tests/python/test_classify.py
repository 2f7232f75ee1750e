"""Classifying and reranking with an encoder."""

import json
import math

import numpy as np
import pytest

import treadle
from support.measures import log_softmax
from support.processes import run
from support.tiny_heads import write_classifier

LABELS = ["no", "maybe", "yes"]
TEXTS = ["the house is small", "it rains", "a", "the rain is in the house and it is small"]


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


@pytest.mark.parametrize(
    ("config", "scoring"),
    [
        ({}, lambda logits: np.exp(log_softmax(logits))),
        ({"problem_type": "multi_label_classification"}, sigmoid),
        ({"problem_type": "regression"}, np.array),
        ({"sentence_transformers": {"activation_fn": "torch.nn.Identity"}}, np.array),
    ],
)
def test_scores_come_from_the_first_tokens_state(tmp_path, config, scoring):
    folder, weights = write_classifier(tmp_path, LABELS, **config)
    encoder, tokenizer = treadle.Encoder(folder, compute_type="float32"), treadle.Tokenizer(folder)
    assert encoder.labels == LABELS
    for text, result in zip(TEXTS, encoder.classify(TEXTS), strict=True):
        state = encoder.hidden_states(tokenizer.encode(text))[0].astype(np.float64)
        pooled = np.tanh(weights["pooler.dense.weight"] @ state + weights["pooler.dense.bias"])
        logits = weights["classifier.weight"] @ pooled + weights["classifier.bias"]
        np.testing.assert_allclose(result.logits, logits, atol=1e-5)
        np.testing.assert_allclose(result.scores, scoring(logits), atol=1e-5)
        assert (result.label, result.score) == (LABELS[logits.argmax()], max(result.scores))
        assert encoder.classify(text) == result


def test_reranking_sorts_the_pairs_by_their_scores(tmp_path):
    folder, _ = write_classifier(tmp_path / "model", ["relevant"])
    encoder = treadle.Encoder(folder)
    results = [encoder.classify("rain", text) for text in TEXTS]
    assert results[0].score == pytest.approx(1 / (1 + math.exp(-results[0].logits[0])))
    order = sorted(range(len(TEXTS)), key=lambda index: -results[index].score)
    expected = [treadle.Relevance(index, results[index].score) for index in order]
    assert encoder.rerank("rain", TEXTS) == expected
    assert encoder.rerank("rain", []) == []
    treadle.convert(folder, tmp_path / "converted")
    assert treadle.Encoder(tmp_path / "converted").rerank("rain", TEXTS) == expected


def test_a_pair_has_types_and_loses_its_longer_text_first(tmp_path):
    folder, _ = write_classifier(tmp_path, LABELS)
    tokenizer = treadle.Tokenizer(folder)
    start, a, separator = tokenizer.encode("a")
    ids, types = tokenizer.encode_pair("a a", "a " * 9, max_tokens=9)
    assert (ids, types) == ([start, a, a, separator, a, a, a, a, separator], [0] * 4 + [1] * 5)
    encoder = treadle.Encoder(folder)
    with pytest.warns(treadle.Warning, match="input 1 has 205 tokens, and only 128"):
        assert encoder.classify("a a", "a " * 200) == encoder.classify("a a", "a " * 123)


def test_what_a_model_cannot_do_is_refused(tmp_path, tiny_model):
    plain = treadle.Encoder(tiny_model("bert"))
    assert plain.labels == []
    with pytest.raises(treadle.ArgumentError, match="no head for sequence classification"):
        plain.classify("a")
    encoder = treadle.Encoder(write_classifier(tmp_path / "three", LABELS)[0])
    with pytest.raises(treadle.ArgumentError, match="has 3 labels, and ranking needs one"):
        encoder.rerank("a", TEXTS)
    with pytest.raises(treadle.ArgumentError, match="4 texts but 1 pairs"):
        encoder.classify(TEXTS, "a")
    untyped = treadle.Encoder(write_classifier(tmp_path / "untyped", LABELS, type_vocab_size=1)[0])
    with pytest.raises(treadle.FormatError, match="token type 1, which the model lacks"):
        untyped.classify("a", "a")


def test_the_program_classifies_and_reranks_lines(program, tmp_path):
    folder, _ = write_classifier(tmp_path / "model", ["relevant"])
    encoder, lines = treadle.Encoder(folder), [*TEXTS, ""]
    (tmp_path / "pairs").write_text("rain\n" * 4 + "\n")
    for flags, pairs in [([], None), (["--pairs", tmp_path / "pairs"], ["rain"] * 4)]:
        answers = run(
            program, "classify", "-m", folder, *flags, stdin="\n".join(lines) + "\n"
        ).lines
        assert answers.pop() == ""
        for answer, result in zip(answers, encoder.classify(TEXTS, pairs), strict=True):
            score = pytest.approx(result.score)
            assert json.loads(answer) == {
                "label": "relevant",
                "score": score,
                "scores": {"relevant": score},
            }
    ranked = run(program, "rerank", "-m", folder, "--query", "rain", stdin="\n".join(lines) + "\n")
    assert [json.loads(line) for line in ranked.lines] == [
        {"line": item.index + 1, "score": pytest.approx(item.score), "text": TEXTS[item.index]}
        for item in encoder.rerank("rain", TEXTS)
    ]
