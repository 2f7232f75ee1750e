"""CTranslate2's sample models, which spell Arabic names in Latin letters, give what it expects."""

import numpy as np
import pytest

from treadle.compat import ctranslate2

NAME = list("آتزمون")
OTHER_NAME = list("آتشيسون")
SAMPLES = [
    f"{version}/aren-transliteration{suffix}"
    for version, suffix in (("v1", ""), ("v1", "-i16"), ("v2", ""), ("v2", "-i16"), ("v2", "-i8"))
]


@pytest.fixture(scope="module")
def translator(shared_data):
    return ctranslate2.Translator(str(shared_data / "ctranslate2" / SAMPLES[2]))


def spellings(translator, source, prefix=None, **options):
    (result,) = translator.translate_batch([list(source)], prefix and [list(prefix)], **options)
    return ["".join(tokens) for tokens in result.hypotheses]


@pytest.mark.parametrize("compute_type", ["default", "float32", "int8"])
@pytest.mark.parametrize("sample", SAMPLES)
def test_every_version_and_type_spells_the_name(shared_data, sample, compute_type):
    folder = str(shared_data / "ctranslate2" / sample)
    assert spellings(ctranslate2.Translator(folder, compute_type=compute_type), NAME) == ["atzmon"]


SUPPRESSED = {"suppress_sequences": [["o"], ["t", "z", "m"]]}


@pytest.mark.parametrize(
    ("source", "prefix", "options", "expected"),
    [
        ("آزا", None, {}, "azza"),
        (OTHER_NAME, None, {}, "achison"),
        (NAME, "ats", {}, "atsumon"),
        (NAME, "atzo", {}, "atzomon"),
        (NAME, ["<unk>", "t"], {"replace_unknowns": True}, "تtzmon"),
        (NAME, None, {"end_token": "m"}, "atz"),
        (NAME, None, SUPPRESSED | {"beam_size": 1}, "atzumun"),
        (NAME, None, SUPPRESSED | {"beam_size": 4}, "atzumun"),
        (NAME, "ats", {"beam_size": 2, "prefix_bias_beta": 0.99}, "atsumon"),
        (NAME, "atsss", {"beam_size": 2, "prefix_bias_beta": 0.01}, "atzmon"),
        ("أوليسس", "ulise", {"beam_size": 5}, "ulises"),
    ],
)
def test_the_options_give_the_expected_spelling(translator, source, prefix, options, expected):
    assert spellings(translator, source, prefix, **options) == [expected]


def test_an_empty_source_gives_nothing(translator):
    empty, named = translator.translate_batch([[], NAME], return_scores=True)
    assert (empty.hypotheses, empty.scores) == ([[]], [0])
    assert named.hypotheses == [list("atzmon")]


def test_alternatives(translator):
    options = {"num_hypotheses": 10, "return_alternatives": True}
    from_start = spellings(translator, NAME, **options)
    assert (len(from_start), from_start[:2]) == (10, ["atzmon", "etzmon"])
    after_prefix = spellings(translator, NAME, "at", **options)
    assert (len(after_prefix), after_prefix[:2]) == (10, ["atzmon", "atsumon"])
    likely = spellings(translator, NAME, "at", min_alternative_expansion_prob=0.001, **options)
    assert likely == after_prefix[:6]


def test_scores(translator):
    expected = [
        [-0.106023, -0.065410, -0.056002, -0.447953, -0.230714, -0.092184, -0.063463],
        [-0.072660, -0.300309, -0.181187, -0.395671, -0.025631, -0.123466, -0.002034, -0.012639],
    ]
    targets = [list("atzmon"), list("achison")]
    results = translator.score_batch([NAME, OTHER_NAME], targets)
    for result, target, log_probs in zip(results, targets, expected, strict=True):
        assert result.tokens == [*target, "</s>"]
        assert result.log_probs == pytest.approx(log_probs, rel=1e-4, abs=1e-6)


def test_a_prefix_with_alternatives_and_beams_is_scored_as_its_tokens_are(translator):
    options = {"num_hypotheses": 4, "return_alternatives": True, "return_scores": True}
    (result,) = translator.translate_batch(
        [NAME], [list("at")], beam_size=5, length_penalty=0, **options
    )
    assert len({tuple(tokens[:3]) for tokens in result.hypotheses}) == 4
    scores = translator.score_batch([NAME] * 4, result.hypotheses)
    # The end token is banned at the branch, where it had next to no probability.
    assert result.scores == pytest.approx([sum(each.log_probs[2:]) for each in scores], abs=2e-3)


@pytest.mark.parametrize("beam_size", [1, 4])
def test_a_result_does_not_depend_on_its_batch(translator, beam_size):
    options = {"beam_size": beam_size, "num_hypotheses": beam_size, "coverage_penalty": 0.3}
    options |= {"return_scores": True, "return_attention": True, "min_decoding_length": 0}
    sources, prefixes = [OTHER_NAME * 3, NAME[:1], NAME], [list("ach"), None, None]
    together = translator.translate_batch(sources, prefixes, **options)
    for source, prefix, result in zip(sources, prefixes, together, strict=True):
        (alone,) = translator.translate_batch([source], [prefix], **options)
        assert (alone.hypotheses, alone.scores) == (result.hypotheses, result.scores)
        assert np.array_equal(alone.attention[0], result.attention[0])
    options["return_attention"] = False
    assert translator.translate_batch([NAME], **options)[0].scores == together[2].scores
