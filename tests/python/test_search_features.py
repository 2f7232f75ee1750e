"""Prefixes, several hypotheses and what results can hold, against the models' own logits."""

import itertools
import math

import numpy as np
import pytest

import treadle
from support import model_bin
from support.tiny.vocabularies import MARIAN_TOKENS

TEXT = "the house is red"
PLAIN = {"forced_eos_token_id": None, "bad_words_ids": None, "num_beams": None}
START, END, UNKNOWN = (MARIAN_TOKENS[name] for name in ("<pad>", "</s>", "<unk>"))
POLICIES = ["transformers", "ctranslate2"]

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def hypotheses(result):
    return [result, *result.others]


class Marian:
    def __init__(self, folder):
        self.model = treadle.Translator(folder, compute_type="float32")
        self.tokenizer = treadle.Tokenizer(folder)
        self.source = self.tokenizer.encode(TEXT)

    def translate(self, text=TEXT, **options):
        return self.model.translate(text, **{"max_new_tokens": 6} | options)

    def ids(self, target):
        return self.tokenizer.encode(target, add_special_tokens=False, target=True)

    def logits(self, tokens):
        """Before each token, and after the last."""
        return self.model.logits(self.source, [START, *tokens])

    def log_probs(self, tokens):
        return log_softmax(self.logits(tokens))[np.arange(len(tokens)), tokens]

    def greedy(self, tokens, length):
        while len(tokens) < length and tokens[-1:] != [END]:
            tokens = [*tokens, int(self.logits(tokens)[-1].argmax())]
        return tokens


@pytest.fixture(scope="module")
def marian(tiny_model):
    return Marian(tiny_model("marian", generation=PLAIN | {"renormalize_logits": None}))


@pytest.fixture(scope="module")
def generator(tiny_model):
    return treadle.Generator(tiny_model("llama"), compute_type="float32")


@pytest.mark.parametrize("policy", POLICIES)
def test_a_wide_beam_ranks_every_sequence(marian, policy):
    tokens = [5, 9, 40]
    allowed = [END, *tokens]
    expected = {}
    for sequence in itertools.product(tokens, repeat=2):
        logits = marian.logits(sequence)[:2]
        logits[:, END] = logits[:, END] if policy == "transformers" else -np.inf
        # One policy bans after the softmax, and the other before it.
        kept = slice(None) if policy == "transformers" else allowed
        totals = np.logaddexp.reduce(logits[:, kept].astype(np.float64), axis=1)
        expected[sequence] = (logits[[0, 1], sequence] - totals).sum() / 2**0.7
    options = {"beam_size": 9, "num_hypotheses": 9, "length_penalty": 0.7, "policy": policy}
    result = marian.translate(allowed_tokens=tokens, max_new_tokens=2, min_new_tokens=2, **options)
    found = {tuple(each.token_ids): each.score for each in hypotheses(result)}
    assert list(found) == sorted(expected, key=expected.get, reverse=True)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("policy", POLICIES)
def test_patience_is_how_many_hypotheses_finish(marian, policy):
    options = {"beam_size": 2, "allowed_tokens": [5], "max_new_tokens": 20, "policy": policy}
    result = marian.translate(patience=3, num_hypotheses=6, **options)
    assert sorted(each.token_ids for each in hypotheses(result)) == [[5] * n for n in range(6)]
    with pytest.raises(treadle.ArgumentError, match=r"num_hypotheses .* which is 4"):
        marian.translate(patience=2, num_hypotheses=6, **options)


def test_a_prefix_is_forced_and_costs_nothing(marian):
    prefix = marian.ids("a bed")
    result = marian.translate(target_prefix="a bed", return_log_probs=True, return_end_token=True)
    assert result.token_ids == marian.greedy(prefix, len(prefix) + 6)
    assert result.text.startswith("a bed")
    expected = [0] * len(prefix) + list(marian.log_probs(result.token_ids)[len(prefix) :])
    assert result.log_probs == pytest.approx(expected, abs=1e-4)
    assert result.score == pytest.approx(sum(expected), abs=1e-4)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("beam_size", [1, 3])
