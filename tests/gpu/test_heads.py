"""Classifiers and CTC models on the GPU, against the same on the CPU."""

import pytest

import treadle
from support.measures import relative_error
from support.recordings import siren
from support.tiny_heads import write_classifier, write_ctc_model

types = pytest.mark.parametrize(
    ("compute_type", "tolerance"), [("float32", 1e-4), ("float16", 2e-2)]
)


@types
def test_a_classifier_gives_the_same_logits(tmp_path, device, compute_type, tolerance):
    folder, _ = write_classifier(tmp_path, ["no", "maybe", "yes"])
    logits = []
    for place in (device, "cpu"):
        encoder = treadle.Encoder(folder, device=place, compute_type=compute_type)
        results = encoder.classify(["the house is red", "no"], ["is it", "it rains in the west"])
        logits.append([result.logits for result in results])
    assert relative_error(*logits) < tolerance


@types
@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("wav2vec2", {}),
        ("wav2vec2", {"feat_extract_norm": "layer", "do_stable_layer_norm": True}),
        ("wav2vec2-bert", {}),
        ("wav2vec2-bert", {"position_embeddings_type": "rotary"}),
        ("wav2vec2-bert", {"position_embeddings_type": "relative"}),
    ],
)
def test_a_ctc_model_gives_the_same_logits(
    tmp_path, device, compute_type, tolerance, family, config
):
    folder = write_ctc_model(tmp_path, family, **config)
    logits = [
        treadle.Transcriber(folder, device=place, compute_type=compute_type).logits(siren(0.5))
        for place in (device, "cpu")
    ]
    assert relative_error(*logits) < tolerance
