"""Limits, stops and seeds: the faults that users of other engines report."""

import itertools
import math
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import treadle

CONTEXT = 128  # of every tiny model
ENDLESS = {"min_new_tokens": 1000}

pytestmark = pytest.mark.filterwarnings("error::treadle.Warning")


@pytest.fixture(scope="module")
def gpt2(tiny_model):
    return tiny_model("gpt2")


@pytest.fixture(scope="module")
def generator(gpt2):
    return treadle.Generator(gpt2, compute_type="float32")


def test_a_seed_repeats_on_another_model_object_and_no_seed_does_not(gpt2, generator):
    options = {"temperature": 2.0, "max_new_tokens": 30, "min_new_tokens": 30}
    other = treadle.Generator(gpt2, compute_type="float32", threads=1)
    first = generator.generate("a", seed=5, **options)
    assert other.generate(["b", "a"], seed=5, **options)[1] == first
    assert generator.generate("a", seed=6, **options) != first
    unseeded = generator.generate(["a", "a"], **options)
    assert unseeded[0] != unseeded[1]


def test_samples_follow_the_models_distribution(gpt2, generator):
    logits = generator.logits(treadle.Tokenizer(gpt2).encode("the"))[-1].astype(np.float64)
    best = np.argsort(-logits)[:3]
    expected = np.exp(logits[best] / 1.5) / np.exp(logits[best] / 1.5).sum()
    options = {"temperature": 1.5, "top_k": 3, "max_new_tokens": 1}
    drawn = [generator.generate("the", seed=seed, **options).token_ids[0] for seed in range(2000)]
    assert np.allclose([drawn.count(token) / 2000 for token in best], expected, atol=0.035)


def test_the_configs_sampling_switch_is_honoured_and_an_option_wins(tiny_model, generator):
    folder = tiny_model("gpt2", generation={"do_sample": True, "temperature": 3.0})
    sampler = treadle.Generator(folder, compute_type="float32")
    limit = {"max_new_tokens": 12}
    assert sampler.generate("a", seed=1, **limit) == generator.generate(
        "a", seed=1, temperature=3.0, top_k=50, **limit
    )
    assert sampler.generate("a", temperature=0, **limit) == generator.generate("a", **limit)
    assert sampler.generate("a", beam_size=3, **limit) == generator.generate(
        "a", beam_size=3, **limit
    )


def test_new_tokens_are_counted_for_each_prompt(generator):
    results = generator.generate(["a", "q" * 60], max_new_tokens=9, min_new_tokens=9)
    assert [(len(r.token_ids), r.finish_reason) for r in results] == [(9, "length")] * 2


def test_reaching_the_last_position_ends_that_output_alone(gpt2, generator):
    prompts = ["q" * 120, "a", "q" * 300]
    length = len(treadle.Tokenizer(gpt2).encode(prompts[0]))
    with pytest.warns(treadle.Warning) as caught:
        near, short, over = generator.generate(prompts, max_new_tokens=20, min_new_tokens=20)
    assert (length + len(near.token_ids), near.finish_reason) == (CONTEXT, "length")
    assert short == generator.generate("a", max_new_tokens=20, min_new_tokens=20)
    assert (over.text, over.finish_reason) == ("", "length")
    assert sorted(str(warning.message)[:7] for warning in caught) == ["input 1", "input 3"]


def test_with_no_limit_decoding_runs_past_twenty_tokens(tiny_model):
    folder = tiny_model("gpt2", config={"max_length": 20})
    (Path(folder) / "generation_config.json").unlink()
    with pytest.warns(treadle.Warning, match="cut short"):
        result = treadle.Generator(folder).generate("a", **ENDLESS)
    assert len(result.token_ids) == CONTEXT - 1


def test_zero_limits_and_empty_inputs_give_empty_results(generator):
    assert generator.generate([]) == []
    assert generator.generate("a", max_new_tokens=0, beam_size=2).token_ids == []
    assert list(generator.stream("a", max_new_tokens=0)) == []
    assert [len(score.log_probs) for score in generator.score(["", "a", "qq"])] == [0, 0, 1]
    assert len(generator.generate("", max_new_tokens=2, min_new_tokens=2).token_ids) == 2


def test_banning_every_token_ends_the_output(generator):
    for beam_size in (1, 3):
        result = generator.generate("a", suppress_tokens=range(295), beam_size=beam_size)
        assert result.token_ids == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beam_size": 0}, "beam_size must be between 1 and 256, not 0"),
        ({"beam_size": 2, "temperature": 1.0}, "beam_size must be 1 when sampling"),
        ({"temperature": math.nan}, "temperature"),
        ({"top_p": 1.5}, "top_p"),
        ({"max_new_tokens": -1}, "max_new_tokens"),
        ({"repetition_penalty": 0}, "repetition_penalty"),
        ({"frequency_penalty": math.inf}, "frequency_penalty"),
        ({"suppress_tokens": [295]}, "token 295"),
        ({"stop": [""]}, "stop string"),
    ],
)
def test_an_option_out_of_range_is_named(generator, options, message):
    with pytest.raises(ValueError, match=message):
        generator.generate("a", **options)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_streams_hold_back_split_characters_and_stop_strings(tiny_model, family):
    model = treadle.Generator(tiny_model(family))
    stops_seen = 0
    for seed in range(20):
        options = {"temperature": 4.0, "seed": seed, "max_new_tokens": 60, "min_new_tokens": 60}
        whole = model.generate("a", **options).text
        assert "".join(model.stream("a", **options)) == whole
        stop = whole[20:23]
        if len(stop) < 3 or "\N{REPLACEMENT CHARACTER}" in stop:
            continue
        stops_seen += 1
        cut = model.generate("a", stop=["never seen", stop], **options)
        assert (cut.text, cut.finish_reason) == (whole[: whole.index(stop)], "stop")
        assert len(cut.token_ids) < 60
        assert "".join(model.stream("a", stop=stop, **options)) == cut.text
    assert stops_seen > 0