def test_looking_on_changes_nothing(marian, policy, beam_size):
    options = {"target_prefix": ["a bed", ""], "beam_size": beam_size, "policy": policy}
    options |= {"max_new_tokens": 20, "repetition_penalty": 1.2, "return_log_probs": True}
    plain = marian.translate([TEXT, "no"], **options)
    watched = marian.translate([TEXT, "no"], return_logits=True, return_attention=True, **options)
    for one, other in zip(plain, watched, strict=True):
        assert (one.text, one.score, one.log_probs) == (other.text, other.score, other.log_probs)
    assert plain[1] == marian.translate("no", **options | {"target_prefix": None})


def test_a_prefix_follows_the_token_that_the_config_forces(tiny_model):
    bart = treadle.Translator(tiny_model("bart"), compute_type="float32")
    result = bart.translate(TEXT, target_prefix="the", max_new_tokens=3)
    assert (result.token_ids[0], result.text[:3]) == (0, "the")
    result = bart.translate(TEXT, alternatives=True, num_hypotheses=3, max_new_tokens=3)
    assert len({tuple(each.token_ids[:2]) for each in hypotheses(result)}) == 3


@pytest.mark.parametrize("bias", [1e-6, 0.2, 0.9])
def test_a_bias_mixes_the_prefix_into_the_probabilities(marian, bias):
    prefix, tokens, score = marian.ids("a bed"), [], 0
    while len(tokens) < 6 and tokens[-1:] != [END]:
        probabilities = np.exp(log_softmax(marian.logits(tokens)[-1]))
        if len(tokens) < len(prefix) and tokens == prefix[: len(tokens)]:
            probabilities *= 1 - bias
            probabilities[prefix[len(tokens)]] += bias
        tokens.append(int(probabilities.argmax()))
        score += math.log(probabilities.max())
    result = marian.translate(target_prefix="a bed", prefix_bias=bias, return_end_token=True)
    assert (result.token_ids, result.score) == (tokens, pytest.approx(score, abs=1e-4))


def test_samples_under_a_bias_follow_the_mixture(marian):
    favoured = marian.ids("a")[0]
    expected = 0.7 * np.exp(log_softmax(marian.logits([])[0]))
    expected[favoured] += 0.3
    options = {"temperature": 1, "seed": 1, "max_new_tokens": 1, "return_end_token": True}
    result = marian.translate(target_prefix="a", prefix_bias=0.3, num_hypotheses=4000, **options)
    counts = np.bincount([each.token_ids[0] for each in hypotheses(result)], None, len(expected))
    assert np.abs(counts / 4000 - expected).max() < 0.035


def test_alternatives_branch_after_the_prefix(marian):
    prefix = marian.ids("a")
    logits = marian.logits(prefix)[-1]
    logits[END] = -np.inf
    firsts = np.argsort(-logits)[:5].tolist()
    options = {"target_prefix": "a", "alternatives": True, "return_end_token": True}
    result = marian.translate(num_hypotheses=5, **options)
    expected = [marian.greedy([*prefix, first], len(prefix) + 6) for first in firsts]
    assert [each.token_ids for each in hypotheses(result)] == expected

    between = np.exp(log_softmax(logits)[firsts[2:4]]).mean()
    for least, count in ((between, 3), (1, 1)):
        fewer = marian.translate(num_hypotheses=5, min_alternative_prob=least, **options)
        assert [each.token_ids for each in hypotheses(fewer)] == expected[:count]

    searched = marian.translate(num_hypotheses=5, beam_size=5, length_penalty=0, **options)
    for first, each in zip(firsts, hypotheses(searched), strict=True):
        assert each.token_ids[len(prefix)] == first
        total = marian.log_probs(each.token_ids)[len(prefix) :].sum()
        assert each.score == pytest.approx(total, abs=1e-4)


