"""The Python package's text tasks and their results."""

import dataclasses
import logging
import os
import pickle
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

import treadle
from support.processes import python, run

pytestmark = pytest.mark.filterwarnings("ignore::treadle.Warning")

TEXTS = ["The house is wonderful.", "It rains", "Grüße aus Köln"]


@pytest.fixture(scope="module")
def generator(tiny_model):
    return treadle.Generator(tiny_model("gpt2"), compute_type="float32")


@pytest.fixture(scope="module")
def translator(tiny_model):
    return treadle.Translator(Path(tiny_model("t5")), threads=1)


@pytest.fixture(scope="module")
def encoder(tiny_model):
    return treadle.Encoder(tiny_model("bert"), compute_type="float32")


@pytest.fixture(scope="module")
def tokenizer(tiny_model):
    return treadle.Tokenizer(tiny_model("gpt2"))


def set_event():
    event = threading.Event()
    event.set()
    return event


def test_importing_needs_only_numpy():
    script = """
        modules = {name.split(".")[0] for name, module in sys.modules.items()
                   if "site-packages" in (getattr(module, "__file__", None) or "")}
        print(*sorted(name for name in modules - {"treadle"} if not name.startswith("_")))
    """
    assert run(*python(script)).lines == ["numpy"]


def test_translate_gives_german(real_model):
    result = treadle.Translator(real_model("t5-small")).translate(TEXTS[0], target_language="de")
    assert (result.text, result.finish_reason) == ("Das Haus ist wunderbar.", "stop")
    assert treadle.Tokenizer(real_model("t5-small")).decode(result.token_ids) == result.text


def test_a_list_gives_a_list_and_a_string_one_result(translator, generator):
    for call in (
        lambda texts: translator.translate(texts, max_new_tokens=5),
        lambda texts: translator.score(texts, texts),
        lambda texts: generator.generate(texts, max_new_tokens=5),
        generator.score,
    ):
        assert call(TEXTS) == call(tuple(TEXTS)) == [call(text) for text in TEXTS]
        assert call([]) == []
    assert (
        generator.score(iter(TEXTS)) == generator.score(np.array(TEXTS)) == generator.score(TEXTS)
    )


def test_embeddings_are_the_mean_of_the_hidden_states(encoder, tiny_model):
    tokenizer = treadle.Tokenizer(tiny_model("bert"))
    means = [encoder.hidden_states(tokenizer.encode(text)).mean(axis=0) for text in TEXTS]
    vectors = encoder.embed(TEXTS)
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, means, atol=1e-5)
    np.testing.assert_array_equal(encoder.embed(TEXTS[1]), vectors[1])
    assert encoder.embed([]).shape == (0, vectors.shape[1])


def test_scores_are_the_log_softmax_of_the_logits(generator, tokenizer):
    ids = tokenizer.encode(TEXTS[0])
    logits = generator.logits(np.array(ids)).astype(np.float64)
    assert logits.shape == (len(ids), tokenizer.vocabulary_size)
    log_probs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    score = generator.score(TEXTS[0])
    assert score.token_ids == ids[1:]
    assert score.log_probs == pytest.approx(log_probs[range(len(ids) - 1), ids[1:]], abs=1e-4)


def test_a_translations_score_is_the_log_softmax_of_its_logits(translator, tiny_model):
    source, target = map(treadle.Tokenizer(tiny_model("t5")).encode, TEXTS[:2])
    logits = translator.logits(source, [0, *target[:-1]]).astype(np.float64)
    expected = logits[range(len(target)), target] - np.log(np.exp(logits).sum(axis=1))
    assert translator.score(*TEXTS[:2]).log_probs == pytest.approx(expected, abs=1e-4)


def test_an_array_outlives_its_model_and_later_calls(tiny_model):
    encoder = treadle.Encoder(tiny_model("bert"))
    vectors = encoder.embed(TEXTS)
    copy = vectors.copy()
    encoder.embed(TEXTS[::-1])
    del encoder
    np.testing.assert_array_equal(vectors, copy)


def test_the_tokenizer_keeps_any_text(tokenizer):
    text = "NUL \0, emoji 🧵 and 中文"
    ids = tokenizer.encode(text)
    assert tokenizer.decode(ids) == tokenizer.decode(np.array(ids, np.uint16)) == text
    assert tokenizer.encode(text, max_tokens=3) == ids[:3]
    assert [tokenizer.token_to_id(tokenizer.id_to_token(each)) for each in ids] == ids
    assert (tokenizer.id_to_token(-1), tokenizer.token_to_id("no such token")) == (None, None)