@pytest.mark.parametrize("family", ["gpt2", "llama", "t5", "bart"])
def test_options_hold_in_pairs(tiny_model, family):
    warnings.filterwarnings("ignore", ".*cut short")
    if family in ("t5", "bart"):
        decode = treadle.Translator(tiny_model(family)).translate
    else:
        decode = treadle.Generator(tiny_model(family)).generate
    choices = [
        {"beam_size": 5},
        {"temperature": 1.0, "top_p": 0.9, "seed": 3},
        {"no_repeat_ngram_size": 1},
        {"min_new_tokens": 10},
        {"suppress_tokens": range(10, 60)},
        {"repetition_penalty": 1.5},
        {"frequency_penalty": 0.5},
        {"stop": "e"},
    ]
    for one, other in itertools.islice(itertools.combinations(choices, 2), 1, None):
        options = {"max_new_tokens": 14, **one, **other}
        result = decode("the house", **options)
        tokens = result.token_ids
        assert decode(["a", "the house"], **options)[1] == result
        assert len(tokens) <= 14
        assert "no_repeat_ngram_size" not in options or len(set(tokens)) == len(tokens)
        assert "stop" in options or len(tokens) >= options.get("min_new_tokens", 0)
        assert not set(tokens) & set(options.get("suppress_tokens", []))
        assert "stop" not in options or "e" not in result.text


@pytest.mark.parametrize("penalty", [0.7, -0.7])
def test_a_frequency_penalty_counts_each_generated_token(gpt2, generator, penalty):
    prompt = treadle.Tokenizer(gpt2).encode("the house")
    options = {"max_new_tokens": 25, "temperature": 0}
    tokens = generator.generate("the house", frequency_penalty=penalty, **options).token_ids
    assert tokens != generator.generate("the house", **options).token_ids
    for count, token in enumerate(tokens):
        logits = generator.logits(prompt + tokens[:count])[-1]
        seen = np.bincount(np.array(tokens[:count], int), minlength=len(logits))
        assert token == np.argmax(logits - penalty * seen)


def test_a_long_text_is_scored_whole_in_windows(gpt2, generator):
    text = "q w z " * 70
    tokens = treadle.Tokenizer(gpt2).encode(text)
    with pytest.warns(treadle.Warning, match="in windows"):
        score = generator.score(text)
    assert score.token_ids == tokens[1:]
    for index, begin in [(CONTEXT - 1, 0), (CONTEXT, CONTEXT // 2), (2 * CONTEXT - 1, CONTEXT)]:
        logits = generator.logits(tokens[begin:index])[-1].astype(np.float64)
        expected = logits[tokens[index]] - np.logaddexp.reduce(logits)
        assert score.log_probs[index - 1] == pytest.approx(expected, abs=1e-5)


def test_a_prompt_longer_than_a_step_gives_the_same_bits_in_any_company(tiny_model):
    model = treadle.Generator(tiny_model("llama", config={"max_position_embeddings": 2000}))
    prompt = "q w z " * 150
    alone = model.generate(prompt, max_new_tokens=4)
    assert model.generate(["q" * 333, prompt], max_new_tokens=4)[1] == alone


def test_other_decoding_keys_are_warned_about_unless_idle(tiny_model):
    keys = {"typical_p": 0.5, "num_beam_groups": 1, "penalty_alpha": None, "made_up": 3}
    with pytest.warns(treadle.Warning) as caught:
        treadle.Generator(tiny_model("gpt2", generation=keys))
    assert [str(warning.message).split('"')[1] for warning in caught] == ["made_up", "typical_p"]


def test_a_special_token_works_as_a_stop_string(tiny_model):
    folder = tiny_model("llama")
    model = treadle.Generator(folder)
    others = [token for token in range(model.logits([0]).shape[1]) if token != 1]
    options = {"suppress_tokens": others, "max_new_tokens": 3}
    assert model.generate("a", **options).token_ids == [1, 1, 1]
    result = model.generate("a", stop="<s>", **options)
    assert (result.token_ids, result.finish_reason) == ([], "stop")


def test_an_open_stream_of_a_long_context_model_holds_up_no_other_call(tiny_model):
    model = treadle.Generator(tiny_model("llama", config={"max_position_embeddings": 2**24}))
    stream = model.stream("a", min_new_tokens=10**6)
    next(stream)
    polls = itertools.count()
    impatient = SimpleNamespace(is_set=lambda: next(polls) > 100)
    result = model.generate("b", max_new_tokens=2, min_new_tokens=2, cancel=impatient)
    assert result.finish_reason == "length"


def test_the_configs_limit_is_named_and_yields_to_an_explicit_minimum(tiny_model):
    model = treadle.Generator(tiny_model("gpt2", generation={"max_length": 20, "top_k": -1}))
    with pytest.warns(treadle.Warning, match="the model's default limit"):
        assert model.generate("q" * 30).token_ids == []
    with pytest.warns(treadle.Warning, match="cut short"):
        assert len(model.generate("a", min_new_tokens=50).token_ids) == 50


def test_sampling_options_without_a_temperature_get_a_warning(generator):
    with pytest.warns(treadle.Warning, match="ignored without a temperature"):
        generator.generate("a", top_p=0.9, max_new_tokens=1)