@pytest.mark.parametrize("name", ["llama", "mamba"])
def test_several_samples_are_independent_and_ranked(tiny_model, name):
    folder = tiny_model(name)
    model = treadle.Generator(folder, compute_type="float32")
    options = {"temperature": 1.5, "seed": 3, "max_new_tokens": 20, "return_end_token": True}
    samples = hypotheses(model.generate(["a", TEXT], num_hypotheses=6, **options)[1])
    assert len({each.text for each in samples}) == 6
    assert model.generate(TEXT, **options).token_ids in [each.token_ids for each in samples]
    prompt, scores = treadle.Tokenizer(folder).encode(TEXT), []
    for each in samples:
        rows = log_softmax(model.logits(prompt + each.token_ids))[len(prompt) - 1 : -1]
        scores.append(rows[np.arange(len(rows)), each.token_ids].sum())
    assert [each.score for each in samples] == pytest.approx(sorted(scores)[::-1], abs=1e-3)


def test_logits_follow_the_winning_beam_and_show_the_bans(marian):
    result = marian.translate(beam_size=4, return_logits=True, suppress_tokens=[7])
    expected = marian.logits(result.token_ids)[: len(result.logits)]
    expected[:, 7] = -np.inf
    assert len(result.logits) == len(result.token_ids) + (result.finish_reason == "stop")
    assert np.array_equal(result.logits, expected)


def test_attention_follows_each_beam_and_gives_the_coverage_penalty(marian):
    options = {"beam_size": 3, "num_hypotheses": 3, "return_attention": True}
    options |= {"return_log_probs": True, "min_new_tokens": 6}
    for each in hypotheses(marian.translate(coverage_penalty=0.4, **options)):
        assert each.source_ids == marian.source
        np.testing.assert_allclose(each.attention.sum(1), np.ones(6), atol=1e-5)
        coverage = np.log(np.minimum(each.attention.sum(0), 1)).sum()
        assert coverage < 0
        assert each.score == pytest.approx(np.mean(each.log_probs) + 0.4 * coverage, abs=1e-4)
        # Greedy search with nothing else to choose sees the same.
        first = each.token_ids[:1]
        alone = marian.translate(allowed_tokens=first, min_new_tokens=6, return_attention=True)
        assert np.array_equal(alone.attention[:2], each.attention[:2])


def test_the_sentences_of_a_text_are_joined_in_every_field(marian):
    sentences = ["It is red.", "So is the bed."]
    options = {"beam_size": 2, "num_hypotheses": 2, "return_log_probs": True}
    options |= {"return_attention": True, "return_logits": True}
    whole = marian.translate(" ".join(sentences), **options)
    parts = map(hypotheses, marian.translate(sentences, **options))
    for both, one, two in zip(hypotheses(whole), *parts, strict=True):
        assert both.text == f"{one.text} {two.text}"
        assert both.log_probs == one.log_probs + two.log_probs
        assert both.source_ids == one.source_ids + two.source_ids
        assert np.array_equal(both.logits, np.vstack([one.logits, two.logits]))
        rows, columns = one.attention.shape
        assert np.array_equal(both.attention[:rows, :columns], one.attention)
        assert np.array_equal(both.attention[rows:, columns:], two.attention)
        assert both.attention.sum() == pytest.approx(len(both.attention), abs=1e-4)


def test_end_tokens_and_suppressed_sequences(generator):
    options = {"max_new_tokens": 12, "no_repeat_ngram_size": 1}
    tokens = generator.generate(TEXT, **options).token_ids
    ended = generator.generate(TEXT, end_tokens=[tokens[4], tokens[7]], **options)
    assert (ended.token_ids, ended.finish_reason) == (tokens[:4], "stop")
    kept = generator.generate(TEXT, end_tokens=[tokens[4]], return_end_token=True, **options)
    assert (kept.token_ids, kept.score) == (tokens[:5], ended.score)
    banned = generator.generate(TEXT, suppress_sequences=[[], tokens[2:5]], **options).token_ids
    assert banned[:4] == tokens[:4]
    assert banned[4] != tokens[4]


