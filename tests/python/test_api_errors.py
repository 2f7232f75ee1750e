"""Whatever Python passes in, the answer is an error that names it, and never a crash."""

import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import treadle


@pytest.fixture(scope="module")
def generator(tiny_model):
    return treadle.Generator(tiny_model("gpt2"))


@pytest.mark.parametrize(
    ("name", "value", "built_in"),
    [
        ("beam_sise", 4, TypeError),
        ("beam_size", "4", TypeError),
        ("beam_size", 4.0, TypeError),
        ("beam_size", True, TypeError),
        ("beam_size", 0, ValueError),
        ("beam_size", 2**31 - 1, ValueError),
        ("max_new_tokens", 2**31, ValueError),
        pytest.param("max_new_tokens", 10**5000, ValueError, id="thousands-of-digits"),
        ("max_new_tokens", -1, ValueError),
        ("seed", -1, ValueError),
        ("seed", 2**64, ValueError),
        ("temperature", "hot", TypeError),
        ("temperature", float("nan"), ValueError),
        ("temperature", 1e300, ValueError),
        pytest.param("top_p", 10**400, ValueError, id="beyond-float64"),
        ("early_stopping", "always", ValueError),
        ("early_stopping", np.ones(2), ValueError),
        ("suppress_tokens", 7, TypeError),
        ("suppress_tokens", [10**6], ValueError),
        ("stop", b".", TypeError),
        ("stop", [".", None], TypeError),
        ("stop", "\udc80", ValueError),
        ("cancel", True, TypeError),
        ("progress", "bar", TypeError),
    ],
)
def test_a_wrong_keyword_is_named(generator, name, value, built_in):
    with pytest.raises(treadle.ArgumentError, match=name) as caught:
        generator.generate("Hello", **{name: value})
    assert isinstance(caught.value, built_in)


def test_a_mistyped_keyword_gets_a_suggestion(generator):
    with pytest.raises(TypeError, match="did you mean 'max_new_tokens'"):
        generator.generate("Hello", max_tokens=5)


@pytest.mark.parametrize(
    ("prompts", "complaint"),
    [
        (None, "prompts must be a string or a list of strings, not NoneType"),
        (b"Hello", "not bytes"),
        ({"role": "user"}, "not dict"),
        (["Hello", 3], "prompts[1] must be a string"),
        (["Hello", "a\ud800"], "prompts[1] is not valid Unicode"),
    ],
)
def test_wrong_texts_are_named(generator, prompts, complaint):
    with pytest.raises(treadle.ArgumentError, match=re.escape(complaint)):
        generator.generate(prompts)


@pytest.mark.parametrize(
    "ids",
    [[-1], [10**6], [2**40], [1.5], "12", None, np.ones((2, 2), int), np.array(1), [1] * 10_000],
    ids=lambda ids: repr(ids)[:20],
)
def test_wrong_token_ids_are_refused(generator, tiny_model, ids):
    for call in (generator.logits, treadle.Encoder(tiny_model("bert")).hidden_states):
        with pytest.raises(treadle.ArgumentError, match=r"ids|tokens"):
            call(ids)


def test_sources_and_targets_must_pair_up(tiny_model):
    with pytest.raises(treadle.ArgumentError, match="targets"):
        treadle.Translator(tiny_model("t5")).score(["a", "b"], ["a"])


@pytest.mark.parametrize("load", [treadle.Generator, treadle.Tokenizer, treadle.inspect])
@pytest.mark.parametrize(
    ("model", "built_in"),
    [
        ("/no/such/model", FileNotFoundError),
        (os.fsdecode(b"/no/such/\xff"), FileNotFoundError),
        ("", ValueError),
        ("/tmp\0/model", ValueError),
        ("\ud800", ValueError),
        (None, TypeError),
    ],
    ids=ascii,
)
def test_a_wrong_model_is_a_treadle_error_and_a_built_in_one(load, model, built_in):
    with pytest.raises(built_in) as caught:
        load(model)
    assert isinstance(caught.value, treadle.Error)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (type(caught.value), str(caught.value))


@pytest.mark.parametrize(
    "option", [{"device": "gpu"}, {"compute_type": "int7"}, {"threads": -1}, {"threads": "2"}]
)
def test_a_wrong_model_option_is_named(tiny_model, option):
    with pytest.raises(treadle.ArgumentError, match=next(iter(option)).replace("_", ".")):
        treadle.Generator(tiny_model("gpt2"), **option)


def test_each_kind_of_bad_model_has_its_own_error(tiny_model, monkeypatch, tmp_path):
    with pytest.raises(treadle.UnsupportedError, match="unheard-of"):
        treadle.Generator(tiny_model("gpt2", config={"model_type": "unheard-of"}))

    checkpoint = Path(tiny_model("gpt2"), "model.safetensors")
    os.truncate(checkpoint, checkpoint.stat().st_size // 2)
    with pytest.raises(treadle.FormatError, match="incomplete"):
        treadle.Generator(checkpoint.parent)

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(treadle.DownloadError, match="HF_HUB_OFFLINE"):
        treadle.Generator("owner/model")


def test_a_permission_that_is_left_out_stays_as_it_is(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    try:
        treadle.set_permissions(downloads=False)
        treadle.set_permissions(subprocesses=True)
        with pytest.raises(treadle.DownloadError, match="forbids downloads"):
            treadle.Tokenizer("nobody/nothing")
    finally:
        treadle.set_permissions(downloads=True)
