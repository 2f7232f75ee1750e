"""What the Translator does around the model: prefixes, splitting and warnings."""

import json
from pathlib import Path

import pytest

import treadle

pytestmark = pytest.mark.filterwarnings("error::treadle.Warning", "ignore:.*cut short")

SHORT = {"max_new_tokens": 6, "min_new_tokens": 5}


def joined(results):
    return [token for result in results for token in result.token_ids]


def test_languages_become_t5s_prefix(tiny_model):
    model = treadle.Translator(tiny_model("t5"))
    assert model.translate(
        "a house", source_language="fra", target_language="pt-BR", **SHORT
    ) == model.translate("translate French to Portuguese: a house", **SHORT)
    with pytest.raises(ValueError, match='unknown language "xx"'):
        model.translate("a house", target_language="xx")


def test_a_pair_that_t5_was_not_trained_on_gets_a_warning(real_model):
    model = treadle.Translator(real_model("t5-small"))
    assert model.translate("Thank you.", target_language="fr").text == "Je vous remercie."
    with pytest.warns(treadle.Warning, match="no translation from English to Spanish"):
        model.translate("Thank you.", target_language="es")


def test_the_target_becomes_madlads_token(tiny_model):
    path = Path(tiny_model("flan-t5")) / "tokenizer.json"
    text = path.read_text().replace('["z",', '["<2en>",').replace('["q",', '["<2pt>",')
    path.write_text(text)
    model = treadle.Translator(path.parent)
    typed = model.translate("<2pt> a house", **SHORT)
    assert model.translate("a house", target_language="Portuguese", **SHORT) == typed
    assert model.translate("a house", target_language="en", **SHORT) != typed
    with pytest.raises(ValueError, match='no target language "de"'):
        model.translate("a house", target_language="de")


def test_a_one_word_source_ends_by_itself(real_model):
    result = treadle.Translator(real_model("t5-small")).translate("house", target_language="de")
    assert (result.text, result.finish_reason) == ("Haus", "stop")


def test_marian_gets_a_sentence_at_a_time(tiny_model):
    model = treadle.Translator(tiny_model("marian"))
    sentences = ["The house is old.", "Is it?"]
    whole = model.translate(" ".join(sentences), **SHORT)
    assert whole.token_ids == joined(model.translate(sentences, **SHORT))
    stop = whole.text[2]
    cut = model.translate(" ".join(sentences), stop=stop, **SHORT)
    assert cut.text == whole.text[: whole.text.index(stop)]


def test_a_multilingual_marian_gets_its_target_token(tiny_model):
    path = Path(tiny_model("marian")) / "vocab.json"
    vocabulary = json.loads(path.read_text())
    vocabulary[">>deu<<"] = vocabulary.pop("z")
    vocabulary[">>cmn_Hans<<"] = vocabulary.pop("q")
    path.write_text(json.dumps(vocabulary))
    model = treadle.Translator(path.parent)
    text = "The house is old. Is it?"
    for language, tag in [("de", ">>deu<<"), ("zh", ">>cmn_Hans<<")]:
        typed = model.translate(f"{tag} {text}", **SHORT)
        assert model.translate(text, target_language=language, **SHORT) == typed
    with pytest.warns(treadle.Warning, match="input 1 has no target language"):
        model.translate(text, **SHORT)
    with pytest.raises(ValueError, match=r'no target language "fr"; it has:.* deu'):
        model.translate("a house", target_language="fr")


def test_a_source_that_is_too_long_is_split_with_nothing_dropped(tiny_model):
    model = treadle.Translator(tiny_model("bart"))
    halves = ["Q" + "q" * 100 + ".", "Z" + "z" * 100 + "."]
    with pytest.warns(treadle.Warning, match="input 2 is longer than the 128 tokens"):
        results = model.translate(["a", " ".join(halves)], **SHORT)
    assert results[1].token_ids == joined(model.translate(halves, **SHORT))
    with pytest.warns(treadle.Warning, match="split into 8 parts"):
        model.translate("é" * 400, **SHORT)
    with pytest.raises(ValueError, match="leaves no room"):
        model.translate("a", prompt="q" * 200)


def test_an_output_that_hits_the_limit_is_flagged_even_with_a_forced_end(tiny_model):
    model = treadle.Translator(tiny_model("marian"))
    with pytest.warns(treadle.Warning, match="input 2: the output was cut short"):
        blank, cut = model.translate([" \t", "a house"], **SHORT)
    assert (blank.text, blank.finish_reason, cut.finish_reason) == ("", "stop", "length")