def test_an_unknown_token_becomes_the_piece_that_it_attends_to(marian):
    text = "ÆØÅ 日本"
    pieces = [None, "ÆØÅ", None, "日本", None]  # between word marks, and before the end token
    options = {"allowed_tokens": [UNKNOWN], "min_new_tokens": 1, "max_new_tokens": 1}
    plain = marian.translate(text, return_attention=True, **options)
    assert [token == UNKNOWN for token in plain.source_ids] == [bool(each) for each in pieces]
    expected = pieces[max((1, 3), key=plain.attention[0].__getitem__)]
    replaced = marian.translate(text, replace_unknowns=True, **options)
    assert (replaced.text, replaced.token_ids, replaced.attention) == (expected, [UNKNOWN], None)
    around = marian.translate("Ω", target_prefix="the Ж is", replace_unknowns=True)
    assert around.text.startswith("the Ω is")


def test_a_vocabulary_map_gives_each_text_its_own_candidates(tmp_path):
    original, model = model_bin.marian(tmp_path / "original")
    model.files["vmap.txt"] = "\tq\n▁the\ta b\n▁a ▁b\tc d\n"
    options = {"tokenizer": original, "compute_type": "float32"}
    translator = treadle.Translator("in memory", files=model.contents(), **options)
    length = {"min_new_tokens": 5, "max_new_tokens": 5}
    texts = {"the": "qab", "a b": "qcd", "b a": "q"}
    results = translator.translate(list(texts), use_vocabulary_map=True, **length)
    for (text, letters), result in zip(texts.items(), results, strict=True):
        allowed = [UNKNOWN, *(MARIAN_TOKENS[letter] for letter in letters)]
        assert result == translator.translate(text, allowed_tokens=allowed, **length)


@pytest.mark.parametrize("name", ["gpt2", "llama", "mamba"])
def test_a_static_prompt_changes_nothing(tiny_model, name):
    model = treadle.Generator(tiny_model(name), compute_type="float32")
    prompts, options = [" a", " the house", ""], {"beam_size": 2, "max_new_tokens": 8}
    for static in ("It is a long way to the top,", "So:", "It is a long way to the top,"):
        expected = model.generate([static + prompt for prompt in prompts], **options)
        assert model.generate(prompts, static_prompt=static, **options) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_hypotheses": 2}, "without beams, sampling or alternatives"),
        ({"num_hypotheses": 0}, "num_hypotheses"),
        ({"num_hypotheses": 4000, "beam_size": 4, "alternatives": True}, "for alternatives"),
        ({"patience": 0}, "patience"),
        ({"patience": math.nan}, "patience"),
        ({"prefix_bias": 1}, "prefix_bias"),
        ({"prefix_bias": 0.5, "alternatives": True}, "prefix_bias"),
        ({"alternatives": True, "min_alternative_prob": 2}, "min_alternative_prob"),
        ({"min_alternative_prob": 0.1}, "0 without alternatives"),
        ({"coverage_penalty": math.inf}, "coverage_penalty"),
        ({"target_prefix": ["a", "b"]}, "1 texts but 2 target prefixes"),
        ({"end_tokens": [9999]}, "end_tokens holds token 9999"),
        ({"allowed_tokens": [-1]}, "allowed_tokens"),
        ({"suppress_sequences": [[1, 9999]]}, "suppress_sequences"),
        ({"suppress_sequences": [1]}, "suppress_sequences"),
        ({"policy": "marian"}, "policy"),
        ({"static_prompt": "a"}, "static_prompt"),
        ({"use_vocabulary_map": True}, "vmap.txt"),
        ({"on_token": print, "beam_size": 2}, "on_token"),
        ({"on_token": 1}, "on_token"),
    ],
)
def test_bad_options_are_named(marian, options, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        marian.translate(**options)


def test_transcription_refuses_the_options_for_text(tiny_model):
    transcriber = treadle.Transcriber(tiny_model("whisper"))
    with pytest.raises(treadle.ArgumentError, match="num_hypotheses doesn't apply"):
        transcriber.transcribe(np.zeros(160, np.float32), num_hypotheses=2)