def test_special_tokens_are_optional(tiny_model):
    tokenizer = treadle.Tokenizer(tiny_model("bert"))
    ids = tokenizer.encode("a")
    assert tokenizer.encode("a", add_special_tokens=False) == ids[1:-1]
    assert tokenizer.decode(ids, skip_special_tokens=False) == "[CLS] a [SEP]"


def test_stop_takes_a_string_or_several(generator):
    text = generator.generate(TEXTS[0], max_new_tokens=30).text
    stop = text[10:13]
    for given in (stop, [stop], ("no such text", stop)):
        assert (
            generator.generate(TEXTS[0], max_new_tokens=30, stop=given).text == text.split(stop)[0]
        )


def test_none_leaves_an_option_unset(generator):
    unset = dict.fromkeys(treadle.DecodingOptions.__annotations__)
    assert generator.generate(TEXTS[0], **unset) == generator.generate(TEXTS[0])


def test_results_and_models_pickle(generator, tokenizer):
    results = [generator.generate(TEXTS[0], max_new_tokens=5), generator.score(TEXTS[0])]
    assert pickle.loads(pickle.dumps(results)) == results
    assert dataclasses.asdict(results[0])["token_ids"] == results[0].token_ids
    copy = pickle.loads(pickle.dumps(generator))
    assert copy.score(TEXTS[0]) == results[1]
    assert repr(copy).endswith("compute_type='float32')")
    assert pickle.loads(pickle.dumps(tokenizer)).encode(TEXTS[0]) == tokenizer.encode(TEXTS[0])


def test_a_stream_yields_the_generated_text(generator):
    stream = generator.stream(TEXTS[0], max_new_tokens=30)
    assert stream.result is None
    pieces = list(stream)
    assert len(pieces) > 1
    assert stream.result == generator.generate(TEXTS[0], max_new_tokens=30)
    assert "".join(pieces) == stream.result.text
    assert list(stream) == []


def test_closing_a_stream_cancels_the_rest(generator):
    with generator.stream(TEXTS[0], min_new_tokens=100) as stream:
        first = next(stream)
    assert list(stream) == []
    assert stream.result.finish_reason == "cancelled"
    assert stream.result.text.startswith(first)
    assert len(stream.result.token_ids) < 100


def test_an_event_cancels_a_call(translator, generator, encoder):
    results = translator.translate(TEXTS, cancel=set_event())
    results += generator.generate(TEXTS, cancel=set_event())
    assert {result.finish_reason for result in results} == {"cancelled"}
    for call in (encoder.embed, generator.score):
        with pytest.raises(treadle.CancelledError):
            call(TEXTS, cancel=set_event())
    assert generator.score(TEXTS, cancel=threading.Event()) == generator.score(TEXTS)


def test_progress_counts_inputs_and_may_use_the_model(generator):
    seen = []

    def progress(done, total):
        seen.append((done, total))
        generator.generate("Hello", max_new_tokens=2)

    results = generator.generate(TEXTS, max_new_tokens=5, progress=progress)
    assert results == generator.generate(TEXTS, max_new_tokens=5)
    assert seen == sorted(seen)
    assert seen[-1] == (3, 3)


def test_an_exception_in_a_callback_reaches_the_caller(generator):
    expected = generator.generate(TEXTS, max_new_tokens=5)
    with pytest.raises(ZeroDivisionError):
        generator.generate(TEXTS, max_new_tokens=5, progress=lambda done, total: done / 0)
    assert generator.generate(TEXTS, max_new_tokens=5) == expected


def test_a_warning_points_at_the_caller_and_can_be_an_error(encoder):
    texts = ["short", "very long " * 200]
    with pytest.warns(treadle.Warning, match="input 2") as caught:
        encoder.embed(texts)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"), pytest.raises(treadle.Warning):
        encoder.embed(texts)


def test_notes_go_to_logging(tmp_path, monkeypatch, caplog):
    hf = tmp_path / "hf"
    hf.write_text("#!/bin/sh\nexit 1\n")
    hf.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    for name in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_ENDPOINT", "unusable:")
    with caplog.at_level(logging.INFO, "treadle"), pytest.raises(treadle.DownloadError):
        treadle.Tokenizer("owner/model")
    assert "downloading owner/model" in caplog.text
